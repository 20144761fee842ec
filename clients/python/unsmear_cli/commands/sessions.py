"""`unsmear sessions`: lists, shows, resets, exports, imports and deletes a server's sessions."""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from unsmear_cli.terminal import tabulate, tell

if TYPE_CHECKING:
    from unsmear.protocol.rest import Session
    from unsmear_client import Sessions


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"a label is KEY=VALUE, not {text!r}")
    return key, value


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    listing = actions.add_parser("list", help="list sessions (the default)")
    show = actions.add_parser("show", help="show a session's settings and statistics")
    delete = actions.add_parser("delete", help="delete sessions and their models")
    reset = actions.add_parser("reset", help="forget a session's model and stream")
    export = actions.add_parser("export", help="write a session's snapshot to a new file")
    restore = actions.add_parser("import", help="create a session from a snapshot, and print its id")

    for action in (show, reset, export):
        action.add_argument("session", metavar="SESSION", help="an id or a name")
    delete.add_argument("sessions", metavar="SESSION", nargs="+", help="an id or a name")
    for action in (export, restore):
        action.add_argument("file", metavar="FILE", type=Path)
    restore.add_argument("--keep-stream", action="store_true", help="continue the stream, not only the learned model")
    for action in (listing, restore):
        action.add_argument("--name")
        action.add_argument("--label", action="append", type=_label, metavar="KEY=VALUE", help="may be repeated")

    # Allowed before or after the action; without SUPPRESS, the action's default would replace a value given before.
    for place in (parser, *actions.choices.values()):
        place.add_argument("--server", default=SUPPRESS, metavar="URL", help="default: http://127.0.0.1:8000")
    for place in (parser, listing, show):
        place.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
    parser.set_defaults(action=_list, server=None, json=False, name=None, label=None)
    for action, work in {show: _show, delete: _delete, reset: _reset, export: _export, restore: _import}.items():
        action.set_defaults(action=work)
    parser.epilog = "The API key, if the server has one, is read from UNSMEAR_API_KEY."


def run(args: Namespace) -> int:
    from unsmear_client import Sessions

    with Sessions(args.server) if args.server else Sessions() as sessions:
        args.action(sessions, args)
    return 0


def _find(sessions: "Sessions", id_or_name: str) -> "Session":
    from unsmear_client import ServiceError

    try:
        if id_or_name.isalnum():  # a name such as "run/reset" would be another path
            return sessions.get(id_or_name)
    except ServiceError as error:
        if error.code != "not_found":
            raise
    if named := sessions.list(name=id_or_name):
        return named[0]
    raise ServiceError("not_found", f"no session has the id or name {id_or_name!r}")


def _labels(session: "Session") -> str:
    return " ".join(f"{key}={value}" for key, value in session.labels.items())


def _list(sessions: "Sessions", args: Namespace) -> None:
    found = sessions.list(args.name, dict(args.label or ()))
    if args.json:
        print(json.dumps([session.model_dump(mode="json") for session in found], indent=2))
    elif found:
        tabulate([("ID", "NAME", "POINTS", "MODEL", "SYMBOLS", "LOCKED", "UPDATED", "LABELS"), *map(_row, found)])
    else:
        tell("No sessions.")


def _row(session: "Session") -> tuple[str, ...]:
    points = session.config.constellation
    return (
        session.id,
        session.name or "-",
        points if isinstance(points, str) else str(len(points)),
        session.config.model.kind,
        str(session.stats.symbols),
        "yes" if session.stats.locked else "no",
        f"{session.updated_at.astimezone():%Y-%m-%d %H:%M}",
        _labels(session),
    )


def _show(sessions: "Sessions", args: Namespace) -> None:
    fields = _find(sessions, args.session).model_dump(mode="json")
    if args.json:
        print(json.dumps(fields, indent=2))
        return
    for group in ("config", "stats"):
        fields |= {f"{group}.{name}": value for name, value in fields.pop(group).items()}
    tabulate((name, f"{value!s:.200}") for name, value in fields.items() if value not in (None, {}))


def _delete(sessions: "Sessions", args: Namespace) -> None:
    # All are looked up first, so that a misspelt one deletes nothing.
    for session_id in dict.fromkeys([_find(sessions, wanted).id for wanted in args.sessions]):
        sessions.delete(session_id)
        tell(f"Deleted {session_id}.")


def _reset(sessions: "Sessions", args: Namespace) -> None:
    tell(f"Reset {sessions.reset(_find(sessions, args.session).id).id}.")


def _export(sessions: "Sessions", args: Namespace) -> None:
    snapshot = sessions.snapshot(_find(sessions, args.session).id)
    with args.file.open("xb") as file:
        file.write(snapshot)


def _import(sessions: "Sessions", args: Namespace) -> None:
    labels = dict(args.label or ())
    print(sessions.restore(args.file.read_bytes(), fresh=not args.keep_stream, name=args.name, labels=labels).id)
