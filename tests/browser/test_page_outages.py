"""The live page while its server refuses, stops or freezes, and behind a balancer."""

import re
import signal

import pytest
import service_cluster
from playwright.sync_api import expect

import unsmear_client
from browser.support import button, chart, figure, names, stream_until

SOON_MS = 15_000  # on a busy machine; the page waits 3 s


def test_the_key_and_what_a_server_can_refuse(page, start_server):
    server, urls = start_server(api_key="open-sesame", max_sessions=2), []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    page.goto(f"{server.url}/#/playground")
    expect(page.get_by_label("API key")).to_be_focused()
    for key in ("wrong", "open-sesame"):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        if key == "wrong":
            expect(page.get_by_role("alert")).to_have_text("The server does not accept this key.")
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("UNSMEAR_MAX_SESSIONS")
    page.get_by_role("link", name="Sessions").click()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    button(page, "Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert any(url.startswith("ws:") for url in urls)
    assert "sesame" not in "".join(urls) + server.log_path.read_text()


def test_a_run_outlasts_outages_whose_banners_then_clear(page, start_server):
    server = start_server(api_key="key")
    page.goto(f"{server.url}/#/playground")
    page.get_by_label("API key").fill("key")
    page.keyboard.press("Enter")
    button(page, "Start").click()
    locked, alerts = page.get_by_role("cell", name="Locked", exact=True), page.get_by_role("alert")
    expect(locked).to_have_count(4)

    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(alerts).to_contain_text("The server is not answering", timeout=SOON_MS)
        expect(locked).to_have_count(0)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(alerts).to_have_count(0)

    page.get_by_role("link", name="auto").click()
    expect(page.get_by_text("Client connected")).to_be_visible()
    server.stop()
    button(page, "Export").click()
    expect(alerts).to_have_text([re.compile("Cannot reach"), re.compile("Nothing was exported: cannot reach")])
    expect(page.get_by_role("status")).to_contain_text("Was lockedOut of touch")
    symbols = figure(page, "Symbols").text_content()
    server.start()
    expect(alerts).to_have_count(0)
    expect(figure(page, "Symbols")).not_to_have_text(symbols)
    page.get_by_role("link", name="Playground").click()
    expect(page.get_by_role("status")).to_contain_text("Running")

    button(page, "Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    with unsmear_client.Sessions(server.url, api_key="key") as sessions:
        assert sessions.list() == []


def test_the_page_behind_nginx_on_two_replicas(page):
    if not (service_cluster.NGINX and service_cluster.PG_CTL):
        pytest.skip("needs nginx and the PostgreSQL server programs")
    with service_cluster.replicated() as cluster:
        with unsmear_client.connect(cluster.url, constellation="pam4", name="Émetteur (1+1)") as equalizer:
            page.goto(f"{cluster.url}/#/?search=éMETTEUR+(1%2B")
            stream_until(page, equalizer, page.get_by_text("1 of 1 session, 1 live").count)
            names(page).click()
            stream_until(page, equalizer, chart(page, "Equalized").locator(".area").count)
            # Whichever replica each call reaches, the page stays with the stream and counts all of it.
            first, states = equalizer.next_label, set()

            def watched_long():
                states.add(page.get_by_role("status").locator(".pill").last.text_content())
                return equalizer.next_label > first + 8000

            stream_until(page, equalizer, watched_long)
            assert states == {"Client connected"}
            assert chart(page, "Confidence").locator(".line").get_attribute("d").count("M") == 1
        expect(page.get_by_text("No client here")).to_be_visible()
        with page.expect_download():
            button(page, "Export").click()

        page.get_by_role("link", name="Playground").click()
        button(page, "Start").click()
        expect(page.get_by_role("cell", name="Locked", exact=True)).to_have_count(4)
        cluster.servers[0].stop()
        button(page, "Flip the channel").click()
        expect(page.get_by_role("cell", name=re.compile(r"^[\d,]+ symbols?$"))).to_have_count(4)
        button(page, "Stop").click()
        expect(page.get_by_role("status")).to_contain_text("Ended after")
        with unsmear_client.Sessions(cluster.url) as sessions:
            assert len(sessions.list()) == 1
