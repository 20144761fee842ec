"""The `unsmear` command: picks a subcommand, imports only that one, and turns faults into one line."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from unsmear_cli.terminal import tell

COMMANDS = {
    "demo": "Stream a simulated link through a throwaway server and show the errors before and after.",
    "equalize": "Equalize a capture file or a live pipe.",
    "inspect": "Show what a file is read as.",
    "simulate": "Write a simulated capture and its training.",
    "serve": "Run the service.",
    "sessions": "List, show and delete a server's sessions.",
}
FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
EXTRAS = {"h5py": "hdf5", "matplotlib": "plot", "RigolWFM": "scopes"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # Before Python 3.14, argparse takes values such as -1e-3 and -3,-1,1,3 for options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        tell(f"{self.prog}: {message} (see `{self.prog} --help`)")
        raise SystemExit(MISUSED)


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("unsmear", version("unsmear"))
        parser.exit()


def build_parser(chosen: str | None) -> Parser:
    parser = Parser(prog="unsmear", description="A streaming channel equalizer. New here? Try `unsmear demo`.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = import_module(f"unsmear_cli.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def explain(error: Exception) -> str:
    """A fault in the user's words."""
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        # A union reports every branch that failed; the deepest one is what the user meant.
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        place = ".".join(
            part for part in map(str, fault["loc"]) if part.isidentifier() and part not in ("float", "str")
        )
        reason = fault["msg"].removeprefix("Value error, ")
        return f"{place}: {reason} (got {fault['input']!r:.60})" if place else reason
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ModuleNotFoundError) and (package := str(error.name).partition(".")[0]) in EXTRAS:
        return f"this needs {package}: install it, or unsmear with its [{EXTRAS[package]}] extra"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, OSError | ValueError) or type(error).__module__.startswith("unsmear"):
        return str(error)
    return f"{type(error).__name__}: {error} (set UNSMEAR_TRACEBACK=1 to see where)"


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        # The matrices are small, so more threads only wait for each other, and for long if the cores are busy.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        parser = build_parser(arguments[0] if arguments else None)
        args = parser.parse_args(arguments)
        if "run" not in args:
            parser.print_help()
            return MISUSED
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"unsmear: warning: {message}")
            status: int = args.run(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("UNSMEAR_TRACEBACK"):
            raise
        tell(f"unsmear: {explain(error)}")
        return FAILED
