"""Finding things on the page, and streaming while it watches."""

import numpy as np
from playwright.sync_api import expect

from unsmear import simulate

LINK = simulate.link("pam4", 200_000, taps=(1, 0.4, -0.15), snr_db=24)
NOISE = np.random.default_rng(1).normal(0, LINK.samples.std(), 6000)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def chart(page, title):
    return page.get_by_role("figure", name=title, exact=True)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def figure(page, name):
    return page.get_by_role("term").filter(has_text=name).locator("xpath=../dd")


def names(page):
    return page.get_by_role("rowheader").locator("> a")


def watch(page, url, equalizer):
    page.goto(f"{url}/#/sessions/{equalizer.session_id}")
    expect(page.get_by_text("Client connected")).to_be_visible()


def stream_until(page, equalizer, condition, link=LINK, size=200):
    """Sends the link from where the stream stands, with every label."""
    rate = int(link.samples_per_symbol)
    for at in range(equalizer.next_label, len(link.symbols), size):
        equalizer.process(link.samples[at * rate : (at + size) * rate], link.symbols[at : at + size])
        page.wait_for_timeout(50)
        if condition():
            return
    raise AssertionError("it never happened")
