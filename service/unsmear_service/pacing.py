"""When a checkpoint is worth its size.

A snapshot holds all queued labels, so it can be megabytes while the requests that change it are a few bytes.
"""

import time

ALLOWANCE = 256 * 1024  # bytes that a checkpoint may always take, and that each second adds
BYTES_PER_CPU_SECOND = 16 * 2**20  # what was dear to compute is worth storing


class Pacing:
    """Keeps the bytes written for a session in proportion to the bytes, the work and the time that went into it."""

    def __init__(self, snapshot_bytes: int) -> None:
        self.stored(snapshot_bytes)

    def stored(self, snapshot_bytes: int) -> None:
        self._owed: float = snapshot_bytes  # the next will be about as large, unless requests pay for more
        self._since = time.monotonic()

    def worked(self, frame_bytes: int = 0, cpu_seconds: float = 0) -> None:
        self._owed -= frame_bytes + cpu_seconds * BYTES_PER_CPU_SECOND

    @property
    def due(self) -> bool:
        return self._owed <= ALLOWANCE * (1 + time.monotonic() - self._since)
