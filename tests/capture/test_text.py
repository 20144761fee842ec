"""Tables typed as instruments, scripts and spreadsheets write them give back the values that went in."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from capture_support import IQ, REAL, picked, samples
from unsmear import InputError
from unsmear.capture import readers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rows(form, start=0):
    return "".join(form.format(n=n, t=(n - 5) * 4e-9, ns=4 * n, v=v) for n, v in list(enumerate(REAL))[start:])


TEXTS = {
    "bare": (rows("{v}\n"), None),
    "one row": (rows("{v},"), None),
    "savetxt": ("# time volts\n" + rows("{t:.18e} {v:.18e}\n"), 2.5e8),
    "pandas": (",0\n" + rows("{n},{v}\n"), None),
    "byte-order mark": ("\ufeff" + rows("{v}\r\n") + "\r\n,,\r\n", None),
    "increment": ("X,CH1,Start,Increment,\nSequence,Volt,-2e-8,4e-9\n" + rows("{n},{v},\n"), 2.5e8),
    "signed exponents": ("x-axis,1\nsecond,Volt\n" + rows("{t:+.6E},{v:+.4E}\n"), 2.5e8),
    "title rows": ("Model,MSO\nRecord Length,40\n\nSegment,Trig\n#1,3 May,0\nTime,Ampl\n" + rows("{t},{v}\n"), 2.5e8),
    "interval only": ("Sample Interval: 4e-9\nCH1\n" + rows("{v}\n"), 2.5e8),
    "beside": (
        f'"Record Length",40,Points,-2e-8,{REAL[0]}\nSource,CH1,,-1.6e-8,{REAL[1]}\n' + rows(",,,{t},{v},\n", 2),
        2.5e8,
    ),
    "units": ("Time;Channel A\n(ns);(V)\n\n" + rows("{ns};{v}\n").replace(".", ","), 2.5e8),
    "quoted commas": (rows('"{t}","{v}"\n').replace(".", ","), 2.5e8),
    "rate in a comment": ("; CSV from a logic analyser\n; Sample rate: 250 MHz\n" + rows("{v}\n"), 2.5e8),
    "rate with no colon": ("# sample rate 0.25 GSa/s\n" + rows("{v}\n"), 2.5e8),
    "rate with a decimal comma": ("Sample rate: 0,25 GHz\n" + rows("{n};{v}\n").replace(".", ","), 2.5e8),
    "rate with a thousands mark": ("Sample rate: 250,000 kHz\n" + rows("{n},{v}\n"), None),
    "rate in an unknown unit": ("Sample rate: 250 per frame\n" + rows("{v}\n"), None),
    "unit in the rate's name": ('"Sampling Frequency (MHz)=",250\nX,CH1\n' + rows("{n},{v}\n"), 2.5e8),
    "unit beside the interval": ("Sample Interval,4,ns\nX,CH1\n" + rows("{n},{v}\n"), 2.5e8),
    "unit in a setting": ("Horizontal Units,ns\nTIME,CH1\n" + rows("{ns},{v}\n"), 2.5e8),
    "a spectrum": ("Frequency (Hz),Power\n" + rows("{t},{v}\n"), None),
    "spaces in a heading": ("Time (ns) CH1 (V)\n" + rows("{ns} {v}\n"), 2.5e8),
    "first time empty": (f"Time (s),Volts\n,{REAL[0]}\n" + rows("{t},{v}\n", 1), 2.5e8),
    "last time empty": ("Time (s),Volts\n" + rows("{t},{v}\n").replace("1.36e-07,", ","), 2.5e8),
    "wrapped headings": ('"Time\n(ns)","CH1\n(V)"\n' + rows("{ns},{v}\n"), 2.5e8),
    "wide brackets": ("Time（ns）,CH1\n" + rows("{ns},{v}\n"), 2.5e8),
    "typeset": (rows("{v}\n").replace("-", "−"), None),
    "timestamps": ("when\trx\n" + rows("12:00:{n:02}\t{v}\n"), None),
}


@pytest.mark.parametrize(("text", "rate"), TEXTS.values(), ids=TEXTS)
def test_text_layouts(text, rate):
    Path("a.csv").write_bytes(text.encode())
    assert np.array_equal(samples("a.csv"), REAL)
    assert picked("a.csv").sample_rate == pytest.approx(rate)


@pytest.mark.parametrize(
    "form", ["({0.real}{0.imag:+}j)\n", "{0.real}{0.imag:+}i\n", "{0.real} + {0.imag}i\n", "{0.real},{0.imag}\n"]
)
def test_complex_text(form):
    Path("a.txt").write_text("I,Q\n" * ("," in form) + "".join(map(form.format, IQ)).replace("+ -", "- "))
    assert np.array_equal(samples("a.txt"), IQ)


def test_missing_values_keep_their_place_and_a_short_column_its_length():
    cells = ["#N/A", "", "NaN", *map(str, REAL[3:])]
    Path("a.csv").write_text("".join(f"{cell},{n % 3 if n < 20 else ''}\n" for n, cell in enumerate(cells)))
    np.testing.assert_array_equal(samples("a.csv", "1"), [np.nan] * 3 + list(REAL[3:]))
    assert samples("a.csv", "2").tolist() == [n % 3 for n in range(20)]


def test_a_blank_line_in_a_single_column_is_pointed_out():
    Path("a.csv").write_text("1\n2\n\n" + rows("{v}\n"))
    with pytest.warns(UserWarning, match="line 3 is blank"):
        assert len(samples("a.csv")) == 42


def test_a_string_of_bits():
    Path("a.txt").write_text("0010110100\n011\n")
    assert samples("a.txt").tolist() == [0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1]


def test_decimal_commas_in_one_column_are_not_guessed():
    Path("a.csv").write_text(rows("{v}\n").replace(".", ","))
    with pytest.raises(InputError, match="--column"):
        samples("a.csv")
    assert np.array_equal(samples("a.csv", form="csv-decimal-comma"), REAL)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252"]
)
@pytest.mark.parametrize("copies", [1, 400])
def test_encodings(encoding, copies):
    body = "".join(f"{n / 2}\t{v}\r\n" for n, v in enumerate(np.tile(REAL, copies)))
    Path("a.txt").write_bytes(f"Time (µs)\tCH1 ±5° (V)\r\n{body}".encode(encoding))
    series = picked("a.txt", "CH1 ±5° (V)")
    assert series.sample_rate == 2e6 and np.array_equal(series.read(0, 10**6), np.tile(REAL, copies))


@pytest.mark.parametrize(
    ("name", "encoding"), [("Größe", "cp1252"), ("reçu", "cp1252"), ("Канал приёма", "cp1251"), ("電圧", "cp932")]
)
def test_names_in_a_code_page_do_not_get_in_the_way(name, encoding):
    Path("a.csv").write_bytes((f"t (ns),{name}\n" + rows("{ns},{v}\n")).encode(encoding))
    assert np.array_equal(samples("a.csv"), REAL) and picked("a.csv").sample_rate == 2.5e8
    assert picked("a.csv").name == name or encoding == "cp932"


@pytest.mark.parametrize("beside", ["", "N/A"], ids=["fast", "cell by cell"])
@pytest.mark.parametrize("mark", ["∞", "-∞", "Infinity", "-inf", "9.9E+37", "-9.91e37", "1.#INF"])
def test_a_value_beyond_the_range_is_a_missing_sample(mark, beside):
    cells = [mark, *REAL[1:20], mark, beside, *REAL[22:]]
    Path("a.csv").write_text("t (ms),v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)), "utf-8")
    np.testing.assert_array_equal(samples("a.csv"), np.where(np.isin(range(40), [0, 20, 21]), np.nan, REAL))


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("Q,I", "{q},{i}"),
        ("I,Q\n-,-", "{i},{q}"),
        ("I,Q\nraw,raw", "{i},{q}"),
        ("n,I,Q\n,V,V", "{n},{i},{q}"),
        ("Time (s),Q (V),I (V)", "{n},{q},{i}"),
        ("rx_imag,rx_real,tx_real,tx_imag", "{q},{i},{q},{i}"),
        ("In-phase,Quadrature", "{i},{q}"),
        ("Re(y),Im(y)", "{i},{q}"),
    ],
)
def test_i_and_q_are_joined_by_their_names(heading, form):
    lines = [form.format(n=n, i=value.real, q=value.imag) for n, value in enumerate(IQ)]
    Path("a.csv").write_text("\n".join([heading, *lines]))
    assert np.array_equal(samples("a.csv"), IQ)


@pytest.mark.parametrize("setting", ["IQ_centerFrequency,1e6", "Waveform Type,IQ"])
def test_tektronix_writes_i_and_q_in_turn(setting):
    lines = [
        "Sample Interval,4e-7",
        setting,
        "",
        "TIME,REF6",
        *(f"{n * 4e-7},{v}" for n, v in enumerate(IQ.view(float))),
    ]
    Path("a.csv").write_text("\n".join(lines))
    assert np.array_equal(samples("a.csv"), IQ) and picked("a.csv").sample_rate == pytest.approx(1.25e6)
    Path("a.csv").write_text("\n".join(lines[:-1]))
    with pytest.raises(InputError, match="odd number"):
        samples("a.csv")


@pytest.mark.parametrize("form", ["{0.real}{0.imag:+}j", "{0.real},{0.imag},"])
def test_memory_is_in_proportion_to_the_values(form):
    Path("a.csv").write_text("".join(form.format(value) + "\n" for value in IQ) * 10_000)
    readers.read("a.csv")
    tracemalloc.start()
    readers.read("a.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2 * len(IQ) * 10_000


@pytest.mark.parametrize("form", ["({})", "{}-", "{} mV"])
def test_a_column_of_numbers_that_cannot_be_read_is_not_passed_over(form):
    Path("a.csv").write_text("t,a,b\n" + "".join(f"{n},{form.format(abs(v))},{v}\n" for n, v in enumerate(REAL)))
    with pytest.raises(InputError, match=r"line 2: .* is not a number"):
        samples("a.csv")


def test_times_are_not_taken_for_the_samples():
    Path("a.csv").write_text("Time (s),CH1\n" + rows("{t},off\n"))
    with pytest.raises(InputError, match="only times"):
        samples("a.csv")
