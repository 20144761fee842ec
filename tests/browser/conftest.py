"""A browser, and a server to point it at."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import unsmear_client
from unsmear_service.local import temporary_server

PATIENCE_MS = 60_000
FAILED_REQUEST = re.compile(r"Failed to load|WebSocket connection to")  # what a browser logs by itself

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def server():
    """Not the shared one: these tests look at the whole list."""
    with temporary_server() as own:
        yield own


@pytest.fixture
def sessions(server):
    """There are none at first."""
    with unsmear_client.Sessions(server.url) as sessions:
        for session in sessions.list():
            sessions.delete(session.id)
        yield sessions


@pytest.fixture
def page(browser):
    """Fails the test on any script error, breach of the content policy, or request to another host."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: FAILED_REQUEST.search(line.text) or faults.append(line.text))
        page.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert faults == []
