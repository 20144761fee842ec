"""Streams that were cut and stored by the first release, and how to go on with each.

The stored snapshots hold these signals' beginnings, so nothing here that makes a signal may change. That is why the
signals use neither the simulator nor `default_rng`: of NumPy's generators, only `RandomState` promises its stream.
"""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import unsmear

FOLDER = Path(__file__).parent / "0.1.0"
ARCHIVE, RECORDS, DATABASE = FOLDER / "stored.zip", FOLDER / "records.json", "sessions.db"
AFTER_CUT = 4000  # symbols
CHUNK = 700  # samples
EDGE = 32  # the last symbols lack their later samples
LOCKING = 128  # a burst's first symbols find the lock, and may come out flat
STEP = 2**-7  # samples lie on this grid, so that stored ones compress
BLIND_DELAYS = range(-6, 7)


def _pam(order):
    levels = np.arange(1 - order, order, 2.0)
    return levels / levels.std()


def _qam(side):
    return (_pam(side)[:, None] + 1j * _pam(side)).ravel() / 2**0.5


POINTS = {"pam2": _pam(2), "pam4": _pam(4), "qpsk": _qam(2), "qam16": _qam(4), "qam64": _qam(8)}
PHASES = np.exp(2j * np.pi * np.random.RandomState(0).rand(72))  # values that are no points
WORD = np.random.RandomState(0).randint(4, size=128)


def fir(x, taps):
    cursor = int(np.argmax(np.abs(taps)))
    return np.convolve(x, taps)[cursor : cursor + len(x)]


def echoes(x):
    return fir(x, [0.15j, 1, 0.35 - 0.2j, 0.1] if np.iscomplexobj(x) else [0.15, 1, 0.4, -0.1])


def turning(x):
    return echoes(x) * np.exp(1j * (0.7 + 0.004 * np.arange(len(x))))


def bent(x, taps=(1, 0.3), square=0.06, cube=-0.02):
    y = fir(x, taps)
    return y + square * y**2 + cube * y**3


def skewed(x):
    y = fir(x, [1, 0.3j])
    return y.real + 1j * (0.8 * fir(y.imag, [1, 0.35]) + 0.25 * y.real)


def detected(x):
    return np.abs(fir(2.5 + x, [0.25j, 0, -0.3j, 0, 1, 0, -0.3j, 0, 0.25j])) ** 2


def amplified(x, limit, twist):
    return x / (1 + (np.abs(x) / limit) ** 4) ** 0.25 * np.exp(1j * twist * np.abs(x) ** 2)


def interrupted(x):
    return np.where(abs(np.arange(len(x)) - 3400) < 400, 0, echoes(x))


def oversampled(x, rate):
    """Raised-cosine pulses, at any rate."""
    time = np.arange(int(len(x) * rate)) / rate
    nearby = np.rint(time).astype(int)[:, None] + np.arange(-8, 9)
    apart = time[:, None] - nearby
    pulse = np.sinc(apart) * np.pi / 4 * (np.sinc(0.35 * apart + 0.5) + np.sinc(0.35 * apart - 0.5))
    return (np.pad(x, 9)[nearby + 9] * pulse).sum(axis=1)


class Signal(NamedTuple):
    samples: np.ndarray
    symbols: np.ndarray  # by result index; UNKNOWN for a frame's values that are no points


