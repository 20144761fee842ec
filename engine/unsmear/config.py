"""An equalizer's settings: the keyword arguments, the REST body and the command's options."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, field_validator, model_validator

from unsmear.constellation import MAX_POINTS, Constellation

MAX_FRAME_VALUES = 16384
MAX_FRAME_PEAK = 16
MAX_TAPS, MAX_SQUARES, MAX_CUBES = 256, 15, 7
PRIOR_ROUNDING = 0.02  # allows for probabilities typed with two digits
MAX_TERMS = 400  # keeps a model within about 5 MB
MAX_CHANNELS, MAX_STREAMS = 16, 4
MAX_SKEW = 256  # symbols by which a channel may lead or trail the best
MAX_HESSIAN = 2**20  # entries
MAX_PERIOD, MAX_LATENCY = 4096, 8192  # samples a symbol, and symbols
MAX_LOOK_AHEAD = 80  # symbols; with a block and the resampler it must fit the 128-symbol latency


def _listed(values: Any) -> Any:
    """Arrays become lists, and complex numbers [re, im] pairs, as in JSON."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if not isinstance(values, list | tuple | range):
        return values
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return [(value.real, value.imag) if isinstance(value, complex) else value for value in plain]


def working_rate(samples_per_symbol: float) -> int:
    """Samples a symbol that a model sees.

    >>> working_rate(1), working_rate(6.67)
    (1, 2)
    """
    return 1 if samples_per_symbol == 1 else 2


def as_complex(values: tuple[float | tuple[float, float], ...]) -> NDArray[np.complex128]:
    """(n,) values from n numbers or [re, im] pairs.

    >>> as_complex((1, (0, 2))).tolist()
    [(1+0j), 2j]
    """
    return np.array([complex(*value) if isinstance(value, tuple) else value for value in values], complex)


Points = Annotated[tuple[float | tuple[float, float], ...], Field(min_length=2, max_length=MAX_POINTS)]
KnownSymbols = Annotated[
    tuple[StrictInt | float | tuple[float, float], ...],
    Field(min_length=1, max_length=MAX_FRAME_VALUES),
    BeforeValidator(_listed),
]


def are_indices(known: KnownSymbols) -> bool:
    """Whether a frame's symbols are indices into the points, rather than values.

    >>> are_indices((0, 1, 1)), are_indices((-1, 1, 1)), are_indices((0.0, 1.0))
    (True, False, False)
    """
    return all(isinstance(value, int) and value >= 0 for value in known)


