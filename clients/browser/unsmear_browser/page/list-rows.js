// The table of sessions.

import { html, isolated, labelParts, setPill, setText, showLock, table } from "./dom.js";
import * as format from "./format.js";

const COLUMNS = ["Session", "Stream", "Lock", "Constellation", "Model", "Symbols", "SNR", "Predicted SER", "Updated"];
const [FIRST_TEXT, FIRST_NUMBER] = [3, 5];

function newRow({ id, name, labels }, addressOfLabel) {
  const link = html("a", { href: `#/sessions/${id}` }, isolated(format.sessionName({ id, name })));
  const chips = Object.entries(labels).map((pair) =>
    html("a", { class: "label-chip", href: addressOfLabel(pair.join("=")) }, labelParts(...pair)),
  );
  const [activity, lock] = [html("span"), html("span")];
  const cells = COLUMNS.slice(FIRST_TEXT).map((_, at) =>
    html("td", { class: at + FIRST_TEXT >= FIRST_NUMBER && "number" }),
  );
  const head = html("th", { scope: "row" }, link, html("div", {}, chips));
  const element = html("tr", {}, head, html("td", {}, activity), html("td", {}, lock), cells);
  function update({ session: { config, stats }, connected, streaming, idle_seconds }, reachable) {
    const live = reachable && streaming;
    setPill(activity, !reachable ? "Unknown" : live ? "Live" : connected ? "Connected" : "Idle", live ? "live" : "");
    showLock(lock, stats, live);
    element.classList.toggle("stale", !live);
    [
      format.constellationName(config),
      config.model.kind,
      format.count(stats.symbols),
      format.fixed(stats.locked ? stats.snr_db : null, 1, " dB"),
      format.rate(stats.locked ? stats.predicted_ser : null),
      format.age(reachable ? idle_seconds : null),
    ].forEach((text, at) => setText(cells[at], text));
  }
  return { element, update };
}

export class Rows {
  #body = html("tbody");
  #rows = new Map(); // kept between refreshes, so that the keyboard's focus stays where it is
  #addressOfLabel;

  element = table("Sessions", COLUMNS, FIRST_NUMBER, this.#body);

  constructor(addressOfLabel) {
    this.#addressOfLabel = addressOfLabel;
  }

  show(entries, reachable) {
    const [old, focused] = [this.#rows, document.activeElement];
    const rowOf = (session) => old.get(session.id) ?? newRow(session, this.#addressOfLabel);
    this.#rows = new Map(entries.map(({ session }) => [session.id, rowOf(session)]));
    for (const [id, { element }] of old) if (!this.#rows.has(id)) element.remove();
    entries.forEach((entry, at) => {
      const [{ element, update }, there] = [this.#rows.get(entry.session.id), this.#body.children[at] ?? null];
      if (there !== element) this.#body.insertBefore(element, there);
      update(entry, reachable);
    });
    if (this.#body.contains(focused)) focused.focus({ preventScroll: true }); // a row that moves loses it
    this.element.hidden = !entries.length;
  }
}
