"""Decides where in a capture the results begin, and which sent symbol the first is about."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from unsmear import Config
from unsmear.capture.locate import Locator
from unsmear.capture.locate_prbs import is_inverted, locate_pattern
from unsmear.capture.series import Series
from unsmear.capture.training import Sent

LEAD = 16  # symbols fed ahead of the first, so that the filter starts full


class Start(NamedTuple):
    """Fed the capture from `first_sample`, an equalizer's result k is about symbol k of `sent`."""

    sent: Sent
    position: float  # of symbol 0, in samples; negative if the capture just missed it
    first_sample: int
    passes_unused: bool  # the sequence repeats in the capture, but `sent` does not loop
    inverted: bool | None  # for a standard pattern, where that can be told


def line_up_all(
    channels: Sequence[Series], streams: Sequence[Sent], config: Config, train: int | None = None
) -> list[Start | None]:
    """As `line_up`, for each stream in whichever channel shows it. All get one first sample.

    >>> from unsmear import simulate
    >>> from unsmear.capture.training import from_series
    >>> link = simulate.several("qpsk", 2000, taps=[[1, 0.2], [0.2, 1]], delay=300, snr_db=20)
    >>> sent = [from_series(Series.of("sent", own), "the link", link.constellation) for own in link.symbols.T]
    >>> channels = [Series.of("samples", own) for own in link.samples.T]
    >>> [round(start.position) for start in line_up_all(channels, sent, Config(constellation="qpsk"))]
    [300, 300]
    """
    lone = config.model_copy(update={"channels": 1, "streams": 1})
    starts = [next(filter(None, (line_up(each, sent, lone, train) for each in channels)), None) for sent in streams]
    if not (lead := min(filter(None, starts), key=lambda start: start.position, default=None)):
        return starts
    earliest = max(lead.first_sample - round(config.widest_skew * config.samples_per_symbol), 0)

    def beside(start: Start) -> Start:
        """The equalizer bridges a small delay itself, and result k then stays about sent symbol k."""
        late = round((start.position - lead.position) / config.samples_per_symbol)
        sent = start.sent.shifted(-late) if late > config.search_range // 2 else start.sent
        return start._replace(sent=sent, first_sample=earliest if train != 0 else lead.first_sample)

    return [start and beside(start) for start in starts]


def line_up(capture: Series, sent: Sent, config: Config, train: int | None = None) -> Start | None:
    """Searches the whole capture, and gives None if `sent` is nowhere in it.

    `train` is how many symbols will get their label; by default, all.

    >>> from unsmear import simulate
    >>> from unsmear.capture.training import from_series
    >>> link = simulate.link("pam4", 2000, delay=700, snr_db=25)
    >>> sent = from_series(Series.of("sent", link.symbols), "the link", link.constellation)
    >>> start = line_up(Series.of("samples", link.samples), sent, Config(constellation="pam4"))
    >>> round(start.position), start.first_sample
    (700, 684)
    """
    locator = Locator(capture, config)
    place = locate_pattern(sent.pattern, capture, config) if sent.pattern else locator.sequence(sent)
    if place is None:
        return None
    passes_unused = not place.sent.loops and locator.repeats(place)
    if passes_unused and train is not None and train >= place.sent.length - place.sent.offset:
        place, passes_unused = locator.rewound(place._replace(sent=replace(place.sent, loops=True))), False
    sent, position, missed = place.sent, place.position, place.sent.offset
    if not sent.loops and missed <= min(config.search_range, (sent.length if train is None else train) / 2):
        # Only just missed: keep result k about sent symbol k, at the price of a few flat results.
        sent, position = sent.shifted(-missed), position - missed * locator.rate
    lead = min(LEAD + config.latency * bool(config.dispersion), config.search_range // 2) if train != 0 else 0
    inverted = is_inverted(place, capture, config) if sent.pattern else None
    return Start(sent, position, max(0, round(position - lead * locator.rate)), passes_unused, inverted)
