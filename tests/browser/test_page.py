"""The live page in Chromium."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import unsmear
import unsmear_client
from browser.support import LINK, NOISE, button, chart, figure, fits, names, stream_until, watch
from service_support import eventually
from unsmear import simulate

MARKUP = "<img src=x onerror=alert(1)> & 'more'"


def test_create_export_reset_and_delete_by_keyboard(page, server, sessions):
    page.goto(server.url)
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(button(page, "New session")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_text("Nothing has been sent")).to_be_visible()

    link = simulate.preset("backplane", 3000)
    with unsmear_client.connect(server.url, name=MARKUP) as equalizer:
        equalizer.process(link.samples, link.symbols)
        equalizer.flush()
    expect(page.get_by_role("definition").first).to_have_text("3,000")
    expect(chart(page, "Learned taps")).to_contain_text("Weight")
    with page.expect_download() as download:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    assert unsmear.Equalizer.restore(Path(download.value.path()).read_bytes()).stats().symbols == 3000

    button(page, "Reset").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    page.keyboard.press("Enter")  # Cancel has the focus
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert sessions.list()[0].stats.symbols == 3000
    button(page, "Reset").press("Enter")
    button(page.get_by_role("dialog"), "Reset").press("Enter")
    expect(chart(page, "Learned taps")).to_contain_text("Nothing learned yet")

    button(page, "Delete").press("Enter")
    button(page.get_by_role("dialog"), "Delete").press("Enter")
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    assert sessions.list() == []


@pytest.mark.parametrize(("preset", "axis"), [("multipath", "Quadrature"), ("backplane", "Level")])
def test_watching_a_stream(page, server, sessions, preset, axis):
    link = simulate.preset(preset, 200_000)
    rate = int(link.samples_per_symbol)
    page.set_viewport_size({"width": 340, "height": 700})
    with unsmear_client.connect(
        server.url, constellation=link.constellation, samples_per_symbol=rate, labels={"note": MARKUP}
    ) as equalizer:
        page.goto(server.url)
        page.get_by_role("link", name=equalizer.session_id[:12]).click()
        expect(page.get_by_text(f"note={MARKUP}")).to_be_visible()
        expect(chart(page, "Received")).to_contain_text("Waiting for samples")
        drawn = [chart(page, title).locator("text.label") for title in ("Equalized", "Log loss")]
        stream_until(page, equalizer, lambda: all(labels.count() for labels in drawn), link)
        expect(page.get_by_role("status")).to_contain_text(f"LockedClient connected{equalizer.stats().model}")
    expect(page.get_by_role("status")).to_contain_text("Was lockedNo client here")
    for title in ("Received", "Equalized", "Learned taps", "Learned response", "Confidence", "Error rate", "Log loss"):
        expect(chart(page, title).locator("text.label")).to_have_count(2)
    expect(chart(page, "Received")).to_contain_text(axis)
    assert fits(page)
    sessions.delete(equalizer.session_id)
    expect(page.get_by_text("No such session")).to_be_visible()


def test_nothing_stale_is_shown_as_live(page, server, sessions):
    with unsmear_client.connect(server.url, constellation="qpsk") as equalizer:
        link = simulate.link("qpsk", 100_000, taps=(1, 0.3j), snr_db=20, carrier_offset=1e-3)
        watch(page, server.url, equalizer)
        stream_until(page, equalizer, chart(page, "Equalized").locator(".cloud").count, link)
        expect(figure(page, "Carrier offset")).to_have_text(re.compile(r"\de-\d cycles a symbol"))
        expect(figure(page, "Information rate")).to_have_text("2.000 bits a symbol")
        equalizer.process(NOISE[::2] + 1j * NOISE[1::2])
        expect(page.get_by_role("status")).to_contain_text("No lock")
        for name in ("SNR", "Predicted SER", "Information rate", "Carrier offset"):
            expect(figure(page, name)).to_have_text("–")
        expect(chart(page, "Equalized")).to_have_text("EqualizedNo lock")
    expect(chart(page, "Received")).to_have_class(re.compile("stale"))
    trained = unsmear.Equalizer(constellation="pam4")
    trained.process(LINK.samples[:3000], LINK.symbols[:3000])
    sessions.restore(trained.snapshot(), fresh=False, name="at rest")
    page.get_by_role("link", name="Sessions").click()
    cells = page.get_by_role("row").filter(has_text="qpsk").get_by_role("cell")
    expect(cells.nth(1)).to_have_text("No lock")
    assert cells.all_text_contents()[5:7] == ["–", "–"]
    expect(page.get_by_role("row", name="at rest")).to_contain_text("IdleWas locked")
    names(page).get_by_text("at rest").click()
    expect(page.get_by_role("status")).to_contain_text("Was locked")
    expect(page.get_by_text("Last active")).to_be_visible()


def test_noise_inside_long_frames_is_shaded_where_it_lies(page, server, sessions):
    size, unlocked = 16384, 0
    with unsmear_client.connect(server.url, constellation="pam4") as equalizer:
        equalizer.process(LINK.samples[:size], LINK.symbols[:size])
        watch(page, server.url, equalizer)
        for at in range(size, 4 * size, size):
            samples = LINK.samples[at : at + size].copy()
            samples[4000:10_000] = NOISE
            unlocked += np.sum(~equalizer.process(samples, LINK.symbols[at : at + size]).locked)
        expect(figure(page, "Symbols")).to_have_text(f"{equalizer.stats().symbols:,}")
        expect(page.get_by_role("status")).to_contain_text(re.compile(r"Locked 6\d% of the time"))
        # In one call, since every view replaces the chart's parts.
        [grid], bands, curves = chart(page, "Error rate").evaluate(
            """chart => ["path.grid", "rect.band", "path.line, path.dots"].map(parts =>
                Array.from(chart.querySelectorAll(parts), part => DOMRect.fromRect(part.getBBox()).toJSON()))"""
        )
        share = unlocked / (3 * size)
        assert sum(band["width"] for band in bands) / grid["width"] == pytest.approx(share, abs=0.03)
        # The predicted and the measured rate, both near 0.28, on an axis of six decades.
        rates = [10 ** (-6 * (curve["y"] - grid["y"]) / grid["height"]) for curve in curves]
        assert rates == pytest.approx([0.75 * share] * 2, rel=0.1)


def test_a_channel_model_shows_the_channel(page, server, sessions):
    link, trained = simulate.preset("notch", 12_000, snr_db=10), unsmear.Equalizer(constellation="pam2")
    trained.process(link.samples, link.symbols)
    assert len(trained.taps) == 0
    page.goto(f"{server.url}/#/sessions/{sessions.restore(trained.snapshot(), fresh=False).id}")
    expect(chart(page, "Learned taps")).to_contain_text("channel")
    assert chart(page, "Learned taps").locator(".stems").get_attribute("d").count("M") == len(trained.feedback_taps)
    # The channel has its null at half the symbol rate.
    gains = re.findall(r" ([\d.]+)h0", chart(page, "Learned response").locator(".line").get_attribute("d"))
    assert np.argmax(np.array(gains, float)) > 0.9 * len(gains)


def test_each_stream_has_a_view(page, server, sessions):
    link = simulate.several("qpsk", 100_000, taps=[[1, 0.05], [0.05, 0.3]], snr_db=25)
    with unsmear_client.connect(server.url, constellation="qpsk", channels=2, streams=2) as equalizer:
        equalizer.process(link.samples[:5000], link.symbols[:5000])
        watch(page, server.url, equalizer)
        for number, snr in enumerate((r"2[78]\.\d dB", r"1[67]\.\d dB")):
            page.get_by_label("Stream").select_option(str(number))
            page.get_by_label("Channel").select_option(str(number))
            expect(figure(page, "SNR")).to_have_text(re.compile(snr))
            stream_until(page, equalizer, chart(page, "Equalized").locator(".cloud").count, link)


@pytest.mark.parametrize("sizes", [{}, {"channels": 3, "streams": 2}], ids=["one", "several"])
def test_the_hint_runs_when_pasted(page, server, sessions, sizes):
    session = sessions.create(constellation="qam16", samples_per_symbol=2.5, **sizes)
    page.goto(f"{server.url}/#/sessions/{session.id}")
    program = page.locator("pre").text_content().replace("sleep(0.5)", "sleep(0)")
    pasted = subprocess.run([sys.executable, "-i"], input=program, capture_output=True, text=True)
    assert "Error" not in pasted.stderr
    expect(page.get_by_role("status")).to_contain_text("Was locked")


def test_the_playground_tells_its_models_apart_and_cleans_up(page, server, sessions):
    page.goto(f"{server.url}/#/playground")
    button(page, "Start").dblclick()
    expect(page.get_by_role("cell", name="Locked", exact=True)).to_have_count(4)
    expect(page.get_by_role("cell", name="Not flipped")).to_have_count(4)
    assert [session.config.model.kind for session in sessions.list()] == ["auto", "lre", "softmax", "mse"]
    button(page, "Flip the channel").dblclick(delay=60)
    expect(page.get_by_role("cell", name=re.compile(r"^[\d,]+ symbols?$"))).to_have_count(4)
    expect(chart(page, "Error rate").locator(".mark")).to_have_count(1)
    auto, lre = (page.get_by_role("row").nth(row).get_by_role("cell") for row in (1, 2))
    assert int(auto.nth(4).text_content()) > 0
    eventually(lambda: 0 < 3 * float(auto.nth(2).text_content()) < float(lre.nth(2).text_content()))
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_contain_text("Ended after")
    assert sessions.list() == []

    page.get_by_label("Channel").select_option("satellite")
    expect(page.get_by_role("heading", level=2)).to_have_text("Last run: notch at 10 dB")
    button(page, "Start").click()
    expect(chart(page, "Equalized, auto")).to_contain_text("Quadrature")
    page.set_viewport_size({"width": 340, "height": 700})
    assert fits(page)
    page.goto("about:blank")
    page.goto(server.url)
    expect(page.get_by_text("No sessions yet")).to_be_visible()


def test_a_model_that_never_recovers_says_so(page, server, sessions):
    page.goto(f"{server.url}/#/playground")
    expect(button(page, "Start")).to_be_enabled()
    page.get_by_label("SNR").fill("-10")
    button(page, "Start").click()
    button(page, "Flip the channel").click()
    expect(page.get_by_role("cell", name="Not yet")).to_have_count(4)
    button(page, "Stop").click()
    expect(page.get_by_role("cell", name="Never recovered")).to_have_count(4)


def test_a_long_list_is_searched_and_keeps_its_place(page, server, sessions):
    for number in range(104):
        sessions.create(constellation="pam4", model="lms", name=f"link {number}", labels={"rack": f"R&{number % 2}"})
    with unsmear_client.connect(server.url, name="link 40") as equalizer:
        page.goto(server.url)
        stream_until(page, equalizer, page.get_by_text("104 sessions, 1 live").count)
        expect(page.get_by_role("row").nth(1)).to_contain_text("link 40rack=R&0Live")
        expect(names(page)).to_have_count(50)
    page.get_by_text("rack=R&1").first.click()
    expect(page.get_by_role("status")).to_contain_text("52 of 104 sessions")
    page.get_by_label("Search").fill("LINK")
    button(page, "Next").click()
    expect(names(page)).to_have_text(["link 3", "link 1"])
    for go_back in (page.go_back, page.get_by_role("link", name="Sessions").click, page.reload):
        if go_back != page.reload:
            names(page).first.click()
            expect(page.get_by_role("heading", level=1)).to_have_text("link 3")
        go_back()
        expect(names(page)).to_have_text(["link 3", "link 1"])
        expect(page.get_by_label("Search")).to_have_value("LINK")
    page.get_by_label("Search").fill("nothing")
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_names_and_labels_in_any_script(page, server, sessions):
    sessions.create(constellation="pam2", name="taken", labels={"الموقع": "١٢", "جهاز": "\u2069\u202eab", "z": "3"})
    page.goto(server.url)
    for view in ("list", "session"):
        texts = page.locator(".label-chip bdi")
        expect(texts).to_have_count(6)
        places = [(box["y"], box["x"]) for box in (text.bounding_box() for text in texts.all())]
        assert places == sorted(places)
        names(page).click() if view == "list" else page.go_back()
        expect(button(page, "Export")).to_have_count(int(view == "list"))
    button(page, "New session").click()
    for name, cause in (("taken", "already exists"), (" \u200b\u3000", "blank"), ("📡" * 129, "128")):
        page.get_by_label("Name").fill(name)
        button(page, "Create").click()
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(cause)
    page.get_by_label("Name").fill("📡" * 128)
    button(page, "Create").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("📡" * 128)
    assert fits(page)


def test_a_blank_name_from_an_older_release_still_has_a_link(page, server, sessions):
    session = sessions.create(constellation="pam2")
    with closing(sqlite3.connect(server.settings["database_url"].removeprefix("sqlite:///"))) as database, database:
        database.execute("UPDATE unsmear_sessions SET name = '  '")
    page.goto(server.url)
    expect(names(page)).to_have_text(session.id[:12])


def test_a_dialog_opens_once_and_closes_with_its_view(page, server, sessions):
    page.goto(server.url)
    button(page, "New session").dblclick()
    button(page, "New session").dispatch_event("click")
    button(page, "Create").dblclick()
    button(page, "Delete").dblclick()
    expect(page.get_by_role("dialog")).to_have_count(1)
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)
    expect(names(page)).to_have_count(1)


def test_the_theme_follows_the_system_unless_chosen(page, server):
    light, dark = "rgb(244, 246, 249)", "rgb(14, 18, 24)"
    page.goto(server.url)
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_label("Theme").select_option("Light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
