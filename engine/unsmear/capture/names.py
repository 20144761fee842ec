"""What the names and units in a file mean, however they are spelled."""

import re
import unicodedata
from itertools import takewhile

_PREFIXES = {
    1.0: [""], 1e-3: ["m", "milli"], 1e-6: ["u", "μ", "micro"], 1e-9: ["n", "nano"], 1e-12: ["p", "pico"],
    1e-15: ["f", "femto"],
}  # fmt: skip
# Case is not to be trusted in a unit, and nobody samples at millihertz.
_MULTIPLES = {1.0: [""], 1e3: ["k", "kilo"], 1e6: ["m", "mega"], 1e9: ["g", "giga"], 1e12: ["t", "tera"]}

SECONDS = {
    prefix + word: size
    for size, prefixes in _PREFIXES.items()
    for prefix in prefixes
    for word in ("s", "sec", "secs", "second", "seconds")
} | {"min": 60.0, "minute": 60.0, "minutes": 60.0, "h": 3600.0, "hour": 3600.0, "hours": 3600.0}
HERTZ = {
    prefix + word: size
    for size, prefixes in _MULTIPLES.items()
    for prefix in prefixes
    for word in ("", "hz", "hertz", "sps", "s/s", "sa/s", "samples/s", "samples/sec", "samples/second")
}
TIME_WORDS = {"t", "time", "times", "timestamp", "tvec", "taxis", "timeaxis", "xaxis", "zeit", "temps", "tiempo"}
# Words that a time's name may hold besides its unit.
FILLER = re.compile(
    r"x|axis|in|of|rel|relative|abs|absolute|elapsed|stamps?|base|vec|vector|array|data|values?|samples?|rx|tx"
    r"|(ch|channel)?\d?"
)
BRACKETS = re.compile(r"[(\[{]([^)\]}]*)[)\]}]")
PARTS = {
    "i": "I", "re": "I", "real": "I", "inphase": "I",
    "q": "Q", "im": "Q", "imag": "Q", "imaginary": "Q", "quadrature": "Q",
}  # fmt: skip


def folded(text: str) -> str:
    """Without case, and with one spelling of µ."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def plain(name: str) -> str:
    """A name without case, spaces or punctuation.

    >>> plain("Sample_Rate:")
    'samplerate'
    """
    return re.sub(r"[\W_]", "", folded(name))


def words(name: str) -> list[str]:
    """A name's words, outside brackets. A stray sign stays with its word, so that a damaged µs is not read as s.

    >>> words("rxTime_?s (CH1)")
    ['rx', 'time', '?s']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", BRACKETS.sub(" ", unicodedata.normalize("NFKC", name)))
    return re.findall(r"[^\s_/.,:;=#\"-]+", folded(spaced))


def bracketed(name: str) -> list[str]:
    """What a name has in brackets, which is usually its unit."""
    return [inside.strip() for inside in BRACKETS.findall(folded(name))]


def is_time(name: str, unit: str = "") -> bool:
    """Whether a column's heading says that it holds times.

    >>> is_time("Time (ticks)"), is_time("X", "Second"), is_time("CH1", "Volt")
    (True, True, False)
    """
    if re.fullmatch(r"time[munp]?s|t[munp]s", plain(name)) or TIME_WORDS & {plain(name), *words(name)}:
        return True
    return any(len(text) > 2 and text in SECONDS for text in words(name)) or any(
        text in SECONDS for text in (*bracketed(f"{name} {unit}"), folded(unit))
    )


def time_unit(name: str, unit: str = "") -> str | None:
    """The unit that a column of times declares, understood or not. None if it declares none.

    >>> [time_unit(name) for name in ("Time [µs]", "t/ns", "timeMs", "time_ticks", "Time (10 ns)", "rx.time")]
    ['μs', 'ns', 'ms', 'ticks', '10 ns', None]
    """
    if declared := [text for text in bracketed(f"{name} {unit}") if text not in ("", "relative", "absolute")]:
        return next((text for text in declared if text in SECONDS), declared[0])
    if unit:
        return folded(unit)
    if joined := re.fullmatch(r"(?:time|t)([mμunpf]s|sec)", plain(name)):
        return joined[1]
    every = words(name)
    if every and every[-1] in SECONDS:
        scaled = len(every) > 1 and re.match(r"[x×*]?\d", every[-2])
        return " ".join(every[-2:] if scaled else every[-1:])
    if not TIME_WORDS & {*every}:
        stated = re.search(r",\s+(\S+)$", folded(name))  # in whatever language
        return next((word for word in every if word.startswith("freq")), stated and stated[1])
    after = takewhile(lambda word: word not in TIME_WORDS, reversed(every))
    return next((word for word in after if not FILLER.fullmatch(word)), None)


def complex_part(name: str) -> tuple[str, str] | None:
    """For a name of one part of a complex signal: I or Q, and the rest of the name.

    >>> complex_part("rx_imag"), complex_part("In-phase (V)"), complex_part("CH1")
    (('Q', 'rx'), ('I', ''), None)
    """
    every = words(re.sub(r"(?i)in[- _]?phase", "inphase", re.sub(r"(?i)^(re|im|real|imag)\((.*)\)$", r"\1 \2", name)))
    parts = [word for word in every if word in PARTS]
    return (PARTS[parts[0]], "".join(word for word in every if word not in PARTS)) if len(parts) == 1 else None
