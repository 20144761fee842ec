"""The rules of the stream, for every model. Rule 2 is in test_chunk_blind.py and rule 8 in test_refusals.py."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from engine.harness import (
    FEW_ERRORS,
    LATENCY,
    SEARCH_RANGE,
    assert_identical,
    assert_well_formed,
    bursts,
    capture,
    every_kind,
    every_link,
    every_model,
    feed,
    noise_like,
    real_and_complex,
    zadoff_chu,
)
from unsmear import UNKNOWN, Equalizer, Result


class TestAligned:
    @every_model
    @every_link
    def test_result_k_is_symbol_k_once_and_in_order(self, model, link):
        sent = capture(link, 5000, 3000)
        equalizer = sent.equalizer(model)
        results = [*(result for _, result in feed(equalizer, sent, 777)), equalizer.flush()]
        assert [result.start for result in results] == np.cumsum([0, *map(len, results[:-1])]).tolist()
        assert sent.error_rate(Result.join(results), 3000) <= FEW_ERRORS

    @every_kind
    @real_and_complex
    def test_outputs_have_the_documented_types(self, model, link):
        result = capture(link, 600, 400).run(model)
        count, soft = len(result), np.float32 if link == "real" else np.complex64
        assert (result.symbols.shape, result.symbols.dtype) == ((count,), np.uint16)
        assert (result.posteriors.shape, result.posteriors.dtype) == ((count, 4), np.float32)
        assert (result.llrs.shape, result.llrs.dtype) == ((count, 2), np.float32)
        assert (result.equalized.shape, result.equalized.dtype) == ((count,), soft)
        assert result.locked.dtype == result.resolved.dtype == bool

    @every_kind
    def test_symbols_that_were_not_captured_are_flat(self, model):
        sent = capture("real", 4000, 3000, delay=-300)
        result = sent.run(model)
        assert_well_formed(result)
        assert not result.locked[:300].any()
        assert sent.error_rate(result, 3000) <= FEW_ERRORS

    @every_kind
    @pytest.mark.parametrize(
        "points", [(0, 10, 20, 30), (3e-6, -1e-6, 1e-6, -3e-6), (0, 1, 1j, 1 + 1j), (0, 1, -0.5 + 0.9j, -0.5 - 0.9j)]
    )
    def test_custom_points_keep_their_order_and_scale(self, model, points):
        sent = capture(constellation=points, taps=(1, 0.3), snr_db=30)
        result = sent.run(model)
        assert sent.error_rate(result, 2000) <= FEW_ERRORS
        misses = (result.equalized[:4000] - np.take(points, sent.symbols))[2000:-16]
        assert np.abs(misses).mean() < 0.15 * np.std(points)


class TestPredictThenLearn:
    @every_model
    @pytest.mark.parametrize("link", ["real", "complex_2"])
    def test_a_labelled_result_ignores_its_own_and_later_labels(self, model, link):
        sent = capture(link, 1200, snr_db=20).labelled((0, 700), (810, 830), (900, 903))
        expected, random = sent.run(model), np.random.default_rng(0)
        assert expected.locked[699]
        for k in (31, 64, 130, 383, 699, 815, 901):
            labels, known = sent.labels.copy(), np.flatnonzero(sent.labels != UNKNOWN)
            later, so_far = known[known >= k], known[known <= k]
            size = len(expected.constellation)
            labels[later] = (labels[later] + random.integers(1, size, len(later))) % size
            result = replace(sent, labels=labels).run(model)
            for output in ("symbols", "posteriors", "equalized", "locked"):
                ours, theirs = getattr(result, output)[so_far], getattr(expected, output)[so_far]
                np.testing.assert_array_equal(ours, theirs, f"{output} saw label {k} or a later one")

    @every_model
    def test_training_statistics_describe_the_results_given(self, model):
        sent = capture("real", 4000, 3000, snr_db=16)
        equalizer = sent.equalizer(model)
        result, stats = sent.through(equalizer), equalizer.stats()
        scored = np.flatnonzero(result.locked[:3000])
        assert (stats.symbols, stats.trained, stats.scored) == (len(result), 3000, len(scored))
        assert stats.training_ser == pytest.approx(np.mean(result.symbols[scored] != sent.symbols[scored]))
        log_loss = -np.log2(result.posteriors[scored, sent.symbols[scored]]).mean()
        assert stats.training_log_loss == pytest.approx(log_loss, rel=0.01)


class TestHonest:
    @every_model
    @pytest.mark.parametrize(("link", "snr_db"), [("real", 16), ("complex", 10), ("complex_2", 15)])
    def test_posteriors_predict_the_errors_long_after_training(self, model, link, snr_db):
        sent = capture(link, 40_000, 3000, snr_db=snr_db)
        equalizer = sent.equalizer(model)
        result, span = sent.through(equalizer), slice(3000, 39_900)
        assert result.locked[span].mean() > 0.99
        doubt, wrong = 1 - result.posteriors[span].max(axis=1), result.symbols[span] != sent.symbols[span]
        assert 0.5 < wrong.sum() / doubt.sum() < 2
        assert wrong[doubt <= 0.01].mean() <= 0.01
        assert 0.5 < wrong.mean() / equalizer.stats().predicted_ser < 2

    @every_model
    @real_and_complex
    def test_noise_in_place_of_the_signal_ends_lock(self, model, link):
        result = capture(link, 8000, 3000).overwritten(4000, 8000, "noise").run(model)
        assert_well_formed(result)
        assert result.locked[3000:3900].all()
        assert not result.locked[4500:].any()

    @every_model
    def test_labels_reveal_a_change_of_sign(self, model):
        sent = capture("real", 8000, 7000, change_at=3000)
        result = sent.run(model)
        confidently_wrong = (result.posteriors.max(axis=1) > 0.99) & (result.symbols != sent.symbols)
        assert confidently_wrong.sum() <= LATENCY
        assert sent.error_rate(result, 6000) <= FEW_ERRORS


class TestPrompt:
    @every_model
    @pytest.mark.parametrize(("link", "delay"), [("real", 0), ("real", -200), ("complex_fractional", 300)])
    def test_results_follow_their_samples_closely(self, model, link, delay):
        sent = capture(link, 3000, 1500, delay=delay)
        equalizer, was_locked = sent.equalizer(model), False
        for received, result in feed(equalizer, sent, 23):
            waiting = int(received / sent.period - max(delay, 0)) - (result.start + len(result))
            assert waiting <= (LATENCY if was_locked else LATENCY + SEARCH_RANGE)
            was_locked = equalizer.stats().locked
        assert was_locked

    @pytest.mark.parametrize(
        ("period", "sent_as", "told"),
        [
            (2, {}, {"latency": 80}),
            (2, {"dispersion": 150}, {"dispersion": 150, "latency": 256}),
            (2, {"dispersion": 150}, {"dispersion": "auto", "latency": 400}),
            (100, {"carrier": 0.2, "passband": True}, {"carrier": 0.2}),
        ],
    )
    def test_the_front_end_keeps_the_latency(self, period, sent_as, told):
        sent = capture(None, 5000, 2000, constellation="qpsk", samples_per_symbol=period, snr_db=20, **sent_as)
        equalizer = sent.equalizer("auto", **told)
        waiting = [at // period - (out.start + len(out)) for at, out in feed(equalizer, sent, 7 * period)]
        assert equalizer.stats().locked
        assert max(waiting[-300:]) <= equalizer.config.latency
        assert max(waiting) <= equalizer.config.latency + SEARCH_RANGE

    @every_kind
    @pytest.mark.parametrize("train", [0, 6000])
    @pytest.mark.parametrize("search_range", [0, SEARCH_RANGE])
    def test_a_fruitless_search_holds_back_at_most_its_range(self, model, train, search_range):
        sent = capture("real", 6000, train).overwritten(0, 6000, "noise")
        for received, result in feed(sent.equalizer(model, search_range=search_range), sent, 50):
            assert received - (result.start + len(result)) <= LATENCY + search_range

    @every_kind
    def test_a_burst_is_out_soon_after_its_last_sample(self, model):
        preamble = np.random.default_rng(0).choice([-1.0, 1.0], 300)
        sent, (position,) = bursts("real_2", preamble, 1500, [700])
        equalizer = sent.equalizer(model)
        end = round(position + (1800 + LATENCY) * sent.period)
        assert len(equalizer.process(np.pad(sent.samples, (0, 200))[:end])) == 1800

    @pytest.mark.parametrize("kind", ["lms", "trellis"])
    def test_the_longest_look_ahead_keeps_the_latency(self, kind):
        sent = capture("real_2", 3000, 2000, delay=0)
        equalizer = sent.equalizer({"kind": kind, "taps": 170, "cursor": 160})
        waiting = [received // 2 - (out.start + len(out)) for received, out in feed(equalizer, sent, 14)]
        assert equalizer.stats().locked
        assert max(waiting[-100:]) <= LATENCY

    @pytest.mark.parametrize("model", ["auto", "lre", "lms", "trellis"])
    @pytest.mark.parametrize("state", ["locked", "labelled", "lost", "waiting"])
    def test_memory_does_not_grow(self, model, state):
        sent = capture("complex", 10_000)
        equalizer = sent.equalizer(model, frame={"preamble": zadoff_chu(32)} if state == "waiting" else None)
        equalizer.process(sent.samples, training=None if state == "waiting" else sent.labels)
        samples = noise_like(sent.samples) if state in ("lost", "waiting") else sent.samples

        def held_after(chunks: int) -> int:
            for _ in range(chunks):
                equalizer.process(samples, training=sent.symbols if state == "labelled" else None)
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        try:
            early, late = held_after(2), held_after(6)
        finally:
            tracemalloc.stop()
        assert late - early < 2 * samples.nbytes
        assert len(equalizer.snapshot()) <= 256 * 1024


class TestKeepsLearning:
    DRIFT = {"change_at": 4000, "changed_taps": (1, -0.2, 0.1), "change_over": 40_000}  # noqa: RUF012

    @every_model
    def test_always_follows_a_drift_that_training_does_not(self, model):
        sent = capture("real", 50_000, 3000, **self.DRIFT)
        assert sent.error_rate(sent.run(model, adapt="always"), 3000) <= FEW_ERRORS
        assert sent.error_rate(sent.run(model, adapt="training"), 45_000) > 0.1

    @every_model
    def test_training_learns_from_labels_anywhere(self, model):
        pilots = ((k, k + 200) for k in range(4000, 50_000, 1000))
        sent = capture("real", 50_000, **self.DRIFT).labelled((0, 3000), *pilots)
        assert sent.error_rate(sent.run(model, adapt="training"), 45_000) <= FEW_ERRORS

    @every_model
    def test_never_leaves_the_taps_alone_even_with_labels(self, model):
        sent = capture("real", 6000, 6000)
        learner = sent.equalizer(model)
        learner.process(sent.samples[:3000], training=sent.labels)
        frozen = Equalizer.restore(learner.snapshot(), adapt="never")
        assert frozen.process(sent.samples[3000:]).locked.all()
        np.testing.assert_array_equal(frozen.taps, learner.taps)
        np.testing.assert_array_equal(frozen.feedback_taps, learner.feedback_taps)

    @every_kind
    def test_no_blind_start_after_labels_or_with_a_preamble(self, model):
        sent = capture("complex", 6000, 0)
        assert sent.run(model).locked.any()
        assert not replace(sent, labels=(sent.symbols[:64] + np.arange(64)) % 4).run(model).locked.any()
        assert not sent.run(model, frame={"preamble": zadoff_chu(32)}).locked.any()

    @every_kind
    @pytest.mark.parametrize("adapt", ["training", "never"])
    def test_no_blind_start_unless_it_may_learn_from_decisions(self, model, adapt):
        assert not capture("complex", 4000, 0).run(model, adapt=adapt).locked.any()


class TestSurvives:
    @every_model
    @real_and_complex
    @pytest.mark.parametrize("value", [np.nan, -np.inf, 0, 1e300, "noise"])
    def test_a_bad_stretch_leaves_the_model_whole(self, model, link, value):
        sent = capture(link, 7000).labelled((0, 3000), (5000, 5200)).overwritten(3500, 4500, value)
        result = sent.run(model)
        assert_well_formed(result)
        assert sent.error_rate(result, 5200) <= FEW_ERRORS

    @every_model
    @real_and_complex
    def test_scattered_missing_samples_cost_only_their_neighbours(self, model, link):
        sent = capture(link, 6000, 3000)
        sent.samples[5::211] = np.nan
        result = sent.run(model)
        assert_well_formed(result)
        assert sent.error_rate(result, 3000) <= 0.05

    @every_kind
    @pytest.mark.parametrize("value", [np.nan, np.inf, 0, 5, 1e-320, 1.7e308])
    @pytest.mark.parametrize("train", [0, 1500])
    def test_a_stream_of_one_value_is_flat(self, model, value, train):
        result = capture("real", 1500, train).overwritten(0, 1500, value).run(model)
        assert_well_formed(result)
        assert len(result) == 1500
        assert not result.locked.any()

    @pytest.mark.parametrize("kind", ["lms", "lre", "softmax", "mse"])
    def test_the_largest_step_gives_finite_results(self, kind):
        assert_well_formed(capture("complex_2", 5000).run({"kind": kind, "step": 1, "feedback": 3}))


class TestFlush:
    @every_model
    @real_and_complex
    def test_the_next_burst_is_acquired_afresh_with_what_was_learned(self, model, link):
        first, second = capture(link, 4000, 4000), capture(link, 1500, 64, seed=1, delay=40, gain=-30)
        equalizer = first.equalizer(model)
        before, after = first.through(equalizer), second.through(equalizer)
        assert len(before) >= np.ceil(len(first.samples) / first.period)
        assert after.start == len(before)
        assert [burst.index for burst in after.bursts] == [after.start]
        assert second.error_rate(after, 64) <= FEW_ERRORS

    @every_kind
    def test_queued_labels_are_dropped(self, model):
        sent = capture("real", 3000, 3000)
        queued, exact = sent.equalizer(model), sent.equalizer(model)
        for equalizer, labels in ((queued, sent.labels), (exact, sent.labels[:2000])):
            equalizer.process(sent.samples[:2000], training=labels)
            equalizer.flush()
        other = capture("real", 1000, 200, seed=1)
        assert_identical(other.through(queued), other.through(exact))

    @every_kind
    @pytest.mark.parametrize("count", [0, 1, 5, 63, 64, 65])
    def test_a_tiny_burst_gives_a_result_for_each_symbol(self, model, count):
        sent = capture("complex_2", count)
        equalizer = sent.equalizer(model)
        result = sent.through(equalizer)
        assert_well_formed(result)
        assert len(result) == count
        again = equalizer.flush()
        assert (again.start, len(again)) == (count, 0)

    @every_kind
    def test_reset_forgets_model_and_stream(self, model):
        sent = capture("real", 1000, 500)
        equalizer = sent.equalizer(model)
        equalizer.process(capture("complex", 900).samples, training=sent.symbols)
        equalizer.reset()
        assert equalizer.stats() == sent.equalizer(model).stats()
        assert_identical(sent.through(equalizer), sent.run(model))
