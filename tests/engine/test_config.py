"""Settings: what is accepted, what is refused, and that the extremes run."""

import numpy as np
import pytest
from pydantic import ValidationError

from engine.harness import FEW_ERRORS, assert_well_formed, capture, zadoff_chu
from unsmear import Config, Equalizer, InputError


def test_defaults():
    config = Config(constellation="PAM4")
    assert (config.samples_per_symbol, config.model.kind, config.adapt, config.frame) == (1, "auto", "always", None)
    assert config.search_range >= 1000


@pytest.mark.parametrize("kind", ["lre", "softmax", "mse", "lms", "rls"])
def test_plain_kinds_use_no_extra_terms_unasked(kind):
    model = Config(constellation="qpsk", model=kind).model
    assert (model.feedback, model.volterra, model.conjugate) == (0, (0, 0), False)


def test_settings_survive_json():
    config = Config(
        constellation=np.array([1, 1j, -1, -1j]),
        bit_labels=np.array([3, 1, 0, 2]),
        model={"kind": "lms", "taps": 11, "feedback": 5, "step": 0.01},
        frame={"preamble": zadoff_chu(16), "pilots": {"symbols": [0, 3], "period": 20}, "length": 100},
    )
    assert Config.model_validate_json(config.model_dump_json()) == config
    assert Equalizer(config).constellation.points.tolist() == [1, 1j, -1, -1j]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sps": 2}, "sps"),
        ({"constellation": "pam5"}, "pam5"),
        ({"constellation": [1, 1]}, "twice"),
        ({"bit_labels": [0, 1]}, "bit_labels"),
        ({"samples_per_symbol": 0.5}, "0.5"),
        ({"samples_per_symbol": 4097}, "4097"),
        ({"samples_per_symbol": float("nan")}, "nan"),
        ({"adapt": "sometimes"}, "sometimes"),
        ({"model": "cma"}, "cma"),
        ({"model": {"kind": "rls", "step": 0.1}}, "step"),
        ({"model": {"kind": "lms", "taps": 5, "cursor": 5}}, "cursor 5"),
        ({"model": {"kind": "lms", "taps": 200, "cursor": 150}}, "cursor 150"),
        ({"constellation": [0, 1, 2], "model": "lre"}, "power of two.*3"),
        ({"frame": {"length": 100}}, "needs a preamble"),
        ({"frame": {"preamble": [0, 1, 2]}}, "3 symbols"),
        ({"frame": {"preamble": [4] * 16}}, "symbol 4"),
        ({"frame": {"preamble": [0, 1] * 16, "length": 20}}, "length 20"),
        ({"frame": {"pilots": {"symbols": [0, 1], "period": 2}}}, "no payload"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, words):
    with pytest.raises(ValidationError, match=words):
        Equalizer(**{"constellation": "pam4", **settings})


@pytest.mark.parametrize("model", ["auto", "softmax", "mse", "lms", "rls", "trellis"])
def test_three_points_decode_but_give_no_llrs(model):
    sent = capture("real", constellation=[-1, 0, 1])
    result = sent.run(model)
    assert sent.error_rate(result, 2000) <= FEW_ERRORS
    with pytest.raises(InputError, match="power of two"):
        result.llrs  # noqa: B018


@pytest.mark.parametrize("model", ["auto", "lre"])
def test_given_bit_labels_decide_the_llrs(model):
    sent, bit_labels = capture("real"), np.array([2, 3, 1, 0])
    signs = sent.run(model, bit_labels=bit_labels).llrs[2000:3900] > 0
    assert np.mean(signs @ [2, 1] != bit_labels[sent.symbols[2000:3900]]) <= FEW_ERRORS


@pytest.mark.parametrize("model", ["auto", "rls", "trellis"])
def test_256_points_decode(model):
    sent = capture("complex", constellation="qam256", snr_db=42, taps=(1, 0.2j))
    assert sent.error_rate(sent.run(model), 2000) <= FEW_ERRORS


@pytest.mark.parametrize("kind", ["lms", "rls", "trellis", "softmax"])
@pytest.mark.parametrize(
    "size",
    [
        {"taps": 1, "feedback": 0},
        {"taps": 256, "cursor": 0, "feedback": 0},
        {"taps": 3, "feedback": 64, "conjugate": True},
        {"taps": 1, "feedback": 0, "volterra": (15, 2)},
    ],
    ids=["one_tap", "all_behind", "long_feedback", "wide_products"],
)
def test_extreme_sizes_decode_a_clean_link(kind, size):
    sent = capture(count=3000, train=2500, constellation="qpsk", snr_db=25)
    result = sent.run({"kind": kind, **size})
    assert_well_formed(result)
    assert sent.error_rate(result, 2500) <= FEW_ERRORS