class Case(NamedTuple):
    constellation: str
    channel: Callable
    snr_db: float
    cut: int = 2500  # symbol periods of samples before the snapshot
    labels: int = 2000  # all given with the first samples, so some may still be queued at the cut
    settings: dict = {}  # noqa: RUF012  (never changed)
    phase: str = "tracking"  # at the cut; the writer checks this and `form`
    form: str = ""  # part of `stats().model`
    rate: float = 1  # true samples a symbol
    flushed: bool = False  # just before the snapshot
    ambiguous: bool = False  # results are right only up to a rotation and a delay

    def equalizer(self):
        rate = round(self.rate, 1)
        return unsmear.Equalizer(constellation=self.constellation, samples_per_symbol=rate, **self.settings)

    def signal(self):
        rng, points = np.random.RandomState(1), POINTS[self.constellation]
        symbols = rng.randint(len(points), size=self.cut + AFTER_CUT)
        values = points[symbols]
        if frame := self.settings.get("frame"):
            symbols, values = _framed(frame, symbols, points)
        clean = self.channel(values)
        clean = clean if self.rate == 1 else oversampled(clean, self.rate)
        noise = rng.standard_normal(len(clean))
        if np.iscomplexobj(clean):
            noise = (noise + 1j * rng.standard_normal(len(clean))) / 2**0.5
        return Signal(np.round((clean + noise * clean.std() * 10 ** (-self.snr_db / 20)) / STEP) * STEP, symbols)

    @property
    def cut_sample(self):
        return int(self.cut * self.rate)

    def run_to_cut(self):
        """A new equalizer that stands where the stored one did."""
        equalizer, signal = self.equalizer(), self.signal()
        equalizer.process(signal.samples[: self.cut_sample], signal.symbols[: self.labels] if self.labels else None)
        if self.flushed:
            equalizer.flush()
        return equalizer

    def go_on(self, equalizer):
        """The results after the cut, with no training. `Result.join` refuses a lost or repeated index."""
        rest = self.signal().samples[self.cut_sample :]
        results = [equalizer.process(rest[at : at + CHUNK]) for at in range(0, len(rest), CHUNK)]
        return unsmear.Result.join([*results, equalizer.flush()])

    def errors(self, result, ambiguous=False):
        sent, points = self.signal().symbols, POINTS[self.constellation]
        index, burst = (
            np.arange(result.start, len(sent) - EDGE),
            self.settings.get("frame", {}).get("length", len(sent)),
        )
        index = index[(sent[index] != unsmear.UNKNOWN) & (index % burst >= LOCKING)]
        decided = points[result.symbols[index - result.start]]
        turns, delays = ((1, 1j, -1, -1j), BLIND_DELAYS) if ambiguous or self.ambiguous else ((1,), (0,))
        return min(int(np.sum(abs(turn * decided - points[sent[index + d]]) > 1e-6)) for turn in turns for d in delays)


GAP = 1500  # symbols of silence before each burst


def _framed(frame, symbols, points):
    """The symbols that get an index, and the values on the air."""
    preamble, pilots, length = frame.get("preamble", ()), frame.get("pilots"), frame.get("length")
    known = [(0, preamble)] if len(preamble) else []
    if pilots:
        known += [(at, pilots["symbols"]) for at in range(len(preamble), length or len(symbols), pilots["period"])]
    bursts = np.split(symbols[: 2 * length], 2) if length else [symbols]
    on_air = []
    for burst in bursts:
        values = points[burst]
        for at, group in known:
            group, part = group[: len(burst) - at], slice(at, at + len(group))
            burst[part], values[part] = (group, points[group]) if group.dtype.kind == "i" else (unsmear.UNKNOWN, group)
        on_air += [np.zeros(GAP), values] if len(preamble) else [values]
    return np.concatenate(bursts), np.concatenate([*on_air, np.zeros(GAP if length else 0)])


def _with(case, **settings):
    return case._replace(settings=case.settings | settings)


REAL, COMPLEX = Case("pam4", echoes, 19), Case("qam16", turning, 19)
BASES = {
    "real": REAL,
    "complex": COMPLEX,
    "real-2sps": REAL._replace(rate=2.0004, snr_db=17),
    "complex-2sps": COMPLEX._replace(rate=2.0004, snr_db=17),
}
CASES = {}

for kind in ("auto", "lms", "rls", "trellis", "lre", "softmax", "mse"):
    for name, base in BASES.items():
        if kind in ("lre", "softmax", "mse"):  # these learn slowly
            base = base._replace(cut=9500, labels=9000, snr_db=base.snr_db + 1)
        elif kind in ("auto", "trellis"):  # these would make no errors to count
            base = base._replace(snr_db=base.snr_db - 2)
        CASES[f"{kind}-{name}"] = _with(base, model=kind)

