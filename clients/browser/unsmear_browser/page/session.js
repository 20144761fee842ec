// One session, live.

import { ask } from "./dialog.js";
import { field, heading, html, isolated, labelParts, select } from "./dom.js";
import * as format from "./format.js";
import { howToStream } from "./hint.js";
import { History } from "./history.js";
import { listAddress } from "./list.js";
import { Problem } from "./problem.js";
import { fetchJson, poll, server } from "./server.js";
import { Charts } from "./session-charts.js";
import { Summary } from "./summary.js";

const REFRESH_MS = 500;
const BURST_SECONDS = 3; // for which a burst that has ended still counts as the signal
const REPLICA_TRIES = 20; // at random among four replicas, all of them miss one time in 300

function actions(session, problem) {
  const name = format.sessionName(session);
  const confirm = (verb, consequence, act, done) => () => {
    const content = [html("strong", {}, isolated(name)), html("p", {}, consequence)];
    ask({ title: `${verb} this session?`, content, verb, danger: true, act, done });
  };
  const reset = confirm("Reset", "It forgets what it has learned, and its client is disconnected.", () =>
    server().reset(session.id),
  );
  const remove = confirm(
    "Delete",
    "Its model is lost for good, and its client is disconnected.",
    () => server().delete(session.id),
    () => (location.hash = listAddress()),
  );
  async function save() {
    const href = URL.createObjectURL(new Blob([await server().snapshot(session.id)]));
    html("a", { href, download: `${name}.model` }).click();
    URL.revokeObjectURL(href);
  }
  return [
    html("button", { onclick: () => problem.attempt(save(), "Nothing was exported: ") }, "Export"),
    html("button", { onclick: reset }, "Reset"),
    html("button", { class: "danger", onclick: remove }, "Delete"),
  ];
}

function describe({ config, labels }) {
  const notes = Object.entries(labels).map((pair) => html("span", { class: "label-chip" }, labelParts(...pair)));
  const rate = `${config.samples_per_symbol} sample${config.samples_per_symbol === 1 ? "" : "s"} a symbol`;
  return [format.constellationName(config), ...[rate, ...notes].flatMap((note) => [" · ", note])];
}

/** A choice among the streams and one among the channels, where there are several. */
function partChoices(config, choose) {
  return Object.entries({ Stream: config.streams, Channel: config.channels }).flatMap(([label, count]) => {
    const choice = select(label.toLowerCase(), [...Array(count).keys()].map(String), "0");
    choice.addEventListener("change", () => choose(choice.name, choice.selectedIndex));
    return count > 1 ? [field(label, choice)] : [];
  });
}

/** Behind a balancer each call may reach another replica, and only one has the stream: look for it before giving up. */
async function fetchView(id, part, last, signal) {
  const fetchOne = (stored) => fetchJson(`sessions/${id}`, signal, { ...part, seen: last?.stats.symbols, stored });
  for (let tries = last?.connected ? REPLICA_TRIES : 0; tries > 0; tries--) {
    const view = await fetchOne(false);
    if (view) return view;
  }
  return fetchOne(true);
}

export function showSession(signal, id) {
  const [problem, actionProblem, summary, charts] = [new Problem(), new Problem(), new Summary(), new Charts()];
  const title = heading("Session");
  const [about, buttons] = [html("p", { class: "muted" }), html("div", { class: "buttons" })];
  const hint = html("div", { class: "card", hidden: true });
  const parts = html("div", { class: "buttons", hidden: true });
  const body = html("div", { class: "stack", hidden: true }, parts, summary.element, hint, charts.elements);
  let [session, last, history] = [null, null, new History()];
  let part = { stream: 0, channel: 0 };
  let shown = part;

  async function introduce(deadline) {
    session = await server().get(id, { signal: deadline });
    title.replaceChildren(isolated(format.sessionName(session)));
    document.title = `${title.textContent} · unsmear`;
    about.append(...describe(session));
    buttons.append(...actions(session, actionProblem));
    parts.append(...partChoices(session.config, (name, number) => (part = { ...part, [name]: number })));
    parts.hidden = !parts.children.length;
    hint.append(...howToStream(session));
  }

  function add(view) {
    if (history.startsOver(view)) history = new History();
    history.add(view);
    body.hidden = false;
    hint.hidden = view.connected || view.stats.symbols > 0;
    if (view.filter) charts.drawFilter(view.filter);
    charts.drawHistory(history);
  }

  function showState(reachable) {
    const lockedShare = history.lockedShare(BURST_SECONDS);
    const following = last.stats.locked || (lockedShare !== null && history.endsLocked);
    summary.show(last, { following, lockedShare, reachable });
    charts.drawSignal(history, last, following, reachable && last.connected && last.streaming);
  }

  async function refresh(deadline) {
    try {
      if (!session) await introduce(deadline);
      const asked = part;
      const view = await fetchView(id, asked, asked === shown ? last : null, deadline);
      if (asked !== shown) [shown, last, history] = [asked, null, new History()];
      if (view.taken_at !== last?.taken_at) add((last = view));
      showState(true);
      return REFRESH_MS;
    } catch (error) {
      if (error.code !== "not_found") throw error;
      const back = html("a", { href: listAddress() }, "Back to the sessions");
      const why = html("p", {}, "It was deleted, has expired or never existed.");
      body.replaceChildren(html("div", { class: "card empty" }, html("h2", {}, "No such session"), why, back));
      body.hidden = false;
      buttons.replaceChildren();
    }
  }

  poll(signal, problem, refresh, () => last && showState(false));
  const top = html("div", { class: "title" }, html("div", {}, title, about), buttons);
  return html("section", {}, top, problem.element, actionProblem.element, body);
}
