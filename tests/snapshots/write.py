"""Wrote the folder 0.1.0. Its files stand for what users have stored, so never write them with a later version.

To add a case, put the packages of a checkout of commit 31917b2 first on PYTHONPATH, then from `tests`:

    python -m snapshots.write
"""

import json
import struct
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from websockets.sync.client import connect

import unsmear
import unsmear_client
from snapshots import cases
from snapshots.cases import ACKNOWLEDGED, APPLIED, CASES, CLIENT, RESUMED
from unsmear_service.local import temporary_server

KEPT_STATS = {"symbols", "trained", "scored", "bursts", "locked", "resolved", "model"}


def header(snapshot):
    version, size = struct.unpack_from("<II", snapshot, 8)
    assert version == 1, "this is not the first release"
    return json.loads(snapshot[16 : 16 + size])


def record(name, snapshot):
    case, equalizer = CASES[name], unsmear.Equalizer.restore(snapshot)
    stats, next_label, phase = equalizer.stats(), equalizer.next_label, header(snapshot)["progress"]["phase"]
    assert phase == case.phase and case.form in stats.model, (name, phase, stats.model)
    result = case.go_on(equalizer)
    facts = {
        "stats": stats.model_dump(include=KEPT_STATS),
        "next_label": next_label,
        "end": result.start + len(result),
        "bursts": [burst.index for burst in result.bursts],
        "errors": case.errors(result),
    }
    if stats.locked and "frame" not in case.settings:
        facts["fresh_errors"] = cases.fresh_errors(case, snapshot)
    return facts


def fill_sessions(url):
    for name in cases.SESSIONS:
        case = CASES[name]
        samples, symbols = case.signal()
        details = {"name": name, "labels": {"case": name, "bänk": "٣"}, "expire_after": 10 * 365 * 86400}
        with unsmear_client.connect(url, case.equalizer().config, **details) as remote:
            remote.process(samples[: case.cut_sample], symbols[: case.labels] if case.labels else None)


def fill_resumed(url):
    body = CASES[RESUMED].equalizer().config.model_dump(mode="json")
    session = httpx.post(f"{url}/v1/sessions", json=body, trust_env=False).json()["id"]
    checkpoints = {}
    with connect(f"ws{url[4:]}/v1/sessions/{session}/stream?client={CLIENT}&attempt=1", proxy=None) as socket:
        socket.recv()
        for request in cases.resumed_requests()[:APPLIED]:
            socket.send(json.dumps(request))
            answer = json.loads(socket.recv())
            if answer["seq"] in (ACKNOWLEDGED, APPLIED):
                checkpoints[answer["seq"]] = {
                    "start": answer["start"] + answer["count"],
                    "position": answer["position"],
                }
                socket.send(json.dumps({"type": "checkpoint", "ack": ACKNOWLEDGED}))
                socket.recv()
    case, cut = CASES[RESUMED], ACKNOWLEDGED * cases.CHUNK
    equalizer, (samples, symbols) = case.equalizer(), case.signal()
    equalizer.process(samples[:cut], symbols[: case.labels])
    result = unsmear.Result.join([equalizer.process(samples[cut:]), equalizer.flush()])
    return {"id": session, "checkpoints": checkpoints, "errors": case.errors(result)}


def main():
    files = {name: case.run_to_cut().snapshot() for name, case in CASES.items()}
    records = {"cases": {name: record(name, snapshot) for name, snapshot in files.items()}}
    with TemporaryDirectory() as folder:
        path = Path(folder, cases.DATABASE)
        with temporary_server(database_url=f"sqlite:///{path}", checkpoint_seconds=3600) as server:
            fill_sessions(server.url)
            records["resumed"] = fill_resumed(server.url)
        assert list(Path(folder).iterdir()) == [path], "the write-ahead log was not merged"
        files[cases.DATABASE] = path.read_bytes()
    cases.FOLDER.mkdir(exist_ok=True)
    with zipfile.ZipFile(cases.ARCHIVE, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    cases.RECORDS.write_text(json.dumps(records, indent=1) + "\n")


if __name__ == "__main__":
    main()