BENT, SKEWED = Case("pam4", bent, 20), Case("qam16", skewed, 20)
PATTERNED = Case("qam16", lambda x: fir(amplified(x, 1.1, 0.25), [1, 0.4j, 0.2]), 20)
CUBIC = Case("qam64", lambda x: amplified(fir(x, [1, 0.3j]), 2.5, 0.07), 24)
SLOW_REAL, SLOW_COMPLEX = REAL._replace(cut=6517, labels=6000), Case("qpsk", turning, 12, cut=6517, labels=6000)
for name, (base, model) in {
    "lms-feedback": (REAL, {"kind": "lms", "taps": 7, "cursor": 5, "feedback": 3}),
    "lms-update-every": (COMPLEX, {"kind": "lms", "update_every": 7, "step": 0.004, "feedback": 2}),
    "lms-volterra": (BENT, {"kind": "lms", "volterra": (5, 3)}),
    "lms-conjugate": (SKEWED, {"kind": "lms", "conjugate": True}),
    "rls-forgetting": (COMPLEX, {"kind": "rls", "forgetting": 0.998, "feedback": 4}),
    "rls-volterra": (BENT, {"kind": "rls", "volterra": (3, 3), "feedback": 2}),
    "rls-volterra-complex": (CUBIC, {"kind": "rls", "taps": 7, "volterra": (2, 3)}),
    "rls-conjugate": (SKEWED, {"kind": "rls", "conjugate": True, "feedback": 2}),
    "rls-real-points-conjugate": (Case("pam4", turning, 19), {"kind": "rls", "conjugate": True}),
    "trellis-patterns": (PATTERNED, {"kind": "trellis", "patterns": True}),
    "trellis-patterns-volterra": (
        Case("pam4", detected, 22),
        {"kind": "trellis", "patterns": True, "volterra": (5, 0)},
    ),
    "lre-newton": (SLOW_REAL, {"kind": "lre", "optimizer": "newton"}),
    "lre-newton-no-hidden": (SLOW_COMPLEX, {"kind": "lre", "optimizer": "newton", "hidden": 0}),
    "lre-update-every": (SLOW_REAL, {"kind": "lre", "update_every": 5, "feedback": 2, "hidden": 20}),
    "softmax-newton": (SLOW_COMPLEX, {"kind": "softmax", "optimizer": "newton", "feedback": 2}),
    "softmax-no-hidden": (SLOW_COMPLEX, {"kind": "softmax", "hidden": 0, "update_every": 3, "conjugate": True}),
    "mse-newton": (SLOW_COMPLEX, {"kind": "mse", "optimizer": "newton"}),
    "mse-saturating": (SLOW_REAL, {"kind": "mse", "saturating": True, "volterra": (3, 1), "update_every": 3}),
}.items():
    CASES[name] = _with(base, model=model)

# Each of auto's forms: in the middle of its training, with reviews to come, and settled.
for name, base in {
    "slicer": Case("pam4", lambda x: fir(x, [1, 0.1]), 30, form="rls"),
    "trellis": Case("pam2", lambda x: fir(x, [0.5, 0.8, 0.5]), 9, rate=2, form="trellis"),
    "long": Case("pam4", lambda x: fir(x, [0.5, 0, 0, 0, 0, 1]), 18, form="(24 ahead)"),
    "conjugate": SKEWED._replace(snr_db=17, form="conjugate"),
    "second-order": Case("pam4", detected, 21, form="second-order"),
    "third-order": CUBIC._replace(form="third-order"),
    "patterns": PATTERNED._replace(form="patterns"),
    "channel-model": Case("qpsk", lambda x: fir(x, [0.407, 0.815, 0.407]), 12, form="channel model"),
    "channel-model-patterns": Case(
        "pam4", lambda x: bent(x, [0.3482, 0.8704, 0.3482], 0.2, -0.1), 25, form="channel model, 2 feedback, learned"
    ),
}.items():
    CASES[f"auto-{name}-choosing"] = base._replace(cut=2600, labels=3000)
    CASES[f"auto-{name}-settled"] = base._replace(cut=36_000, labels=3000)

for kind in ("auto", "lms", "trellis", "lre"):
    CASES[f"{kind}-searching"] = _with(REAL, model=kind)._replace(cut=40, phase="searching")
    CASES[f"{kind}-just-locked"] = _with(COMPLEX, model=kind)._replace(cut=300)

