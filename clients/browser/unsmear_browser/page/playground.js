// The playground's controls. A run goes on while another view is shown.

import { field, heading, html, setText } from "./dom.js";
import * as format from "./format.js";
import { Problem } from "./problem.js";
import { Race } from "./race.js";
import { Scoreboard } from "./scoreboard.js";
import { fetchJson, poll } from "./server.js";

const FIRST_CHANNEL = "notch"; // it defeats a linear filter, so the models differ
const CHECK_MS = 1000;
const INTRODUCTION =
  "A simulated link, streamed through this server to auto and to the three networks of Adalı, Ni and Wang. " +
  "Each symbol is predicted first and learned from afterwards. The networks read one linear filter, so they stay close.";

class Playground {
  #channels = [];
  #race = null;
  #running = false;
  #reachable = true;
  #scoreboard = new Scoreboard();
  #problem = new Problem();
  #loadProblem = new Problem();
  #channel = html("select", { onchange: () => this.#choose() });
  #snr = html("input", { type: "number", min: -10, max: 60, step: "any", required: true });
  #start = html("button", { class: "primary", disabled: true }, "Start");
  #flip = html("button", { type: "button", onclick: () => this.#flipChannel() }, "Flip the channel");
  #about = html("p", { class: "muted" });
  #status = html("p", { class: "muted", role: "status" });

  element = html(
    "section",
    {},
    html(
      "div",
      { class: "title" },
      html("div", {}, heading("Playground"), html("p", { class: "muted" }, INTRODUCTION)),
    ),
    this.#loadProblem.element,
    this.#problem.element,
    html(
      "div",
      { class: "stack" },
      html(
        "form",
        { class: "card controls", onsubmit: (event) => this.#toggle(event) },
        field("Channel", this.#channel),
        field("SNR (dB)", this.#snr),
        this.#start,
        this.#flip,
        html("div", {}, this.#about, this.#status),
      ),
      this.#scoreboard.elements,
    ),
  );

  constructor() {
    for (const leaving of ["pagehide", "keyneeded"]) addEventListener(leaving, () => this.end());
  }

  /** The choices are asked for again and again, to notice an outage. */
  enter(signal) {
    const check = async (deadline) => {
      const { channels } = await fetchJson("choices", deadline);
      if (!this.#channels.length) this.#offer(channels);
      this.#setReachable(true);
      return CHECK_MS;
    };
    poll(signal, this.#loadProblem, check, () => this.#setReachable(false));
    this.#show();
  }

  /** Resolves once the run's sessions are deleted. */
  async end() {
    const race = this.#race;
    if (!this.#running) return;
    await race.stop();
    if (race !== this.#race) return;
    this.#running = false;
    this.#show();
  }

  #setReachable(reachable) {
    if (reachable === this.#reachable) return;
    this.#reachable = reachable;
    this.#show();
  }

  #offer(channels) {
    this.#channels = channels;
    this.#channel.append(...channels.map(({ name }) => html("option", { selected: name === FIRST_CHANNEL }, name)));
    this.#start.disabled = false;
    this.#choose();
  }

  #choose() {
    const { description, snr_db } = this.#channels[this.#channel.selectedIndex];
    setText(this.#about, description);
    this.#snr.value = snr_db;
  }

  async #toggle(event) {
    event.preventDefault();
    if (this.#running) return this.end();
    const race = (this.#race = new Race(this.#channels[this.#channel.selectedIndex], this.#snr.valueAsNumber));
    this.#running = true;
    this.#problem.clear();
    this.#show();
    const failure = await race.run(() => this.element.isConnected && this.#show()).catch((error) => error);
    if (race !== this.#race) return;
    await this.end();
    if (failure) this.#problem.show(failure, { lead: "The run ended early: " });
  }

  get #mayFlip() {
    return this.#reachable && this.#race?.mayFlip;
  }

  #flipChannel() {
    if (this.#mayFlip) this.#race.flip();
    this.#show();
  }

  #describe() {
    if (!this.#running) return this.#race?.sent ? `Ended after ${format.counted(this.#race.sent, "symbol")}.` : "";
    return this.#reachable
      ? "Running. Follow a model's name to watch its session."
      : "Paused until the server is back.";
  }

  #show() {
    setText(this.#start, this.#running ? "Stop" : "Start");
    setText(this.#status, this.#describe());
    this.#channel.disabled = this.#snr.disabled = this.#running;
    this.#flip.ariaDisabled = !this.#mayFlip; // unlike `disabled`, this keeps the keyboard's focus
    this.#scoreboard.show(this.#race, this.#running, this.#running && this.#reachable);
  }
}

const playground = new Playground();

export const endRun = () => playground.end();

export function showPlayground(signal) {
  document.title = "Playground · unsmear";
  playground.enter(signal);
  return playground.element;
}
