"""The ways in which the service says no, each with its HTTP status and its close code."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from unsmear.protocol.messages import Close, Fault


class Refusal(Exception):
    code = "bad_request"
    status = 400
    close = Close.BAD_REQUEST
    headers: Mapping[str, str] = {}

    def fault(self) -> Fault:
        return Fault(code=self.code, message=str(self))

    def response(self) -> Response:
        return fault_response(self.status, self.code, str(self), self.headers)


def fault_response(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # json.dumps escapes the lone surrogates that a message may quote from a request; UTF-8 encoders refuse them.
    body = json.dumps(Fault(code=code, message=message).model_dump())
    return Response(body, status, headers, media_type="application/json")


class Unauthorized(Refusal):
    code, status = "unauthorized", 401
    headers: Mapping[str, str] = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    code, status = "forbidden", 403


class NotFound(Refusal):
    code, status, close = "not_found", 404, Close.NOT_FOUND

    def __init__(self) -> None:
        super().__init__("there is no such session: it was deleted, has expired or never existed")


class NameTaken(Refusal):
    code, status = "name_taken", 409


class Superseded(Refusal):
    code, status, close = "superseded", 409, Close.SUPERSEDED

    def __init__(self) -> None:
        super().__init__("the session was reset, or a newer connection took it over")


class CannotResume(Refusal):
    code, status, close = "cannot_resume", 409, Close.CANNOT_RESUME


class OutOfSequence(Refusal):
    code = "out_of_sequence"


class TooLarge(Refusal):
    code, status = "too_large", 413


class TooManySessions(Refusal):
    code, status = "too_many_sessions", 429


class Failed(Refusal):
    code, status, close = "failed", 500, Close.FAILED


class Unavailable(Refusal):
    code, status, close = "unavailable", 503, Close.UNAVAILABLE
    headers: Mapping[str, str] = {"Retry-After": "1"}
