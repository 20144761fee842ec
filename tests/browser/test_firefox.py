"""A smoke test of the page in Firefox, over WebDriver BiDi: Playwright drives only a build of its own."""

import json
import re
import shutil
import subprocess

import pytest
from websockets.sync.client import connect

from service_support import eventually

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

pytestmark = pytest.mark.skipif(FIREFOX is None, reason="Firefox is not installed (Debian: firefox-esr)")


class Tab:
    def __init__(self, socket):
        self.logged, self._socket = [], socket
        self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded"], contexts=[self.context])

    def call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(60)))["type"] == "event":
            self.logged.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def find(self, path):
        """Waits for an element, by XPath."""
        query = {"context": self.context, "locator": {"type": "xpath", "value": path}}
        found = []
        eventually(lambda: found.extend(self.call("browsingContext.locateNodes", **query)["nodes"]) or found)
        return {"sharedId": found[0]["sharedId"]}

    def click(self, path):
        target = {"context": self.context}
        declaration, element = "(element) => element.click()", self.find(path)
        self.call(
            "script.callFunction",
            functionDeclaration=declaration,
            arguments=[element],
            target=target,
            awaitPromise=False,
        )


@pytest.fixture
def tab(tmp_path):
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')  # it has no business elsewhere
    command, log = [FIREFOX, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"], tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as firefox:
        try:
            eventually(lambda: "BiDi listening" in log.read_text())
            with connect(re.search(r"ws://\S+", log.read_text())[0] + "/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()


def test_each_view_works_in_firefox(tab, server, sessions):
    tab.call("browsingContext.navigate", context=tab.context, url=f"{server.url}/#/playground", wait="complete")
    tab.click("//button[.='Start' and not(@disabled)]")
    tab.find("//tbody[count(.//span[.='Locked']) = 4]")
    tab.click("//a[.='Sessions']")
    tab.click("//tr[.//span[.='Live']]/th/a")
    for title in ("Equalized", "Learned response", "Error rate"):
        drawn = "(contains(@class, ' one') or contains(@class, ' three')) and starts-with(@d, 'M')"
        tab.find(f"//figure[@aria-label='{title}']//*[{drawn}]")
    tab.click("//button[.='Reset']")
    tab.click("//dialog[@open]//button[.='Cancel']")
    tab.click("//a[.='Playground']")
    tab.click("//button[.='Stop']")
    tab.find("//p[starts-with(., 'Ended after')]")
    assert sessions.list() == []
    assert tab.logged == []
