"""Why a message or a setting is not valid, in one line for its sender."""

from typing import Any

from unsmear.protocol.rest import PATTERN_MEANINGS


def describe_invalid(errors: Any) -> str:
    """Pydantic's list of errors as one line of bounded length."""
    return "; ".join(map(_describe, errors[:5]))


def _describe(error: Any) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not valid JSON: {error['ctx']['error']} at character {error['loc'][-1]}"
    place = ".".join(map(str, error["loc"])).removeprefix("body").removeprefix(".")
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        cause = PATTERN_MEANINGS.get(error["ctx"]["pattern"], cause)
    if error["type"] not in ("value_error", "extra_forbidden") and isinstance(error.get("input"), str | int | float):
        cause += f", not {error['input']!r:.60}"
    return f"{place:.100}: {cause:.400}".removeprefix(": ")
