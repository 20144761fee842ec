"""The names under which a receiver's state is stored, and the ranges that it must keep."""

import math

import numpy as np

from unsmear._frontend.level import MAX_POWER
from unsmear._kernels.bank import MOST_RAMP
from unsmear._kernels.channels import MAX_SKEW_CARRIER
from unsmear._kernels.detectors.kinds import Detector
from unsmear._kernels.loops import MAX_CARRIER, MAX_CLOCK_ERROR
from unsmear._kernels.named import Field, newton_fields, record_fields
from unsmear._kernels.records import ReceiverData

FEATURES = ("features",)


def fields_of(rx: ReceiverData, detector: Detector) -> dict[str, Field]:
    size, planes, count = detector.layout.size, detector.layout.planes, len(detector.constellation)
    sync = rx.state["sync"]
    return {
        **record_fields("", rx.state.base.reshape(())),
        "sync.offset": Field(sync["offset"][: planes.channels, : planes.parts]),
        "sync.gain": Field(sync["gain"][: planes.channels, : planes.parts]),
        "sync.power": Field(sync["power"][: planes.channels]),
        **record_fields("sync.skews", sync["skews"][: planes.channels]),
        "weights": Field(rx.weights[:size], FEATURES),
        "velocity": Field(rx.velocity[:size], FEATURES),
        "trend": Field(rx.trend[:size], FEATURES, ordered=True),
        **newton_fields("newton", rx.newton, *FEATURES),
        "levels": Field(rx.levels[:, :count]),
        "log_prior": Field(rx.log_prior[:count]),
        "prior.counts": Field(rx.counts[:, :count]),
        "traffic.repeats": Field(rx.repeats),
        **detector.fields(),
    }


def check_ranges(fields: dict[str, Field]) -> None:
    """Raises ValueError for a value that could lead the stream astray, or spoil its statistics."""
    tiny, huge = math.ulp(0), np.finfo(float).max
    ranges = {
        "sync.position": (-(2**53), 2**53),
        "sync.timing.rate": (-MAX_CLOCK_ERROR, MAX_CLOCK_ERROR),
        "sync.carrier.rate": (-MAX_CARRIER, MAX_CARRIER),
        "sync.carrier.ramp": (-MOST_RAMP, MOST_RAMP),
        "sync.fine.value": (-1e3, 1e3),
        "marks.position": (-(2**53), 2**53),
        "marks.clock": (-MAX_CLOCK_ERROR, MAX_CLOCK_ERROR),
        "marks.carrier": (-MAX_CARRIER, MAX_CARRIER),
        "marks.ramp": (-MOST_RAMP, MOST_RAMP),
        "sync.carrier.value": (-2, 2),
        "sync.tone.rate": (-2, 2),
        "sync.skews.lag": (-(2**16), 0),
        "sync.skews.carrier.rate": (-MAX_SKEW_CARRIER, MAX_SKEW_CARRIER),
        "sync.skews.carrier.value": (-2, 2),
        "sync.lead": (0, len(fields["sync.power"].view) - 1),
        "sync.offset": (-huge, huge),
        "sync.gain": (-huge, huge),
        "sync.power": (tiny, MAX_POWER),
        "noise.power": (tiny, 4),
        "calibration.proven_noise": (tiny, 4),
        "tail.share": (0, 1),
        "source.mean": (-1e3, 1e3),
        "traffic.streak": (0, 2**53),
        **dict.fromkeys(
            ("recent.symbols", "recent.errors", "recent.entropy", "recent.prior_gain", "tail.power", "source.power"),
            (0, huge),
        ),
    }
    for name, (low, high) in ranges.items():
        if not all(low <= value <= high for value in fields[name].view.ravel().tolist()):
            raise ValueError(f"{name} is out of range")
    if not fields["sync.gain"].view.all():
        raise ValueError("sync.gain is zero")
