"""Each symbol's probability, as the traffic shows it.

Three beliefs compete by likelihood: that all are equally likely, the counts since the traffic last changed, and the
counts of the last moments. The third only tells when the second must start again.
"""

from unsmear._kernels.records import ReceiverData
from unsmear._kernels.sizes import Floats
from unsmear._kernels.vector.jit import Record, inline, kernel
from unsmear._kernels.vector.maths import clamp, log2
from unsmear._kernels.vector.simd import LANES, Vector, full, lane_numbers, load, maximum, store, total, where

# Rows of `rx.counts`. FRESH holds symbols that are yet to be judged, and LEARNED the log prior that the counts give.
SETTLED, RECENT, FRESH, LEARNED = range(4)
SETTLED_MEMORY, RECENT_MEMORY = 32768.0, 16.0  # symbols; the second for each point
BATCH = 64  # symbols
FADING = 0.75  # unsure symbols mostly echo the prior that they were decided under, so early ones must fade
DECISIVE = 16.0  # bits
LEAST_ODDS = 0.01  # over a uniform prior: traffic may change at any time


@inline
def is_skewed(rx: ReceiverData) -> bool:
    return bool(rx.shape.prior_is_given or rx.state.prior.skew > DECISIVE)


@inline
def _log_odds(counts: Vector, share: float) -> Vector:
    """Laplace's rule, over a uniform prior."""
    return log2(maximum((counts + 1.0) * share, LEAST_ODDS))


@kernel
def forget(rx: ReceiverData) -> None:
    """Start again from a uniform prior: symbols that were decided under a stale one would lean towards it."""
    prior = rx.state.prior
    prior.settled = prior.recent = prior.fresh = prior.skew = prior.change = 0.0
    for m in range(0, rx.counts.size, LANES):
        store(rx.counts, m, 0.0)
    if not rx.shape.prior_is_given:
        prior.gain = 0.0
        for m in range(0, rx.alphabet.count, LANES):
            store(rx.log_prior, m, 0.0)


@kernel
def _judge(rx: ReceiverData, insight: float) -> None:
    prior, size, row = rx.state.prior, rx.alphabet.count, rx.counts.shape[1]
    settled_share, recent_share = size / (prior.settled + size), size / (prior.recent + size)
    settled_fit, recent_fit = full(0.0), full(0.0)
    for m in range(0, size, LANES):
        fresh = load(rx.counts, FRESH * row + m)
        settled_fit += fresh * _log_odds(load(rx.counts, SETTLED * row + m), settled_share)
        recent_fit += fresh * _log_odds(load(rx.counts, RECENT * row + m), recent_share)
    prior.skew = clamp(prior.skew + insight * total(settled_fit), 0.0, 2 * DECISIVE)
    prior.change = clamp(prior.change + insight * total(recent_fit - settled_fit), 0.0, 2 * DECISIVE)

    if prior.change > DECISIVE:
        forget(rx)
        return
    keep_recent = max(1 - prior.fresh / max(RECENT_MEMORY * size, 2 * BATCH), 0.0)
    keep_settled = max(1 - prior.fresh * max(1 / SETTLED_MEMORY, (1 - insight) * FADING / (prior.settled + BATCH)), 0.0)
    prior.recent = prior.recent * keep_recent + prior.fresh
    prior.settled, prior.fresh = prior.settled * keep_settled + prior.fresh, 0.0
    share, gain = size / (prior.settled + size), full(0.0)
    for m in range(0, size, LANES):
        fresh = load(rx.counts, FRESH * row + m)
        recent = load(rx.counts, RECENT * row + m) * keep_recent + fresh
        settled = load(rx.counts, SETTLED * row + m) * keep_settled + fresh
        store(rx.counts, RECENT * row + m, where(recent > 1e-6, recent, 0.0))
        store(rx.counts, SETTLED * row + m, where(settled > 1e-6, settled, 0.0))
        store(rx.counts, FRESH * row + m, 0.0)
        log_odds = full(0.0)
        if prior.skew > DECISIVE:
            log_odds = where(lane_numbers(0.0) < size - m, _log_odds(settled, share), 0.0)
        store(rx.counts, LEARNED * row + m, log_odds)
        if not rx.shape.prior_is_given:
            store(rx.log_prior, m, log_odds)
        gain += settled * log_odds
    if not rx.shape.prior_is_given:
        prior.gain = clamp(total(gain) / prior.settled, 0.0, 8.0)


@inline
def learn(rx: ReceiverData, symbols: Floats, weights: Floats, start: int, stop: int, insight: float) -> None:
    """Count the symbols that have any weight. Each is worth `insight` of a label."""
    counted = 0
    for t in range(start, stop):
        if weights[t] > 0 and 0 <= symbols[t] < rx.alphabet.count:
            rx.counts[FRESH, int(symbols[t])] += 1
            counted += 1
    rx.state.prior.fresh += counted
    if rx.state.prior.fresh >= BATCH:
        _judge(rx, insight)


@inline
def follow(source: Record, re: float, im: float, power: float, rate: float) -> None:
    """Move the symbols' mean and power, as the regression knows them, towards a lesson's."""
    source.mean[0] += rate * (re - source.mean[0])
    source.mean[1] += rate * (im - source.mean[1])
    source.power += rate * (power - source.power)


@inline
def variance(source: Record) -> float:
    return clamp(source.power - source.mean[0] ** 2 - source.mean[1] ** 2, LEAST_ODDS, 1 / LEAST_ODDS)