class Strict(BaseModel):
    """Settings that cannot change, and that refuse unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Auto(Strict):
    """Chooses its own structure and size, and tunes itself.

    >>> Config(constellation="pam4").model
    Auto(kind='auto')
    """

    kind: Literal["auto"] = "auto"


class Filtered(Strict):
    """What a model of fixed structure reads."""

    taps: int | None = Field(
        None,
        ge=1,
        le=MAX_TAPS,
        description="Samples read for a symbol, at the working rate. Default: 11 symbols' worth.",
    )
    cursor: int | None = Field(None, ge=0, le=255, description="How many of the taps look ahead. Default: half.")
    feedback: int = Field(0, ge=0, le=64, description="Past symbols read.")
    volterra: tuple[Annotated[int, Field(ge=0, le=MAX_SQUARES)], Annotated[int, Field(ge=0, le=MAX_CUBES)]] = Field(
        (0, 0), description="How many symbol-spaced samples form second- and third-order products."
    )
    conjugate: bool = Field(False, description="Also read the samples' conjugates, for I/Q imbalance and skew.")


class Lms(Filtered):
    """A linear filter that learns by gradient descent.

    >>> Config(constellation="pam4", model={"kind": "lms", "taps": 21}).model == Lms(taps=21)
    True
    """

    kind: Literal["lms"] = "lms"
    step: float | None = Field(None, gt=0, le=1, description="For samples of unit power. Default: from the size.")
    update_every: int | None = Field(
        None, ge=1, le=64, description="Symbols between updates. Default: as many as the step allows."
    )


class Rls(Filtered):
    """A linear filter that learns by recursive least squares.

    >>> Config(constellation="pam4", model="rls").model == Rls()
    True
    """

    kind: Literal["rls"] = "rls"
    forgetting: float | None = Field(None, ge=0.9, le=1, description="Per symbol. Default: sets itself.")


class Network(Filtered):
    """A network with one hidden layer, or none."""

    hidden: int | None = Field(
        None,
        ge=0,
        le=256,
        description="Hidden tanh units; 0 for plain regression. Default: 8, or more for many points.",
    )
    optimizer: Literal["gradient", "newton"] = Field("gradient", description="Newton covers the output layer.")
    step: float | None = Field(None, gt=0, le=1, description="The output layer's step. Default: from the size.")
    hidden_step: float | None = Field(
        None, gt=0, le=4, description="The hidden layer's step. Default: `step`, if given."
    )
    update_every: int = Field(1, ge=1, le=64, description="Symbols between gradient updates.")


class Lre(Network):
    """Least relative entropy: one output for each bit.

    >>> Lre(hidden=0, optimizer="newton").kind
    'lre'
    """

    kind: Literal["lre"] = "lre"


class Softmax(Network):
    """One output for each symbol.

    >>> Softmax(hidden=16, feedback=2).optimizer
    'gradient'
    """

    kind: Literal["softmax"] = "softmax"


class Mse(Network):
    """One output for the symbol's value, trained on squared error.

    >>> Mse(taps=5).saturating
    False
    """

    kind: Literal["mse"] = "mse"
    saturating: bool = Field(False, description="Pass the output through tanh.")


class Trellis(Filtered):
    """A learned front filter and a forward-backward detector.

    >>> Trellis(patterns=True).feedback
    12
    """

    kind: Literal["trellis"] = "trellis"
    feedback: int = Field(12, ge=0, le=64, description="Past symbols that each survivor feeds back.")
    patterns: bool = Field(False, description="Learn a mean and a variance for each symbol pattern.")


Model = Annotated[Auto | Lms | Rls | Lre | Softmax | Mse | Trellis, Field(discriminator="kind")]
KINDS = ("auto", "lre", "softmax", "mse", "lms", "rls", "trellis")
Adapt = Literal["always", "training", "never"]


class Pilots(Strict):
    """A group of known symbols that recurs through a burst.

    >>> Pilots(symbols=[1j, -1j], period=50).symbols
    ((0.0, 1.0), (-0.0, -1.0))
    """

    symbols: KnownSymbols = Field(description="One group: whole numbers are indices, anything else point values.")
    period: int = Field(ge=2, le=2**24, description="Symbols from the start of one group to the start of the next.")
    offset: int | None = Field(
        None, ge=0, le=2**24, description="The first group's position in the burst. Default: just after the preamble."
    )

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if len(self.symbols) >= self.period:
            raise ValueError(f"{len(self.symbols)} pilots leave no payload in a period of {self.period}")
        return self


class Frame(Strict):
    """The known parts of every burst.

    >>> Frame(preamble=[0, 3] * 8, pilots={"symbols": [3], "period": 20}, length=500).pilots.period
    20
    """

    preamble: KnownSymbols | None = Field(
        None, description="A burst's first symbols, 16 or more: whole numbers are indices, anything else point values."
    )
    pilots: Pilots | None = None
    length: int | None = Field(None, ge=1, le=2**40, description="Symbols in a burst, preamble and pilots included.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.preamble is None:
            if self.length is not None:
                raise ValueError("a burst length needs a preamble, to find where each burst starts")
        elif len(self.preamble) < 16:
            raise ValueError(f"a preamble of {len(self.preamble)} symbols cannot be told from noise: use 16 or more")
        elif self.length is not None and self.length < len(self.preamble):
            raise ValueError(f"length {self.length} must include the preamble's {len(self.preamble)} symbols")
        return self

    def place_pilots(self, positions: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Which of (n,) positions in a burst hold a pilot, and which of the group each holds. Both are (pilots,).

        >>> frame = Frame(pilots={"symbols": [3, 0], "period": 5, "offset": 1})
        >>> [part.tolist() for part in frame.place_pilots(np.arange(8))]
        [[1, 2, 6, 7], [0, 1, 0, 1]]
        """
        if (pilots := self.pilots) is None:
            return np.empty(0, np.intp), np.empty(0, np.int64)
        offset = len(self.preamble or ()) if pilots.offset is None else pilots.offset
        in_period = positions - offset
        in_period %= pilots.period
        (here,) = ((in_period < len(pilots.symbols)) & (positions >= offset)).nonzero()
        return here, in_period[here]


