"""The engine's speed beside its peers', on the same samples.

Ours runs at its default step, through `Equalizer.process`. A peer's step is tuned for the fewest errors. Rates are in
millions of symbols a CPU second, the best of several runs. A row is met if the ratio reaches the target and our error
rate is at most 10% above the peer's.
"""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import links
import rivals
from harness import CHUNK, Capture, captured, chosen, prepare, print_heading, print_row, repeated, run_ours
from numpy.typing import NDArray
from rivals import Peer, Settings, grid

from unsmear import simulate

SYMBOLS = 128 * CHUNK
TUNING_SYMBOLS = 4 * CHUNK
SER_ALLOWANCE = 1.1
STEPS = grid(step=(2e-4, 5e-4, 1e-3, 2e-3, 4e-3, 8e-3, 0.016, 0.032, 0.064))
STEPS_AND_CURSORS = [{**step, "cursor": cursor} for step in STEPS for cursor in (5, 8)]
AUTO_MEAN_TARGET, AUTO_EACH_TARGET, AUTO_MOST_POINTS = 2, 1, 16

# Noisy enough that both sides make thousands of errors, so that a tenth more can be seen.
QPSK = {"constellation": "qpsk", "taps": (0.2j, 1, 0.4 - 0.2j, 0.1), "snr_db": 11}
QAM16 = {**QPSK, "constellation": "qam16", "snr_db": 18}
PAM4 = {"constellation": "pam4", "taps": (0.15, 1, 0.4, 0.1), "snr_db": 18}


class Job(NamedTuple):
    link: Mapping[str, Any]
    model: Mapping[str, Any]
    peers: Sequence[str]  # the fastest counts
    target: float
    output: str = "symbols"
    tuning: Sequence[Settings] = STEPS
    peer_symbols: int = SYMBOLS // 2  # a peer's rate does not depend on the length, so it gets only the first of them


BOTH = ("GNU Radio", "OptiCommPy")
JOBS = {
    "lms-qpsk-11": Job(QPSK, {"kind": "lms", "taps": 11}, ["liquid-dsp"], 5),
    "lms-qam16-31-2sps": Job(
        {**QAM16, "samples_per_symbol": 2, "snr_db": 15}, {"kind": "lms", "taps": 31}, ["liquid-dsp"], 5
    ),
    "lms-pam4-15": Job(PAM4, {"kind": "lms", "taps": 15}, ["liquid-dsp"], 3),
    "feedback-qpsk-11+5": Job(QPSK, {"kind": "lms", "taps": 11, "feedback": 5}, BOTH, 4),
    "feedback-pam4-15+5": Job(PAM4, {"kind": "lms", "taps": 15, "feedback": 5}, BOTH, 4),
    "volterra-pam4-15/5/3": Job(
        {**PAM4, "square": 0.04, "cube": -0.02, "snr_db": 19},
        {"kind": "lms", "taps": 15, "volterra": (5, 3)},
        ["OptiCommPy"],  # GNU Radio has no Volterra equalizer
        4,
    ),
    "rls-qpsk-11": Job(
        QPSK,
        {"kind": "rls", "taps": 11},
        ["liquid-dsp"],
        6,
        tuning=grid(forgetting=(0.99, 0.999, 0.9999, 1)),
        peer_symbols=16 * CHUNK,
    ),
    "llrs-qam16-11": Job(QAM16, {"kind": "lms", "taps": 11}, ["GNU Radio"], 5, "llrs"),
    "lre-3-8-2": Job(
        simulate.PRESETS["paper"].settings,
        {"kind": "lre", "taps": 3, "cursor": 0, "hidden": 8},
        ["NumPy loop"],
        200,
        "posteriors",
        grid(step=(0.03, 0.06), own_step=(0.001, 0.005)),
        peer_symbols=4 * CHUNK,
    ),
}


class PeerRun(NamedTuple):
    rate: float
    name: str
    decided: NDArray[Any]
    tuned: Settings


def run_peer(peer: Peer, capture: Capture, settings: Settings, tuning: Sequence[Settings], soft: bool) -> PeerRun:
    best = peer.ranked(capture.first(TUNING_SYMBOLS), [{**settings, **choice} for choice in tuning])[0]
    decided, seconds = zip(*repeated(lambda: peer.run(capture, {**best, "soft": soft})), strict=True)
    tuned = {name: best[name] for name in tuning[0]}
    return PeerRun(len(capture.symbols) / min(seconds) / 1e6, peer.name, decided[0], tuned)


