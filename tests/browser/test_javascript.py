"""The JavaScript client in Node, against a real server and the library's own results."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unsmear
from engine.test_several import dual, whole
from service_support import eventually
from unsmear import simulate
from unsmear.result import OUTPUTS

ROOT = Path(__file__).parents[2]
KEY = "k?y>>>~~~/="  # its base64 has all three characters that a subprotocol cannot

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A folder with a link, and with what the library makes of it."""
    folder, link = tmp_path_factory.mktemp("case"), simulate.preset("multipath", 30_000)
    samples, training = link.samples.astype(np.complex64), link.symbols[:20_000].copy()
    training[500:-500] = unsmear.UNKNOWN
    equalizer = unsmear.Equalizer(constellation="qam16", samples_per_symbol=2)
    result = unsmear.Result.join([equalizer.process(samples, training), equalizer.flush()])
    assert result.locked[500:29_900].all()
    for name, array in {"iq": samples, "training": training, **{out: getattr(result, out) for out in OUTPUTS}}.items():
        array.tofile(folder / name)
    return folder


@pytest.fixture(scope="module")
def dual_case(tmp_path_factory):
    folder, link = tmp_path_factory.mktemp("dual"), dual(30_000)
    samples, training = link.samples.astype(np.complex64), link.symbols[:20_000]
    result = whole(replace(link, samples=samples), training)
    for name, array in {"iq": samples, "training": training, **{out: getattr(result, out) for out in OUTPUTS}}.items():
        array.tofile(folder / name)
    return folder


def run_node(script, case, server):
    """The server is started again if the script has killed it."""
    settings = {"url": server.url, "apiKey": KEY, "pid": server.process.pid, "folder": str(case)}
    command = ["node", "--experimental-websocket", Path(__file__).with_name(script)]
    with (case / "log").open("w") as log:
        node = subprocess.Popen(command, env=os.environ | {"UNSMEAR_TEST_CASE": json.dumps(settings)}, stdout=log)
    try:
        eventually(lambda: node.poll() is not None or server.process.poll() is not None, 200)
        if node.poll() is None:
            server.stop()
            server.start()
        assert node.wait(200) == 0, (case / "log").read_text()[-8000:]
    finally:
        node.kill()


def test_the_client_in_node(start_server, case):
    run_node("client.test.mjs", case, start_server(api_key=KEY))


def test_several_channels_in_node(start_server, dual_case):
    run_node("several.test.mjs", dual_case, start_server(api_key=KEY))


def test_exact_resume_in_node(start_server, case):
    run_node("resume.test.mjs", case, start_server(api_key=KEY, checkpoint_seconds=3600))


def test_the_manual_s_examples_run_from_an_installed_package(server, tmp_path):
    install = ["npm", "install", "--offline", "--install-links", "--prefix", tmp_path, ROOT / "clients/browser"]
    subprocess.run(install, check=True, capture_output=True)
    examples = re.findall(r"```js\n(.*?)```", (ROOT / "docs/javascript.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "example.mjs").write_text(example.replace("http://127.0.0.1:8000", server.url))
        printed = subprocess.check_output(["node", "--experimental-websocket", tmp_path / "example.mjs"], text=True)
        assert printed.splitlines() == re.findall(r"console\.log.* // (.*)", example)
