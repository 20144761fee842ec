"""The envelope of every version: magic, version and header length; a JSON header; raw arrays; a SHA-256 of all that."""

import hashlib
import math
import struct
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, Field, ValidationError

from unsmear.errors import SnapshotError

MAGIC = b"UNSMEAR\0"
PREFIX = struct.Struct("<8sII")
DIGEST_SIZE = 32
MAX_HEADER = 4 << 20

Shape = Annotated[tuple[Annotated[int, Field(ge=0, le=2**31)], ...], Field(max_length=4)]
Entry = tuple[Literal["<f4", "<f8", "<u2"], Shape]
Header = TypeVar("Header", bound=BaseModel)


class Opened(NamedTuple):
    version: int
    header: bytes
    body: memoryview

    def parse(self, schema: type[Header]) -> Header:
        try:
            return schema.model_validate_json(self.header)
        except ValidationError as error:
            problem = error.errors()[0]
            raise damaged(f"{problem['loc']!r:.100}: {problem['msg']:.200}") from None

    def arrays(self, directory: Mapping[str, tuple[DTypeLike, tuple[int, ...]]]) -> dict[str, NDArray[Any]]:
        """Views of the body, which must hold just these, in this order."""
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for dtype, shape in directory.values()]
        require(sum(sizes) == len(self.body), "its length does not match its header")
        arrays, at = {}, 0
        for (name, (dtype, shape)), size in zip(directory.items(), sizes, strict=True):
            require(size or math.prod(filter(None, shape)) < 2**31, "an array's shape is out of range")
            arrays[name], at = np.ndarray(shape, dtype, self.body, at), at + size
        return arrays


def damaged(problem: object) -> SnapshotError:
    return SnapshotError(f"the snapshot is damaged: {problem}")


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise damaged(problem)


def seal(version: int, header: bytes, arrays: Iterable[NDArray[Any]]) -> bytes:
    body = b"".join([PREFIX.pack(MAGIC, version, len(header)), header, *[array.tobytes() for array in arrays]])
    return body + hashlib.sha256(body).digest()


def unseal(data: bytes, newest: int) -> Opened:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise SnapshotError(f"a snapshot is bytes, not {data!r:.60}; read a file with Path.read_bytes")
    data = bytes(data)
    if len(data) < PREFIX.size + DIGEST_SIZE or not data.startswith(MAGIC):
        raise SnapshotError(f"these {len(data)} bytes are not an unsmear snapshot")
    _, version, header_size = PREFIX.unpack_from(data)
    if not 1 <= version <= newest:
        raise SnapshotError(f"the snapshot has format version {version}, and this release reads 1 to {newest}")
    body, end = memoryview(data)[:-DIGEST_SIZE], PREFIX.size + header_size
    require(hashlib.sha256(body).digest() == data[-DIGEST_SIZE:], "its checksum does not match")
    require(header_size <= MAX_HEADER and end <= len(body), "its header is too long")
    return Opened(version, data[PREFIX.size : end], body[end:])
