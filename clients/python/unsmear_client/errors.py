"""What the clients raise, besides the library's own errors for bad input."""

from unsmear import InputError, SnapshotError
from unsmear.protocol.messages import Fault


class ServiceError(Exception):
    """The service refused. `code` is one of those in docs/protocol.md, such as `not_found` or `superseded`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class Unavailable(ServiceError):
    """The service could not be reached, or its store is failing. A later try may work."""


def error_for(fault: Fault) -> Exception:
    """The error that the library would raise, where it has one."""
    if fault.code == "bad_snapshot":
        return SnapshotError(fault.message)
    if fault.code in ("bad_input", "too_large"):
        return InputError(fault.message)
    return (Unavailable if fault.code == "unavailable" else ServiceError)(fault.code, fault.message)