class Config(Strict):
    """Everything that defines an equalizer. Only `constellation` is required.

    >>> config = Config(constellation="QAM16", samples_per_symbol=2.5, model="rls")
    >>> config.constellation, config.working_rate, config.span(config.model)
    ('qam16', 2, (21, 10))
    """

    constellation: str | Points = Field(description="A name such as pam4 or qam16, or 2 to 256 points at any scale.")
    bit_labels: Annotated[tuple[int, ...] | None, BeforeValidator(_listed)] = Field(
        None, max_length=MAX_POINTS, description="Each symbol's bits as a number. Default: Gray."
    )
    samples_per_symbol: float = Field(1, ge=1, le=MAX_PERIOD, description="May be fractional.")
    channels: int = Field(1, ge=1, le=MAX_CHANNELS, description="With several, samples are (n, channels).")
    streams: int = Field(1, ge=1, le=MAX_STREAMS, description="With several, training is (k, streams).")
    carrier: Annotated[float, Field(ge=-0.5, le=0.5)] | Literal["auto"] = Field(
        0.0, description="The signal's nominal centre in cycles a sample, or auto. With one, real samples are passband."
    )
    dispersion: Annotated[float, Field(ge=-4096, le=4096)] | Literal["auto"] = Field(
        0.0, description="Symbols by which group delay changes across one symbol rate, or auto."
    )
    latency: int = Field(128, ge=1, le=MAX_LATENCY, description="The most symbols that a locked result may wait.")
    model: Model = Field(Auto(), description="A kind's name, or an object with `kind` and its options.")
    adapt: Adapt = Field("always", description="Learn from training and decisions, from training only, or never.")
    frame: Frame | None = Field(None, description="A preamble, pilots and burst length, declared once.")
    search_range: int = Field(
        1024, ge=0, le=16384, description="How many symbols early or late the samples may be against the training."
    )
    prior: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...] | None, BeforeValidator(_listed)] = Field(
        None, max_length=MAX_POINTS, description="Each point's probability. Default: learned from the traffic."
    )

    @model_validator(mode="before")
    @classmethod
    def _unpack_constellation(cls, settings: Any) -> Any:
        if not isinstance(settings, dict) or not isinstance(given := settings.get("constellation"), Constellation):
            return settings
        labels = settings.get("bit_labels")
        return {**settings, "constellation": given.points, "bit_labels": given.own_labels if labels is None else labels}

    @field_validator("constellation", mode="before")
    @classmethod
    def _plain_points(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else _listed(value)

    @field_validator("carrier", mode="before")
    @classmethod
    def _not_in_hertz(cls, value: Any) -> Any:
        if isinstance(value, int | float) and abs(value) > 0.5:
            raise ValueError(f"{value!s:.20} is beyond ±0.5 cycles a sample: divide hertz by the sample rate")
        return value

    @field_validator("model", mode="before", json_schema_input_type=Literal[KINDS] | Model)
    @classmethod
    def _named_model(cls, value: Any) -> Any:
        value = {"kind": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        if not isinstance(value.get("kind"), str):
            raise ValueError(f"a model needs a kind: one of {', '.join(KINDS)}")
        return {**value, "kind": value["kind"].lower()}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        constellation = self.build_constellation()
        if self.prior is not None and len(self.prior) != len(constellation):
            raise ValueError(
                f"prior needs one probability for each of {len(constellation)} points, not {len(self.prior)}"
            )
        if self.prior is not None and abs(sum(self.prior) - 1) > PRIOR_ROUNDING:
            raise ValueError(f"prior must sum to 1, not {sum(self.prior):.6g}")
        if self.samples_per_symbol == 1 and (self.dispersion or self.carrier == "auto"):
            raise ValueError('dispersion, and a carrier of "auto", need more than one sample a symbol')
        if self.streams > self.channels:
            raise ValueError(f"{self.streams} streams need as many channels to part them, not {self.channels}")
        if self.streams > 1 and self.frame:
            raise ValueError("a frame is the same for every stream, so it cannot tell them apart: give training")
        if isinstance(self.model, Lre) and not constellation.has_bits:
            raise ValueError(f"lre predicts bits, so it needs a power of two of points, not {len(constellation)}")
        if isinstance(self.model, Filtered):
            self._check_size(self.model, constellation)
            taps, cursor = self.span(self.model)
            if cursor >= taps:
                raise ValueError(f"cursor {cursor} must be less than taps, {taps}")
            if cursor > MAX_LOOK_AHEAD * self.working_rate:
                raise ValueError(f"cursor {cursor} looks more than {MAX_LOOK_AHEAD} symbols ahead")
        if self.frame:
            for known in (self.frame.preamble, self.frame.pilots and self.frame.pilots.symbols):
                if known and are_indices(known) and np.max(known) >= len(constellation):
                    raise ValueError(
                        f"frame symbol {np.max(known)} is not an index below {len(constellation)}; "
                        "write point values as [re, im] pairs"
                    )
                if known and not are_indices(known):
                    with np.errstate(over="ignore", invalid="ignore"):
                        peak = np.abs(constellation.to_unit(as_complex(known))).max()
                    if not peak <= MAX_FRAME_PEAK:
                        raise ValueError(f"frame values reach {peak:.3g} times the points' RMS: give both at one scale")
        return self

    def _check_size(self, model: Filtered, constellation: Constellation) -> None:
        """Newton's method keeps a matrix over the weights, and a network's head one for each output."""
        squares, cubes = model.volterra
        terms = (self.channels * self.span(model)[0] + model.feedback) * (1 + model.conjugate)
        terms += self.channels * (squares**2 // 2 + cubes**3 // 2)
        if terms > MAX_TERMS:
            raise ValueError(f"this model has about {terms} terms, and the limit is {MAX_TERMS}")
        if isinstance(model, Network) and model.optimizer == "newton":
            units = 2 * terms if model.hidden == 0 else model.hidden or 64
            outputs = len(constellation) if isinstance(model, Softmax) else len(constellation).bit_length()
            if outputs * units**2 > MAX_HESSIAN:
                raise ValueError(
                    f"Newton's method on {outputs} outputs of {units} units is too large: use fewer, or gradient"
                )

    @property
    def working_rate(self) -> int:
        """Samples a symbol that the model sees."""
        return working_rate(self.samples_per_symbol)

    @property
    def widest_skew(self) -> int:
        """Symbols by which the channels' delays may differ. Pilots alone look the same a period away."""
        frame, widest = self.frame, min(MAX_SKEW, self.search_range // 2) * (self.channels > 1)
        return min(widest, (frame.pilots.period - 1) // 2) if frame and frame.pilots and not frame.preamble else widest

    def span(self, model: Filtered) -> tuple[int, int]:
        """A fixed model's taps and cursor, with the defaults filled in."""
        taps = model.taps or 10 * self.working_rate + 1
        return taps, min(taps // 2, MAX_LOOK_AHEAD * self.working_rate) if model.cursor is None else model.cursor

    def build_constellation(self) -> Constellation:
        """The points with their bit labels. Equal settings share one object.

        >>> Config(constellation=[-3, -1, 1, 3]).build_constellation().points.tolist()
        [-3.0, -1.0, 1.0, 3.0]
        """
        return _constellation(self.constellation, self.bit_labels)


@lru_cache(maxsize=64)
def _constellation(points: str | Points, bit_labels: tuple[int, ...] | None) -> Constellation:
    return Constellation(points if isinstance(points, str) else as_complex(points), bit_labels)
