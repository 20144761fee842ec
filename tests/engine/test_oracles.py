"""Each model against a slow, plain statement of its mathematics.

Most run a bare receiver with chosen weights, so that no search, gain control or lock gate stands in the way.
"""

from itertools import product

import bare_network
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax, logsumexp, softmax

from engine.harness import capture, noise_like
from unsmear import UNKNOWN, Config, Constellation, Result
from unsmear._frontend.alignment import Alignment
from unsmear._frontend.level import Level
from unsmear._frontend.planes import Planes
from unsmear._frontend.samples import Samples
from unsmear._kernels.detectors.network import HEADROOM
from unsmear._kernels.job import ALWAYS, SCORE, TRIAL, Job
from unsmear._kernels.sizes import MAX_FEEDBACK, PLANE
from unsmear._receiver.layout import lay_out
from unsmear._receiver.plan import Plan
from unsmear._receiver.receiver import NO_LIMIT, Receiver, with_padding
from unsmear._receiver.structure import Structure
from unsmear._receiver.tally import Tally
from unsmear._stream.segments import Segment, Segments
from unsmear.config import Network


def bare_receiver(constellation, model, structure=None, position=0, channels=1, **settings) -> Receiver:
    config = Config(constellation=constellation, model=model, channels=channels, **settings)
    plan = Plan(config, config.build_constellation().parts)
    is_network = isinstance(config.model, Network)
    receiver = bare_network.bare_receiver(plan, 0) if is_network else Receiver(plan, structure or plan.fixed)
    receiver.place(Alignment(position, (Level(0, 1),) * channels))
    return receiver


def run_bare(receiver: Receiver, samples: np.ndarray, labels: np.ndarray | None = None) -> Result:
    """Predict and learn from the labels or, without any, decide each sample and leave the model as it is."""
    plan, count = receiver.plan, len(samples if labels is None else labels)
    purpose = TRIAL if labels is None else SCORE
    labels = with_padding(np.array([UNKNOWN] * count if labels is None else labels, np.uint16))
    taught, segments, at = with_padding(np.full(MAX_FEEDBACK + count, UNKNOWN, np.uint16)), [], 0
    while at < count:  # a run ends where its outputs change form
        job = Job(*purpose, ALWAYS, at, count - at, count - at, 0, False, NO_LIMIT)
        done, _, outputs = receiver.run(
            job, Samples(samples.view(float).ravel(), 0, plan.parts, plan.channels), labels[at:], taught[at:], Tally()
        )
        segments, at = [*segments, Segment(done, outputs)], at + done
    return Result(0, count, plan.constellation, source=Segments(plan.constellation, segments, count))


def set_weights(receiver: Receiver, weights: list, noise: float) -> None:
    """In the order of the features: taps, the offsets (one for each part of a sample), then past symbols."""
    values = np.array(weights, np.complex64 if receiver.plan.parts == 2 else np.float32).view(np.float32)
    receiver.load({"weights": values, "noise.power": np.array(noise)}, receiver.axes)


