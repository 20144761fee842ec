"""Command-line options, made from the same model that validates the library's and the service's settings."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from unsmear import Config, InputError
from unsmear.capture.readers import FORMATS
from unsmear.config import KINDS, Model
from unsmear.constellation import NAMED

MODELS = {model.model_fields["kind"].default: model for model in get_args(get_args(Model)[0])}
MODEL_OPTIONS = {
    name: field for model in reversed(MODELS.values()) for name, field in model.model_fields.items() if name != "kind"
}
CHOICES = {
    "constellation": f"Names: {', '.join(NAMED)}. Points: -3,-1,1,3 or 1,1j,-1,-1j.",
    "prior": "As numbers in the points' order, such as 0.6,0.25,0.1,0.05.",
    "channels": "Default: as many as --column names. Without it, all in the file.",
    "streams": "Default: as many as --training-column names.",
    "carrier": "A number beyond ±0.5 is in hertz.",
    "model": f"Kinds: {', '.join(KINDS)}.",
    "adapt": "One of always, training, never.",
    "frame": "As JSON, or @FILE that holds it.",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting(text: str) -> Any:
    """A value as typed: JSON, @FILE holding JSON, numbers separated by commas, or a word."""
    if text.startswith("@"):
        text = Path(text[1:]).read_text(encoding="utf-8-sig").strip()
    try:
        return json.loads(text)
    except ValueError as error:
        if text.startswith(("{", "[")):
            raise argparse.ArgumentTypeError(f"not valid JSON: {error}") from None
    if "," in text:
        return [setting(part.strip()) for part in text.split(",")]
    try:
        number = complex(text)
    except ValueError:
        return text
    return number if number.imag else number.real


def at_least(lowest: int) -> Callable[[str], int]:
    """An option's type: a whole number, which may be typed as 1e6."""

    def whole_number(text: str) -> int:
        if not float(text).is_integer() or float(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number of {lowest} or more")
        return int(float(text))

    return whole_number


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def add_file_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--format", help=f"if the extension does not tell: {FORMATS}")
    parser.add_argument(
        "--column",
        "--variable",
        action="append",
        default=[],
        metavar="NAME",
        help="the samples' column, variable or channel; A,B for I and Q; once for each channel",
    )


def add_config_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("equalizer")
    for name, field in Config.model_fields.items():
        _add_option(group, name, field, CHOICES.get(name, ""))
    group = parser.add_argument_group("model (`auto` needs none of these)")
    for name, field in MODEL_OPTIONS.items():
        kinds = [kind for kind, model in MODELS.items() if name in model.model_fields]
        _add_option(group, name, field, f"[{', '.join(kinds)}]")


def _add_option(group: argparse._ArgumentGroup, name: str, field: FieldInfo, remark: str) -> None:
    help_text = f"{field.description or ''} {remark}".replace("%", "%%")
    if field.annotation is bool:
        group.add_argument(flag(name), action="store_true", default=None, help=help_text)
    else:
        group.add_argument(flag(name), type=setting, metavar="VALUE", help=help_text)


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The `Config` fields that the user set."""
    settings = {name: value for name in Config.model_fields if (value := getattr(args, name)) is not None}
    if options := {name: value for name in MODEL_OPTIONS if (value := getattr(args, name)) is not None}:
        model = settings.get("model", "auto")
        model = model if isinstance(model, dict) else {"kind": str(model).lower()}
        kind = str(model.get("kind"))
        for name in options:
            if kind in MODELS and name not in MODELS[kind].model_fields:
                kinds = [other for other in MODELS if name in MODELS[other].model_fields]
                choices = " or ".join(filter(None, (", ".join(kinds[:-1]), kinds[-1])))
                raise InputError(f"{flag(name)} is not an option of {kind}: it needs --model {choices}")
        settings["model"] = {**model, **options}
    return settings
