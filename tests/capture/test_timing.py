"""What a column of times says about the samples beside it."""

from pathlib import Path

import numpy as np
import pytest

from capture_support import REAL, picked, samples
from unsmear import InputError
from unsmear.capture import readers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(heading, times, values=REAL, form="{!r}"):
    lines = [f"{form.format(time)},{value}" for time, value in zip(times.tolist(), values, strict=True)]
    Path("a.csv").write_text("\n".join([heading, *lines]), "utf-8")


@pytest.mark.parametrize(
    ("heading", "seconds"),
    [
        ("Time,V", 1),
        ("Time (s),V", 1),
        ("Time (µs),V", 1e-6),
        ("Time [μs],V", 1e-6),
        ("time_usec,V", 1e-6),
        ("TimeUs,V", 1e-6),
        ("t/ns,V", 1e-9),
        ("tns,V", 1e-9),
        ("Time in milliseconds,V", 1e-3),
        ("Time since trigger (ms),V", 1e-3),
        ("Zeit (ps),V", 1e-12),
        ("Time (fs),V", 1e-15),
        ("Time (min),V", 60),
        ("Time,CH1\nµsec,V", 1e-6),
        ("Time,CH1\nmin,V", 60),
        ("Time,CH1\nms,furlongs", 1e-3),
    ],
)
def test_units_of_time(heading, seconds):
    write(heading, np.arange(40) / 2)
    assert picked("a.csv").sample_rate == pytest.approx(2 / seconds)


@pytest.mark.parametrize(
    "heading",
    ["Time (UI),V", "Time (?s),V", "Time \ufffds,V", "Time (10 ns),V", "Time x10 ns,V", "t_ticks,V", "Time,A\nticks,V"],
)
def test_a_unit_that_is_not_understood_gives_no_rate(heading):
    write(heading, np.arange(40) / 2)
    with pytest.warns(UserWarning, match="no sample rate"):
        assert picked("a.csv").sample_rate is None and np.array_equal(samples("a.csv"), REAL)


def test_a_unit_after_a_comma_is_not_dropped_in_another_language():
    Path("a.csv").write_text(
        "Время, мкс;U\n" + "".join(f"{at / 4};{value}\n" for at, value in enumerate(REAL)), "utf-8"
    )
    assert picked("a.csv").sample_rate is None


@pytest.mark.parametrize(("step", "form"), [(1 / 3, "{:.1f}"), (1 / 30, "{:.1f}"), (1.7e-3, "{:.2e}")])
def test_times_printed_with_few_digits_are_even(step, form):
    values = np.resize(REAL, 3000)
    write("time,v", np.arange(3000) * step, values, form)
    assert np.array_equal(samples("a.csv"), values)
    assert picked("a.csv").sample_rate == pytest.approx(1 / step, rel=1e-3)


@pytest.mark.parametrize("heading", ["time,v", ""])
def test_rows_that_were_dropped_are_missing_samples(heading):
    kept = np.delete(np.arange(50), [*range(10, 19), 30])
    write(heading, kept / 10)
    expected = np.full(50, np.nan)
    expected[kept] = REAL
    np.testing.assert_array_equal(samples("a.csv"), expected)
    assert picked("a.csv").sample_rate == pytest.approx(10)


@pytest.mark.parametrize("second", [-1.9, 1e9, 7.05])
def test_separate_acquisitions_are_listed(second):
    write("time,v", np.concatenate([np.arange(20) / 10 - 1.9, second + np.arange(20) / 10]))
    with pytest.raises(InputError, match=r"2 \(v segment 1\), 3 \(v segment 2\)"):
        samples("a.csv")
    assert np.array_equal(samples("a.csv", "3"), REAL[20:])


STEPS = {
    "random": np.random.default_rng(0).uniform(0.2, 1.8, 4000),
    "doubling": np.resize([0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1, 1, 1, 1], 4000),
    "breakpoints": np.resize([1] * 98 + [0.3, 0], 4000),
    "jitter": np.diff(np.arange(4001) + np.random.default_rng(0).uniform(-0.2, 0.2, 4001)),
    "slowing": np.linspace(0.9, 1.1, 4000),
}


@pytest.mark.parametrize("heading", ["time,V(out)", ""])
@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_uneven_steps_are_resampled(steps, heading):
    times = np.cumsum(steps) * 1e-12
    write(heading, times, np.sin(times * 1e11))
    series, values = picked("a.csv"), samples("a.csv")
    instants = times[0] + np.arange(series.length) / series.sample_rate
    np.testing.assert_allclose(values, np.sin(instants * 1e11), atol=0.005)
    assert instants[-1] == pytest.approx(times[-1], abs=2e-12) and len(times) <= len(values) <= 8 * len(times)
    assert "resampled" in readers.read("a.csv").kind


def test_each_run_of_a_simulator_is_resampled():
    times = np.cumsum(STEPS["random"][:100])
    write("time,v", np.tile(times, 2), np.concatenate([times, -times]) % 1000)
    assert picked("a.csv", "v segment 2").read(0, 1) == pytest.approx(1000 - times[0])


def test_each_channel_takes_the_times_before_it():
    Path("a.csv").write_text("t (ms),a,t (us),b\n" + "".join(f"{n},{v},{n},{v}\n" for n, v in enumerate(REAL)))
    assert [picked("a.csv", column).sample_rate for column in "ab"] == [1e3, 1e6]
