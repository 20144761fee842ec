// A session's state and figures.

import { html, setPill, setText, showLock } from "./dom.js";
import * as format from "./format.js";

const STEADY_SHARE = 0.99; // of the newest symbols, for a lock to be called whole
// Counts hold in any state. The other figures describe a signal, and are shown only while there is one.
const FIGURES = [
  { name: "Symbols", of: "symbols", text: format.count, isCount: true },
  { name: "SNR after filter", of: "snr_db", text: (value) => format.fixed(value, 1), unit: "dB" },
  { name: "Predicted SER in lock", of: "predicted_ser", text: format.rate },
  { name: "Training SER so far", of: "training_ser", text: format.rate, isCount: true },
  { name: "Information rate", of: "information_rate", text: (value) => format.fixed(value, 3), unit: "bits a symbol" },
  { name: "Carrier offset", of: "carrier_offset", text: format.exponential, unit: "cycles a symbol" },
  { name: "Clock error", of: "clock_error_ppm", text: (value) => format.fixed(value, 0), unit: "ppm" },
];

export class Summary {
  #lock = html("span");
  #activity = html("span", { class: "pill" });
  #model = html("span");
  #reason = html("span");
  #age = html("span", { class: "muted" });
  #values = FIGURES.map(() => [html("span"), html("small")]);

  element = html(
    "div",
    { class: "card summary" },
    html("p", {}, html("span", { role: "status" }, this.#lock, this.#activity, this.#model, this.#reason), this.#age),
    html(
      "dl",
      {},
      FIGURES.map(({ name }, at) => html("div", {}, html("dt", {}, name), html("dd", {}, this.#values[at]))),
    ),
  );

  /** `lockedShare` is that of the newest symbols, if it is known. */
  show({ stats, connected, streaming, idle_seconds }, { following, lockedShare, reachable }) {
    const live = reachable && streaming;
    const partly = following && (lockedShare ?? 1) < STEADY_SHARE;
    if (live && partly) setPill(this.#lock, `Locked ${Math.floor(100 * lockedShare)}% of the time`, "mixed");
    else if (live && following && !stats.locked) setPill(this.#lock, "Between bursts", "good");
    else showLock(this.#lock, stats, live);
    setText(this.#activity, !reachable ? "Out of touch" : connected ? "Client connected" : "No client here");
    setText(this.#model, stats.model);
    setText(this.#reason, stats.resolved || !stats.symbols ? "" : `(${stats.status})`);
    setText(this.#age, reachable && !live && stats.symbols ? `Last active ${format.age(idle_seconds)}` : "");
    this.element.classList.toggle("stale", !live);
    FIGURES.forEach(({ of, text, unit, isCount }, at) => {
      const value = isCount || following ? stats[of] : null;
      setText(this.#values[at][0], text(value));
      setText(this.#values[at][1], unit && value !== null ? ` ${unit}` : "");
    });
  }
}
