"""The bodies of the REST calls that manage sessions, shared by the service and its clients."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from unsmear.config import Config
from unsmear.stats import Stats

_CONTROL = r"\x00-\x1f\x7f-\x9f"  # would act on terminals and logs, and PostgreSQL cannot store NUL
_KEY, _VALUE = rf"[^={_CONTROL}]{{1,64}}", rf"[^{_CONTROL}]{{0,256}}"
MAX_LABELS = 32

_NAME_PATTERN, _KEY_PATTERN, _VALUE_PATTERN = f"^[^{_CONTROL}]*$", f"^{_KEY}$", f"^{_VALUE}$"
_PAIR_PATTERN = f"^{_KEY}={_VALUE}$"
PATTERN_MEANINGS = {
    _NAME_PATTERN: "should have no control characters",
    _KEY_PATTERN: "should be 1 to 64 characters, without = or control characters",
    _VALUE_PATTERN: "should be up to 256 characters, without control characters",
    _PAIR_PATTERN: "should be key=value, of up to 64 and 256 characters and without control characters",
}

Name = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=_NAME_PATTERN)]
LabelKey = Annotated[str, StringConstraints(pattern=_KEY_PATTERN)]
LabelValue = Annotated[str, StringConstraints(pattern=_VALUE_PATTERN)]
LabelPair = Annotated[str, StringConstraints(pattern=_PAIR_PATTERN)]
Lifetime = Annotated[int, Field(ge=5, le=10 * 365 * 86400)]


class Details(BaseModel):
    """What a session has besides its equalizer."""

    name: Name | None = Field(None, description="Unique among your sessions.")
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=MAX_LABELS, description="Your own notes, to filter by.")
    expire_after: Lifetime | None = Field(
        None, description="Delete the session after at least this many seconds without a connection. Default: keep it."
    )


class NewSession(Details, Config):
    """An equalizer's settings, with an optional name, labels and expiry."""

    model_config = Config.model_config | {"json_schema_extra": {"examples": [{"constellation": "pam4"}]}}

    def config(self) -> Config:
        return Config(**{field: getattr(self, field) for field in Config.model_fields})


class Session(Details):
    """One equalizer and its stream."""

    id: str
    config: Config
    created_at: datetime
    updated_at: datetime = Field(description="When the statistics were last stored.")
    stats: Stats = Field(description="As of `updated_at`.")


class SessionPage(BaseModel):
    """Sessions, oldest first."""

    sessions: list[Session]
    next: str | None = Field(description="Pass this as `after` for the next page; null on the last.")
