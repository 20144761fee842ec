"""What travels over a session's WebSocket, whichever way it is encoded. See docs/protocol.md."""

from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, TypeAdapter

from unsmear.config import Config
from unsmear.errors import InputError
from unsmear.result import Burst
from unsmear.stats import Stats

VERSION = 1
SUBPROTOCOL = "unsmear.v1"
KEY_SUBPROTOCOL = "unsmear.key."  # followed by the API key in base64url: a browser cannot set headers

MAX_FRAME_BYTES = 8 * 2**20
MAX_ANSWER_BYTES = 32 * 2**20
MAX_UNACKNOWLEDGED = 64  # requests; bounds the checkpoints that the store must keep for a resume
MAX_COUNTER = 2**53 - 1  # exact in every language's JSON

NO_SAMPLES: NDArray[np.float32] = np.empty(0, np.float32)


class FrameError(InputError):
    """A frame does not follow the protocol."""


class Close(IntEnum):
    """Why a server closes a socket. Below 4000, reconnecting helps."""

    RESTARTING = 1012
    UNAVAILABLE = 1013
    BAD_REQUEST = 4400
    NOT_FOUND = 4404
    SUPERSEDED = 4409
    CANNOT_RESUME = 4410
    FAILED = 4500


def worth_retrying(close_code: int) -> bool:
    """Whether the same frames could succeed on a new connection."""
    broke_the_rules = (1002, 1003, 1007, 1008, 1009)
    return close_code < 4000 and close_code not in broke_the_rules


class Request(NamedTuple):
    """One frame from a client. A `seq` of 0 means that the client does not number its requests."""

    type: Literal["samples", "flush", "check", "stats", "checkpoint"]
    samples: NDArray[Any] = NO_SAMPLES
    training: NDArray[Any] | None = None
    training_start: int | None = None
    outputs: tuple[str, ...] = ()
    seq: int = 0
    ack: int = 0


class Decisions(NamedTuple):
    """The answer to `samples` and `flush`."""

    seq: int
    durable: int  # the last request whose effect is in the store
    position: int  # the index that the next request's first label has by default
    start: int
    size: int
    bursts: list[Burst]
    outputs: dict[str, NDArray[Any]]


class Ready(BaseModel):
    """The server's first frame."""

    type: Literal["ready"] = "ready"
    protocol: int = VERSION
    session: str
    config: Config
    seq: int
    start: int
    position: int


class StatsAnswer(BaseModel):
    type: Literal["stats"] = "stats"
    stats: Stats


class CheckAnswer(BaseModel):
    type: Literal["check"] = "check"


class CheckpointAnswer(BaseModel):
    type: Literal["checkpoint"] = "checkpoint"
    durable: int


class Fault(BaseModel):
    """A refusal, as a frame or as the body of an HTTP error."""

    type: Literal["error"] = "error"
    code: str = Field(description="The kind of fault, for programs.")
    message: str = Field(description="The cause, for people.")


Notice = Ready | StatsAnswer | CheckAnswer | CheckpointAnswer | Fault
NOTICES: TypeAdapter[Notice] = TypeAdapter(Annotated[Notice, Field(discriminator="type")])
