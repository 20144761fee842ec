"""Stream rule 2: results depend on the samples and labels alone, not on calls, snapshots or other sessions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from zlib import crc32

import numpy as np
import pytest
from pydantic import ValidationError

from engine.harness import (
    LINKS,
    VARIANTS,
    Capture,
    assert_identical,
    assert_well_formed,
    bursts,
    capture,
    every_kind,
    every_model,
    labels_along,
    random_spans,
    zadoff_chu,
)
from unsmear import UNKNOWN, Equalizer, InputError, Result

HARD_STREAMS = {
    "late": lambda: capture("complex_2", 2500, 900, delay=700),
    "early": lambda: capture("real", 3000, 1500, delay=-600),
    "blind_then_labelled": lambda: capture("complex", 4000).labelled((3003, 3200)),
    "bursts": lambda: bursts("complex_fractional", zadoff_chu(48), 300, [900, 40, 1500])[0],
    "pilots": lambda: capture("real", 3000, snr_db=19).labelled((0, 333), *((k, k + 9) for k in range(400, 3000, 97))),
    "silence": lambda: capture("real_2", 4500).labelled((0, 900), (3500, 3800)).overwritten(1500, 2300, 0),
    "noise": lambda: capture("complex", 4500).labelled((0, 900), (3500, 3800)).overwritten(1500, 2300, "noise"),
    "flip": lambda: capture("real", 3000, 2500, change_at=1203),
    "gaps": lambda: capture("complex_2", 2500, 900).overwritten(500, 503, np.nan).overwritten(1700, 1701, 1e9),
    "passband": lambda: told(
        capture("complex", 2000, 600, samples_per_symbol=70.3, carrier=0.2, passband=True), carrier=0.2
    ),
    "found_carrier": lambda: told(
        capture("complex", 2500, 1200, samples_per_symbol=9, carrier=-0.3, delay=600), carrier="auto"
    ),
    "dispersed": lambda: told(capture("complex_2", 4000, 2500, dispersion=80), dispersion="auto", latency=300),
    "wandering": lambda: capture("complex_2", 3000, 700, phase_noise=0.015, clock_ppm=15_000, carrier_ramp=1e-5),
    "blind_bursts": lambda: capture("complex_2", 4000, 0).overwritten(0, 1300, "noise").overwritten(2300, 2900, 0),
}


def told(sent: Capture, **settings) -> Capture:
    return replace(sent, settings=sent.settings | settings)


@cache
def stream(name: str) -> Capture:
    return capture(name, 2500, 701) if name in LINKS else HARD_STREAMS[name]()


def disturb_working_memory() -> None:
    """Run an unlike session on this thread, as a server would between two calls."""
    data, samples = _neighbour()
    Equalizer.restore(data).process(samples).llrs  # noqa: B018


@cache
def _neighbour() -> tuple[bytes, np.ndarray]:
    sent = capture("complex_2", 900, 600, constellation="qam64").overwritten(700, 702, np.nan)
    equalizer = sent.equalizer("trellis")
    equalizer.process(sent.samples[:1200], training=sent.labels)
    return equalizer.snapshot(), sent.samples[1200:]


def process_with_late_labels(equalizer: Equalizer, sent: Capture, start: int, stop: int) -> tuple[Equalizer, Result]:
    """Hold back as many of a chunk's labels as will be accepted after its samples, trying a few counts."""
    before, labels, first = equalizer.snapshot(), labels_along(sent, start, stop), int(np.ceil(start / sent.period))
    for held in (len(labels), 40, 3):
        equalizer, on_time = Equalizer.restore(before), max(len(labels) - held, 0)
        result = equalizer.process(sent.samples[start:stop], training=labels[:on_time])
        try:
            return equalizer, Result.join([result, equalizer.process([], labels[on_time:], first + on_time)])
        except InputError:
            continue
    equalizer = Equalizer.restore(before)
    return equalizer, equalizer.process(sent.samples[start:stop], training=labels)