def comparison(rate: float, ser: float, peer: PeerRun, peer_ser: float, target: float) -> list[str]:
    """The cells under `COMPARISON`."""
    faults = ["slow"] * (rate < target * peer.rate) + ["errors"] * (ser > SER_ALLOWANCE * peer_ser)
    tuned = ", ".join(f"{name} {value:g}" for name, value in peer.tuned.items())
    figures = [f"{peer.rate:.3g}", f"{rate:.3g}", f"{rate / peer.rate:.2f}×", f"{target}×"]
    return [f"{peer.name} ({tuned})", *figures, f"{peer_ser:.5f}", f"{ser:.5f}", ", ".join(faults) or "met"]


def alone(absent: str, rate: float, ser: float, target: float) -> list[str]:
    return [absent, "–", f"{rate:.3g}", "–", f"{target}×", "–", f"{ser:.5f}", "not compared"]


COMPARISON = ("Peer", "Peer Msym/s", "Our Msym/s", "Ratio", "Target", "Peer SER", "Our SER", "Verdict")


def compare(name: str, job: Job, peers: Mapping[str, Peer]) -> None:
    capture = captured(simulate.link(count=SYMBOLS, **job.link))
    common = capture.first(job.peer_symbols)
    ours = run_ours(capture, job.output, model=job.model)
    rate, ser = SYMBOLS / (ours.start_seconds + ours.steady_seconds) / 1e6, common.error_rate(ours.decided)
    settings = {"algorithm" if key == "kind" else key: value for key, value in job.model.items() if key != "hidden"}
    runs = [run_peer(peers[p], common, settings, job.tuning, job.output == "llrs") for p in job.peers if p in peers]
    absent = ", ".join(f"{peer} absent" for peer in job.peers if peer not in peers)
    if runs:
        fastest = max(runs, key=lambda run: run.rate)
        cells = comparison(rate, ser, fastest, common.error_rate(fastest.decided), job.target)
        cells[0] += f"; {absent}" * bool(absent)
    else:
        cells = alone(absent, rate, ser, job.target)
    print_row(name, *cells, f"{ours.start_seconds * 1e3:.1f}", f"{(SYMBOLS - CHUNK) / ours.steady_seconds / 1e6:.3g}")


def compare_auto(captures: Iterable[tuple[str, Capture]], peer: Peer | None) -> None:
    """Steady state is each link's second half. GNU Radio gets the preamble, but cannot be given changing pilots."""
    print_heading("`auto`, second half of", *COMPARISON, "Symbols timed", "Model")
    ratios = []
    for name, capture in captures:
        if len(capture.points) > AUTO_MOST_POINTS:
            continue
        half = len(capture.symbols) // 2
        ours, timed = run_ours(capture, "posteriors", half), len(capture.symbols) - half
        rate, ser = timed / ours.steady_seconds / 1e6, capture.error_rate(ours.decided, half)
        if peer:
            theirs = run_peer(peer, capture, {"taps": 11, "feedback": 5}, STEPS_AND_CURSORS, soft=True)
            cells = comparison(rate, ser, theirs, capture.error_rate(theirs.decided, half), AUTO_EACH_TARGET)
            ratios.append(rate / theirs.rate)
        else:
            cells = alone("GNU Radio absent", rate, ser, AUTO_EACH_TARGET)
        print_row(name, *cells, timed, ours.model.removeprefix("auto: "))
    if ratios:
        mean = statistics.geometric_mean(ratios)
        verdict = "met" if mean >= AUTO_MEAN_TARGET else "slow"
        print(f"\nGeometric mean of {len(ratios)} links: {mean:.2f}×, target {AUTO_MEAN_TARGET}×: {verdict}.")


def main() -> None:
    makers = links.available()
    names = chosen([*JOBS, *(f"auto-{link}" for link in makers)], __doc__)
    jobs = {name: JOBS[name] for name in names if name in JOBS}
    autos = [name.removeprefix("auto-") for name in names if name not in JOBS]
    prepare()
    with rivals.started([peer for job in jobs.values() for peer in job.peers] + ["GNU Radio"] * bool(autos)) as peers:
        if jobs:
            print_heading(f"Job, {SYMBOLS:,} symbols", *COMPARISON, "First chunk, ms", "Msym/s after it")
        for name, job in jobs.items():
            compare(name, job, peers)
        if autos:
            compare_auto(((name, makers[name]()) for name in autos), peers.get("GNU Radio"))


if __name__ == "__main__":
    main()
