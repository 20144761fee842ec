// The table and the charts of one playground run.

import { Chart } from "./chart.js";
import { html, setText, showLock, table } from "./dom.js";
import * as format from "./format.js";
import { signalPlot } from "./plots.js";
import { MODELS } from "./race.js";

const STYLES = ["one", "two", "three", "four"];
const COLUMNS = [
  "Model",
  "What it is",
  "Lock",
  "Recent SER",
  "Log loss (bits)",
  "Errors since flip",
  "Recovered after",
];
const FIRST_NUMBER = 3;
const ABOUT = {
  auto: "Picks its own structure, often a trellis over sequences of symbols",
  lre: "A network that learns the probability of each bit",
  softmax: "A network that learns the probability of each symbol",
  mse: "A network that learns the symbol's value, by squared error",
};
const TITLES = { lre: "Posterior mean", softmax: "Posterior mean" }; // these have no filter output
const SHOWN_SYMBOLS = 10000;

function recovery(runner, race, running) {
  if (!runner) return format.count(null);
  if (!race.flips.length) return "Not flipped";
  if (runner.recoveredAfter === null) return running ? "Not yet" : "Never recovered";
  return format.counted(runner.recoveredAfter, "symbol");
}

export class Scoreboard {
  #caption = html("h2");
  #errors = new Chart("Error rate");
  #loss = new Chart("Log loss");
  #received = new Chart("Received", "short");
  #equalized = MODELS.map((model) => new Chart(`${TITLES[model] ?? "Equalized"}, ${model}`, "short"));
  #rows = MODELS.map((model, at) => ({
    link: html("a", { class: `key ${STYLES[at]}` }, model),
    about: html("td", { class: "remark" }, ABOUT[model]),
    pill: html("span"),
    cells: COLUMNS.slice(FIRST_NUMBER).map(() => html("td", { class: "number" })),
  }));

  get elements() {
    const rows = this.#rows.map(({ link, about, pill, cells }) =>
      html("tr", {}, html("th", { scope: "row" }, link), about, html("td", {}, pill), cells),
    );
    return [
      this.#caption,
      html("div", { class: "grid-2" }, this.#errors.element, this.#loss.element),
      table("Models", COLUMNS, FIRST_NUMBER, html("tbody", {}, rows)),
      html(
        "div",
        { class: "grid-5" },
        [this.#received, ...this.#equalized].map((chart) => chart.element),
      ),
    ];
  }

  /** `live` is false while a run waits for the server. */
  show(race, running, live) {
    this.#caption.hidden = !race;
    if (race) setText(this.#caption, `${running ? "This" : "Last"} run: ${race.channel.name} at ${race.snr} dB`);
    const waiting = running ? "Starting…" : "Press Start";
    this.#rows.forEach(({ link, pill, cells }, at) => {
      const runner = race?.runners[at];
      if (runner && running) link.href = `#/sessions/${runner.equalizer.sessionId}`;
      else link.removeAttribute("href");
      showLock(pill, { symbols: runner?.symbols, locked: runner?.locked, resolved: true }, live);
      [
        format.rate(runner?.recent("errors")),
        format.fixed(runner?.recent("loss"), 3),
        format.count(runner?.errorsSinceFlip),
        recovery(runner, race, running),
      ].forEach((text, column) => setText(cells[column], text));
      if (runner?.equalized) this.#equalized[at].draw(signalPlot(runner.equalized, STYLES[at]));
      else this.#equalized[at].showEmpty(runner?.symbols ? "No lock" : waiting);
    });
    if (!race?.received) return [this.#errors, this.#loss, this.#received].forEach((chart) => chart.showEmpty(waiting));
    this.#received.draw(signalPlot(race.received, "quiet"));
    const end = Math.max(race.sent, SHOWN_SYMBOLS);
    const curves = (name) => ({
      x: { label: "Symbol", range: [end - SHOWN_SYMBOLS, end] },
      marks: race.flips.map((at) => [at, "flip"]),
      series: race.runners.map(({ model, curve }, at) => ({
        shape: "line",
        name: model,
        style: STYLES[at],
        points: curve.map((point) => [point.symbols, point[name]]),
      })),
    });
    this.#errors.draw({ ...curves("errors"), y: { label: "Errors a symbol", range: [1e-3, 1], log: true } });
    this.#loss.draw({ ...curves("loss"), y: { label: "Log loss (bits)", range: [1e-3, 10], log: true } });
  }
}