@every_model
@pytest.mark.parametrize("name", [*LINKS, *HARD_STREAMS])
def test_random_chunks_late_labels_and_restores_match_one_call(model, name):
    sent, random = stream(name), np.random.default_rng(crc32(f"{model}{name}".encode()))
    whole = sent.equalizer(model)
    expected = sent.through(whole)
    assert_well_formed(expected)
    assert expected.locked.any()

    equalizer, results = sent.equalizer(model), []
    for start, stop in random_spans(len(sent.samples), random):
        labels, way = labels_along(sent, start, stop), random.choice(["plain", "restore", "late", "disturb"])
        if way == "late" and (labels != UNKNOWN).any():
            equalizer, result = process_with_late_labels(equalizer, sent, start, stop)
        else:
            result = equalizer.process(sent.samples[start:stop], training=labels)
        results.append(result)
        if way == "restore":
            equalizer = Equalizer.restore(equalizer.snapshot())
        elif way == "disturb":
            disturb_working_memory()
    assert_identical(Result.join([*results, equalizer.flush()]), expected)
    assert equalizer.stats() == whole.stats()


@pytest.mark.parametrize("model", ["auto", "lre"])
@pytest.mark.parametrize("name", HARD_STREAMS)
def test_a_restore_every_few_symbols_changes_nothing(model, name):
    sent = stream(name)
    equalizer, chunk = sent.equalizer(model), round(61 * sent.period)
    results = [equalizer.process(sent.samples[:0], training=sent.labels)]
    for start in range(0, len(sent.samples), chunk):
        results.append(equalizer.process(sent.samples[start : start + chunk]))
        equalizer = Equalizer.restore(equalizer.snapshot())
    assert_identical(Result.join([*results, equalizer.flush()]), sent.run(model))


@every_kind
def test_a_long_call_matches_short_ones(model):
    sent = capture("complex_2", 50_000, 1000).overwritten(30_000, 31_000, 0)
    equalizer = sent.equalizer(model)
    spans = random_spans(len(sent.samples), np.random.default_rng(1), 100)
    results = [equalizer.process(sent.samples[a:b], training=labels_along(sent, a, b)) for a, b in spans]
    assert_identical(Result.join([*results, equalizer.flush()]), sent.run(model))


@every_model
def test_a_restore_between_flushes_changes_nothing(model):
    first, second = capture("complex_2", 1500, 1000), capture("complex_2", 1000, 64, seed=1, delay=20, phase=2)
    equalizer = first.equalizer(model)
    first.through(equalizer)
    twin = Equalizer.restore(equalizer.snapshot())
    assert_identical(second.through(twin), second.through(equalizer))


@every_model
def test_fresh_threads_give_the_same_results_as_a_used_one(model):
    sent = stream("gaps")
    disturb_working_memory()
    expected = sent.run(model)
    with ThreadPoolExecutor(2) as threads:
        for result in threads.map(sent.run, [model, model]):
            assert_identical(result, expected)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("model", ["auto", "trellis", VARIANTS["rls_feedback"]], ids=["auto", "trellis", "rls"])
def test_a_wild_session_cannot_harm_the_next_on_its_thread(model):
    sent = stream("real")

    def run_after_wild_session() -> Result:
        with suppress(ValidationError):
            sent.run("rls", frame={"pilots": {"symbols": [1e300] * 3, "period": 7, "offset": 1500}})
        return sent.run(model)

    with ThreadPoolExecutor(1) as thread:
        assert_identical(thread.submit(run_after_wild_session).result(), sent.run(model))


@every_kind
def test_results_and_inputs_do_not_share_memory_with_the_stream(model):
    sent = stream("real")
    equalizer, results = sent.equalizer(model), []
    for start, stop in random_spans(len(sent.samples), np.random.default_rng(2)):
        samples, labels = sent.samples[start:stop].copy(), labels_along(sent, start, stop).copy()
        results.append(equalizer.process(samples, training=labels))
        samples[:], labels[:] = 7, 0
    results.append(equalizer.flush())
    equalizer.reset()
    stream("flip").through(equalizer)
    assert_identical(Result.join(results), sent.run(model))