BLIND = Case("qpsk", turning, 14, labels=0, ambiguous=True)
BURSTS = _with(
    Case("qpsk", turning, 14, labels=0),
    frame={"preamble": PHASES[:64], "pilots": {"symbols": PHASES[64:], "period": 200}, "length": 1500},
)
INDEXED_BURSTS = _with(REAL._replace(labels=0, rate=2), model="rls", frame={"preamble": WORD, "length": 1500})
CASES |= {
    "auto-empty": BLIND._replace(cut=0, phase="searching"),
    "auto-labels-only": REAL._replace(cut=0, phase="searching"),
    "auto-searching-2sps": BASES["complex-2sps"]._replace(cut=30, phase="searching"),
    "auto-searching-far": REAL._replace(channel=lambda x: np.r_[np.zeros(600), echoes(x)], cut=400, phase="searching"),
    "auto-short-training": COMPLEX._replace(labels=200, cut=700),
    "auto-real-points-complex-samples": Case("pam4", turning, 17),
    "auto-mirrored": COMPLEX._replace(channel=lambda x: np.conj(turning(x))),
    "auto-offset-and-gain": REAL._replace(channel=lambda x: 40 - 9 * echoes(x)),
    "auto-fractional-rate": COMPLEX._replace(rate=3.3, snr_db=15),
    "auto-adapt-training": _with(REAL, adapt="training"),
    "auto-lock-lost": Case("pam4", interrupted, 21, cut=3600, phase="searching", ambiguous=True),
    "auto-flushed": REAL._replace(flushed=True, phase="searching", ambiguous=True),
    "auto-blind-searching": BLIND._replace(cut=300, phase="searching"),
    "auto-blind": BLIND,
    "auto-blind-2sps": BLIND._replace(constellation="qam16", rate=2, snr_db=18, cut=8000),
    "rls-blind": _with(BLIND._replace(constellation="pam4", channel=echoes, snr_db=21, cut=8000), model="rls"),
    "auto-pilots": _with(REAL, frame={"pilots": {"symbols": WORD[:32], "period": 300}})._replace(labels=0),
    "auto-hunting-first-burst": BURSTS._replace(cut=1200, phase="hunting"),
    "auto-inside-preamble": BURSTS._replace(cut=GAP + 30, phase="hunting"),
    "auto-inside-burst": BURSTS._replace(cut=GAP + 1200),
    "auto-hunting-second-burst": BURSTS._replace(cut=GAP + 2400, phase="hunting"),
    "rls-inside-burst-2sps": INDEXED_BURSTS._replace(cut=GAP + 1200),
    "rls-hunting-2sps": INDEXED_BURSTS._replace(cut=GAP + 2400, phase="hunting"),
    "lre-inside-burst": _with(BURSTS, model="lre")._replace(cut=GAP + 1200),
}

# The stored database has a session for each of these, named after it and fed up to its cut.
SESSIONS = ("auto-complex-2sps", "auto-patterns-choosing", "auto-searching", "auto-inside-burst", "lre-newton")
# It also has one whose client had answers only up to request ACKNOWLEDGED, and so has two checkpoints.
RESUMED, CLIENT, ACKNOWLEDGED, APPLIED = "auto-real", "first-client", 3, 6


def resumed_requests():
    """All text frames of the session RESUMED. Only the first has labels."""
    case = CASES[RESUMED]
    samples, symbols = case.signal()
    requests = [
        {"type": "samples", "samples": samples[at : at + CHUNK].tolist()} for at in range(0, len(samples), CHUNK)
    ]
    requests[0]["training"] = symbols[: case.labels].tolist()
    requests.append({"type": "flush"})
    return [request | {"seq": done + 1, "ack": min(done, ACKNOWLEDGED)} for done, request in enumerate(requests)]


def stored(name):
    """A case's snapshot, or the DATABASE file."""
    with zipfile.ZipFile(ARCHIVE) as archive:
        return archive.read(name)


def records():
    """What the release did: `cases` by name, and `resumed`."""
    return json.loads(RECORDS.read_text())


def allowed(errors):
    """That many errors, plus counting noise. Errors come in pairs or so, which makes this about three deviations."""
    return errors + 4 * errors**0.5 + 4


def fresh_errors(case, snapshot):
    """Of a new stream that starts from what the snapshot had learned, on the whole signal with no training."""
    equalizer = unsmear.Equalizer.restore(snapshot, fresh=True)
    result = unsmear.Result.join([equalizer.process(case.signal().samples), equalizer.flush()])
    return case.errors(result, ambiguous=True)