def layers(receiver: Receiver) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the hidden layer, (inputs, units), and the output layer, (outputs, units); biases come last."""
    state = receiver.export()
    return state.get("network.hidden", np.zeros((0, 0))).astype(float), state["network.output"].astype(float)


def one_network_step(constellation: str, model: dict, label: int):
    """The inputs of one symbol, the layers before and after learning it, and the result given for it."""
    random = np.random.default_rng(label)
    receiver = bare_receiver(constellation, {"taps": 3, "cursor": 0, **model}, position=2)
    first, second = layers(receiver)
    drawn = {
        "network.hidden": random.normal(0, 0.5, first.shape),
        "network.output": random.normal(0, 0.3, second.shape),
    }
    receiver.load({name: layer for name, layer in drawn.items() if layer.size}, receiver.axes)
    values, before = random.normal(0, 0.7, 3 * receiver.plan.parts), layers(receiver)
    result = run_bare(receiver, values, [label])
    still_carrier = [1, 0] if receiver.plan.parts == 2 else []
    return np.array([*values, *still_carrier, 1]), before, layers(receiver), result


def cost(head: str, constellation: Constellation, label: int, logits: np.ndarray) -> float:
    if head == "lre":
        return np.logaddexp(0, -2 * logits * (2.0 * constellation.bits[label] - 1)).sum()
    if head == "softmax":
        return -log_softmax([*logits, 0])[label]
    outputs = HEADROOM * np.tanh(logits / HEADROOM) if head == "saturating" else logits
    return np.sum((outputs - constellation.unit[[label]].view(float)[: len(logits)]) ** 2) / 2


@pytest.mark.parametrize("head", ["lre", "softmax", "mse", "saturating"])
@pytest.mark.parametrize("hidden", [0, 8, 16, 21])
@pytest.mark.parametrize(("name", "label"), [("pam2", 0), ("pam4", 3), ("pam8", 2), ("qam16", 6), ("qam64", 63)])
def test_a_step_descends_the_finite_difference_gradient(head, hidden, name, label):
    kind = {"kind": "mse", "saturating": True} if head == "saturating" else {"kind": head}
    inputs, before, after, _ = one_network_step(name, {**kind, "hidden": hidden, "step": 0.1}, label)
    constellation = Constellation(name)

    def nudged_cost(layer: np.ndarray, at: tuple, nudge: float) -> float:
        layer[at] += nudge
        units = np.append(np.tanh(inputs @ before[0]), 1) if hidden else inputs
        logits = before[1] @ units
        layer[at] -= nudge
        return cost(head, constellation, label, logits)

    for old, new in zip(before, after, strict=True):
        direction = np.random.default_rng(0).permutation(old.size)[:24]
        places = [np.unravel_index(at, old.shape) for at in direction]
        gradient = [(nudged_cost(old, at, 1e-6) - nudged_cost(old, at, -1e-6)) / 2e-6 for at in places]
        np.testing.assert_allclose([(old[at] - new[at]) / 0.1 for at in places], gradient, atol=5e-4)


@pytest.mark.parametrize("label", range(4))
def test_one_lre_step_follows_the_papers_equations(label):
    mu1, mu2 = 0.03, 0.07
    y, (w, v), (new_w, new_v), result = one_network_step(
        "pam4", {"kind": "lre", "step": mu1, "hidden_step": mu2}, label
    )
    s = np.append(np.tanh(y @ w), 1)
    sign_and_amplitude = np.array([1 if label >= 2 else -1, 1 if label in (1, 2) else -1])
    e = sign_and_amplitude - np.tanh(v @ s)
    np.testing.assert_allclose(new_v, v + mu1 * np.outer(e, s), atol=1e-5)
    np.testing.assert_allclose(new_w, w + mu2 * np.outer(y, (1 - s**2) * (e @ v))[:, :-1], atol=1e-5)
    np.testing.assert_allclose(result.llrs[0], 2 * v @ s, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "lre"},
        {"kind": "softmax"},
        {"kind": "softmax", "hidden": 0},
        {"kind": "lre", "optimizer": "newton"},
        {"kind": "softmax", "hidden": 0, "optimizer": "newton"},
    ],
    ids=lambda model: "-".join(map(str, model.values())),
)
def test_relative_entropy_to_the_true_posterior_falls_as_likelihood_rises(model):
    count, variance, points = 32_000, 0.1, Constellation("pam4").points
    sent = capture(count=count, constellation="pam4", snr_db=10)
    true = softmax(-((sent.samples[:, None] - points) ** 2) / (2 * variance), axis=1)
    learned = run_bare(bare_receiver("pam4", {**model, "taps": 1}), sent.samples, sent.symbols).posteriors
    log_ratios = np.log(true) - np.log(learned)
    stages = [slice(0, 50), slice(50, 2000), slice(2000, count)]
    entropy = np.array([(true * log_ratios)[stage].sum(axis=1).mean() for stage in stages])
    likelihood = np.array([np.log(learned[np.arange(count), sent.symbols][stage]).mean() for stage in stages])
    assert (np.diff(entropy) < 0).all()
    assert (np.diff(likelihood) > 0).all()
    assert entropy[-1] < 0.05
    assert log_ratios[np.arange(count), sent.symbols][stages[-1]].mean() == pytest.approx(entropy[-1], abs=0.004)


SHORT_BLOCKS = pytest.mark.parametrize(
    ("name", "response", "count"),
    [
        ("pam2", (0.6, 0.7, -0.3, 0.2, 0.1), 14),
        ("pam4", (0.8, 0.5, -0.3), 8),
        ("qpsk", (0.8, 0.4 + 0.3j, -0.3j), 8),
        ([-1.224744871, 0, 1.224744871], (0.8, 0.6), 9),
    ],
    ids=["pam2", "pam4", "qpsk", "pam3"],
)


def short_block(name, response, count):
    """Noisy samples, then every sequence that could have been sent: as symbols, as values, and through the channel."""
    points, random = Constellation(name).points, np.random.default_rng(count)
    sequences = np.array(list(product(range(len(points)), repeat=count)))
    channel = sum(gain * np.eye(count, k=lag) for lag, gain in enumerate(response))
    values = points[sequences]
    noise = random.normal(0, 0.3, count * points.itemsize // 8).view(points.dtype)
    return random.choice(values) @ channel + noise, sequences, values, values @ channel


def marginals(sequences: np.ndarray, log_chances: np.ndarray) -> np.ndarray:
    chances = np.exp(log_chances - logsumexp(log_chances))
    return np.array([np.bincount(column, chances) for column in sequences.T])


@SHORT_BLOCKS
def test_a_trellis_that_knows_the_channel_gives_the_true_posteriors(name, response, count):
    samples, sequences, _, received = short_block(name, response, count)
    width, variance = samples.itemsize // 8, 0.2
    receiver = bare_receiver(name, "auto", Structure("trellis", 0, 0, len(response) - 1, generative=True))
    set_weights(receiver, [*[0] * width, *response], variance)
    expected = marginals(sequences, -np.sum(np.abs(samples - received) ** 2, axis=1) * width / (2 * variance))
    assert expected.max(axis=1).min() < 0.99
    np.testing.assert_allclose(run_bare(receiver, samples).posteriors, expected, atol=1e-4)


@pytest.mark.parametrize("skewed", [False, True], ids=["uniform", "skewed"])
@pytest.mark.parametrize(
    ("name", "response", "count", "states"),
    [
        ("pam2", (0.6, 0.7, -0.3, 0.2, 0.3, -0.4, 0.3), 14, 64),
        ("pam4", (0.8, 0.5, -0.3, 0.4), 8, 64),
        ("qpsk", (0.8, 0.4 + 0.3j, -0.3j, 0.4), 8, 64),
        ("qpsk", (0.8, 0.4 + 0.3j, -0.3j), 8, 16),
    ],
)
def test_a_trellis_of_any_size_weighs_each_sequence_by_its_prior(name, response, count, states, skewed):
    samples, sequences, _, received = short_block(name, response, count)
    parts, variance, size = samples.itemsize // 8, 0.2, sequences.max() + 1
    prior = np.random.default_rng(0).dirichlet(np.full(size, 4)) if skewed else np.full(size, 1 / size)
    receiver = bare_receiver(
        name, "auto", Structure("trellis", 0, 0, len(response) - 1, generative=True, states=states), prior=prior
    )
    set_weights(receiver, [*[0] * parts, *response], variance)
    fits = -np.sum(np.abs(samples - received) ** 2, axis=1) * parts / (2 * variance)
    expected = marginals(sequences, fits + np.log(prior)[sequences].sum(axis=1))
    np.testing.assert_allclose(run_bare(receiver, samples).posteriors, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["pam4", "psk8", "qam64"])
def test_a_slicer_follows_bayes_rule(name):
    points, random, noise = Constellation(name).points, np.random.default_rng(0), 0.1
    parts, prior = points.itemsize // 8, random.dirichlet(np.ones(len(points)))
    samples = random.choice(points, 200, p=prior) + random.normal(0, 0.25 / parts, 200 * parts).view(points.dtype)
    receiver = bare_receiver(name, {"kind": "rls", "taps": 1}, prior=prior)
    set_weights(receiver, [1 - noise, *[0] * parts], noise)
    expected = softmax(np.log(prior) - np.abs(samples[:, None] - points) ** 2 * parts / 2 * (1 - noise) / noise, axis=1)
    result = run_bare(receiver, samples)
    np.testing.assert_allclose(result.posteriors, expected, atol=1e-4)
    np.testing.assert_array_equal(result.symbols, expected.argmax(axis=1))


@SHORT_BLOCKS
def test_a_trellis_behind_a_filter_multiplies_the_feedback_equalizers_posteriors(name, response, count):
    samples, sequences, values, received = short_block(name, response, count)
    width, tap, variance = samples.itemsize // 8, 0.9, 0.25
    receiver = bare_receiver(name, {"kind": "trellis", "taps": 1, "feedback": len(response) - 1})
    set_weights(receiver, [tap, *[0] * width, *(-tap * gain for gain in response[1:])], variance)
    estimates = tap * (samples - (received - response[0] * values))
    costs = np.abs(values - estimates) ** 2 / variance - np.abs(values) ** 2  # less the Gaussian prior
    expected = marginals(sequences, -costs.sum(axis=1) * width / 2)
    np.testing.assert_allclose(run_bare(receiver, samples).posteriors, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["pam2", "pam8", "psk8", "qam16"])
@pytest.mark.parametrize("feedback", [1, 5, 40])
def test_the_vector_feedback_slicer_equals_a_plain_loop(name, feedback):
    points, random, count, noise = Constellation(name).points, np.random.default_rng(feedback), 333, 0.05
    width = points.itemsize // 8
    samples = random.normal(0, 0.7, count * width).view(points.dtype)  # so that every decision sways the next
    echoes = random.normal(0, 0.6 / feedback**0.5, feedback * width).view(points.dtype)
    receiver = bare_receiver(name, {"kind": "rls", "taps": 1, "feedback": feedback})
    set_weights(receiver, [0.8, *[0] * width, *echoes], noise)

    past, soft = np.zeros(feedback, points.dtype), np.empty_like(samples)
    for k, sample in enumerate(samples):
        soft[k] = (0.8 * sample + echoes @ past) / (1 - noise)
        past = np.append(points[np.abs(soft[k] - points).argmin()], past[:-1])
    result = run_bare(receiver, samples)
    np.testing.assert_array_equal(result.symbols, np.abs(soft[:, None] - points).argmin(axis=1))
    np.testing.assert_allclose(result.equalized, soft, atol=1e-4)


def test_lms_follows_the_textbook_update():
    sent, step = capture("real", 300), 0.01
    receiver = bare_receiver("pam4", {"kind": "lms", "taps": 5, "cursor": 2, "step": step, "update_every": 1})
    run_bare(receiver, sent.samples, sent.symbols[:200])
    weights = np.zeros(6)
    for window, point in zip(sliding_window_view(np.pad(sent.samples, 2), 5), sent.symbols[:200], strict=False):
        features = np.append(window, 1)
        weights += step * (Constellation("pam4").points[point] - weights @ features) * features
    np.testing.assert_allclose(receiver.taps, weights[4::-1], atol=0.01)


@pytest.mark.parametrize("link", ["real", "complex"])
@pytest.mark.parametrize("feedback", [0, 3])
@pytest.mark.parametrize("count", [512, 8192])
def test_rls_without_forgetting_reaches_the_batch_least_squares_solution(link, feedback, count):
    sent = capture(link, count + 8, snr_db=15)
    name = sent.settings["constellation"]
    receiver = bare_receiver(name, {"kind": "rls", "taps": 9, "cursor": 4, "feedback": feedback, "forgetting": 1})
    run_bare(receiver, sent.samples, sent.symbols[:count])

    targets = Constellation(name).points[sent.symbols[:count]]
    past = sliding_window_view(np.pad(targets, (feedback, 0)), feedback + 1)[:, -2::-1][:, :feedback]
    features = np.hstack([sliding_window_view(np.pad(sent.samples, 4), 9)[:count, ::-1], past])
    best, (least_error,) = np.linalg.lstsq(features, targets)[:2]
    # The carrier loop comes first, and its jitter is no error of the weights: take out the common phase.
    taps = receiver.taps * np.exp(1j * np.angle(np.vdot(receiver.taps, best[:9])))
    assert (
        abs(np.angle(np.vdot(receiver.taps, taps)) + 2 * np.pi * ((receiver.alignment().phase + 0.5) % 1 - 0.5)) < 0.02
    )
    excess = np.sum(np.abs(features @ (np.append(taps, receiver.feedback_taps) - best)) ** 2)
    # The true filter would exceed the least error by this much, so RLS must be nearer to the batch than truth is.
    assert excess < 0.5 * least_error * features.shape[1] / count


@pytest.mark.parametrize(("name", "period"), [("pam4", 1), ("qpsk", 1), ("qpsk", 2)])
def test_a_regression_over_several_channels_nulls_what_they_share(name, period):
    sent = capture(constellation=name, samples_per_symbol=period, snr_db=25)
    jammer = noise_like(sent.samples)
    samples = np.column_stack([0.5 * sent.samples + jammer, 0.1 * sent.samples - jammer, noise_like(jammer, 1)])
    receiver = bare_receiver(name, {"kind": "rls", "taps": 3}, channels=3, samples_per_symbol=period)
    result = run_bare(receiver, samples, sent.symbols[:3900])
    np.testing.assert_array_equal(result.symbols[500:], sent.symbols[500:3900])


@pytest.mark.parametrize("planes", [Planes(1, 1, 1, 1), Planes(2, 2, 2, 2), Planes(16, 4, 1, 2), Planes(3, 1, 2, 1)])
def test_each_named_signal_has_a_place_of_its_own(planes):
    layout = lay_out(Structure("trellis", 3, 2, 4, squares=2, band=1), planes, planes.parts == 2, planes.streams - 1)
    signals = planes.channels * (6 + 3) + planes.parts + planes.streams * 4
    assert len(set(layout.names)) == len(set(layout.features["place"][:-1, 0])) == signals * planes.parts
    assert layout.features["place"][-1, 0] == planes.symbol(planes.streams - 1)
    gaps = set(layout.features["gap"] // PLANE) - {1}
    assert len(gaps) == planes.channels * planes.rate
    assert gaps.isdisjoint(layout.features["place"].ravel() // PLANE)
