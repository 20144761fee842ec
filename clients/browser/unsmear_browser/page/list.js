// The list of sessions. Its search, label and page are kept in the address.

import { field, heading, html, setText } from "./dom.js";
import * as format from "./format.js";
import { Rows } from "./list-rows.js";
import { askForSession } from "./new-session.js";
import { Problem } from "./problem.js";
import { fetchJson, poll } from "./server.js";

const REFRESH_MS = 1500;
const REST_FACTOR = 20; // times what a refresh took: a search of very many sessions must leave the store time for streams
const TYPING_MS = 200;

let left = { address: "#/", scroll: 0 };

/** Where the user last was in the list. */
export const listAddress = () => left.address;

function addressOf({ search, label, page }) {
  const given = Object.entries({ search, label, page: page > 1 && page }).filter(([, value]) => value);
  return given.length ? `#/?${new URLSearchParams(given)}` : "#/";
}

function placeInAddress() {
  const query = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
  const page = Number(query.get("page")?.match(/^[1-9]\d{0,8}$/) ?? 1);
  return { search: query.get("search") ?? "", label: query.get("label") ?? "", page };
}

function tally({ total, found, live }, filtered) {
  return `${filtered ? `${format.count(found)} of ` : ""}${format.counted(total, "session")}, ${format.count(live)} live`;
}

export function showList(signal) {
  let [place, listing, polling] = [placeInAddress(), null, null];
  const scroll = addressOf(place) === left.address ? left.scroll : 0;
  const [problem, actionProblem] = [new Problem(), new Problem()];
  const rows = new Rows((label) => addressOf({ label }));
  const count = html("p", { class: "muted", role: "status" });
  const filter = (name, placeholder) => {
    const oninput = ({ target }) => go({ [name]: target.value, page: 1 }, "replaceState", TYPING_MS);
    return html("input", { type: "search", value: place[name], placeholder, dir: "auto", oninput });
  };
  const filters = html(
    "div",
    { class: "card controls", role: "search" },
    field("Search", filter("search", "Name, id or label")),
    field("Label", filter("label", "key=value, or key")),
    html("div", {}, count),
  );
  const empty = html(
    "div",
    { class: "card empty" },
    html("h2", {}, "No sessions yet"),
    html("p", {}, "A session is one equalizer and its stream. Those that your programs open appear here."),
    html("a", { href: "#/playground" }, "Try a simulated link in the playground"),
  );
  const unmatched = html(
    "div",
    { class: "card empty" },
    html("h2", {}, "No session matches"),
    html("a", { href: "#/" }, "Show all"),
  );
  const turner = (text, step) =>
    html(
      "button",
      { class: "repeats", onclick: () => go({ page: Math.max(1, place.page + step) }, "pushState") },
      text,
    );
  const [previous, next, pageNumber] = [turner("Previous", -1), turner("Next", 1), html("span", { class: "muted" })];
  const pager = html("div", { class: "buttons pager" }, pageNumber, previous, next);

  function remember(change, how) {
    place = { ...place, ...change };
    left.address = addressOf(place);
    if (left.address !== (location.hash || "#/")) history[how](null, "", left.address);
  }

  /** Drops any answer that is still on its way for the old place. */
  function go(change, how, delay = 0) {
    remember(change, how);
    polling?.abort();
    polling = new AbortController();
    const here = AbortSignal.any([signal, polling.signal]);
    setTimeout(() => poll(here, problem, refresh, showTrouble), delay);
  }

  async function refresh(deadline) {
    const [began, first] = [performance.now(), !listing];
    listing = await fetchJson("sessions", deadline, place);
    const { total, found, page, pages } = listing;
    if (page !== place.page) remember({ page }, "replaceState");
    rows.show(listing.rows, true);
    setText(count, tally(listing, place.search || place.label));
    setText(pageNumber, `Page ${format.count(page)} of ${format.count(pages)}`);
    [filters.hidden, empty.hidden, unmatched.hidden, pager.hidden] = [
      !total,
      total > 0,
      found > 0 || !total,
      pages < 2,
    ];
    [previous.disabled, next.disabled] = [page === 1, page === pages];
    if (first) scrollTo(0, scroll);
    return Math.min(Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - began)), 4 * REFRESH_MS);
  }

  function showTrouble() {
    if (!listing) return;
    rows.show(listing.rows, false);
    setText(count, "");
  }

  for (const part of [filters, empty, unmatched, rows.element, pager]) part.hidden = true;
  document.title = "Sessions · unsmear";
  signal.addEventListener("abort", () => (left.scroll = scrollY));
  go({}, "replaceState");
  const onclick = () => actionProblem.attempt(askForSession(signal));
  return html(
    "section",
    {},
    html("div", { class: "title" }, heading("Sessions"), html("button", { class: "primary", onclick }, "New session")),
    problem.element,
    actionProblem.element,
    html("div", { class: "stack" }, filters, empty, unmatched, rows.element, pager),
  );
}
