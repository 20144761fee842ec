// The charts of one session.

import { Chart } from "./chart.js";
import { html } from "./dom.js";
import { responsePlot, signalPlot, tapsPlot } from "./plots.js";

const elementOf = (chart) => chart.element;

export class Charts {
  #received = new Chart("Received");
  #equalized = new Chart("Equalized");
  #taps = new Chart("Learned taps");
  #response = new Chart("Learned response");
  #confidence = new Chart("Confidence", "short");
  #errors = new Chart("Error rate", "short");
  #loss = new Chart("Log loss", "short");

  elements = [
    html("div", { class: "grid-4" }, [this.#received, this.#equalized, this.#taps, this.#response].map(elementOf)),
    html("div", { class: "grid-3" }, [this.#confidence, this.#errors, this.#loss].map(elementOf)),
  ];

  drawFilter(filter) {
    if (!filter.taps.re.length && !filter.feedback.re.length) {
      return [this.#taps, this.#response].forEach((chart) => chart.showEmpty("Nothing learned yet"));
    }
    this.#taps.draw(tapsPlot(filter));
    this.#response.draw(responsePlot(filter));
  }

  /** `following` is whether the equalizer has a signal, and `live` whether samples are arriving here. */
  drawSignal({ received, equalized }, view, following, live) {
    const waiting = view.connected ? "Waiting for samples" : "Shown while a client streams here";
    if (received) this.#received.draw(signalPlot(received, "quiet"));
    else this.#received.showEmpty(waiting);
    if (equalized && following) this.#equalized.draw(signalPlot(equalized, "one", view.points));
    else if (view.oversized) this.#equalized.showEmpty("The frames are too large to show");
    else this.#equalized.showEmpty(received && !following ? "No lock" : waiting);
    for (const chart of [this.#received, this.#equalized]) chart.element.classList.toggle("stale", !live && !!received);
  }

  drawHistory(history) {
    if (!history.moments.length) {
      return [this.#confidence, this.#errors, this.#loss].forEach((chart) => chart.showEmpty("No new symbols yet"));
    }
    const bands = [
      { style: "band", name: "no lock", stretches: history.unlocked },
      { style: "uncounted", name: "not watched", stretches: history.uncounted },
    ];
    const shared = { x: { label: "Symbol", range: history.range, whole: true }, bands };
    const both = (name) => [
      { shape: "line", style: "one", name: "predicted", points: history.line(`predicted${name}`) },
      { shape: "dots", style: "two", name: "on training", points: history.dots(`measured${name}`) },
    ];
    const confidence = history.line("confidence");
    const least = Math.min(0.99, ...confidence.map(([, value]) => value ?? 1));
    const worst = Math.max(0.01, ...both("Loss").flatMap(({ points }) => points.map(([, value]) => value)));
    this.#confidence.draw({
      ...shared,
      y: { label: "Mean top posterior", range: [Math.max(0, 1 - 1.1 * (1 - least)), 1] },
      series: [{ shape: "line", style: "one", points: confidence }],
    });
    const rates = { label: "Errors a symbol", range: [1e-6, 1], log: true };
    this.#errors.draw({ ...shared, y: rates, series: both("Errors") });
    this.#loss.draw({ ...shared, y: { label: "Log loss (bits)", range: [0, 1.1 * worst] }, series: both("Loss") });
  }
}
