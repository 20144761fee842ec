"""What Ctrl-C and SIGTERM do to a command."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def _handling(numbers: Sequence[signal.Signals], handler: Callable[[int, Any], None]) -> Iterator[None]:
    in_charge = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if in_charge}
    try:
        yield
    finally:
        for number, original in earlier.items():
            signal.signal(number, original)


@contextmanager
def tidy_termination() -> Iterator[None]:
    """Makes SIGTERM unwind the stack, as Ctrl-C does, so that unfinished files are removed."""
    with _handling([signal.SIGTERM], signal.default_int_handler):
        yield


@contextmanager
def until_stopped(read: Callable[[int], bytes]) -> Iterator[Callable[[int], bytes]]:
    """A live pipe has no end but Ctrl-C, so the first one ends the input and keeps the results."""
    stopped = waiting = False

    def stop(*_: Any) -> None:
        nonlocal stopped
        again, stopped = stopped, True
        if waiting or again:
            raise KeyboardInterrupt

    def read_unless_stopped(size: int) -> bytes:
        nonlocal waiting
        try:
            waiting = True
            data = b"" if stopped else read(size)
            waiting = False
        except KeyboardInterrupt:
            data, waiting = b"", False
        return data

    with _handling([signal.SIGINT, signal.SIGTERM], stop):
        yield read_unless_stopped
