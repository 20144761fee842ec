// One run of the playground: a simulated link, streamed to a session for each model and scored against what was sent.

import { server, sleep } from "./server.js";

export const MODELS = ["auto", "lre", "softmax", "mse"];

const CHUNK_SYMBOLS = 100;
const CHUNK_MS = 80;
const SCORED_SYMBOLS = 200; // for one point of a curve
const RECENT_POINTS = 10;
const RECOVERY_SYMBOLS = 32; // right in a row: no luck, yet usual at a low SNR
const FLIP_SYMBOLS = 500; // between flips, at least: a sooner one would undo the first before any model saw it
const SHOWN_SYMBOLS = 1200;
const EXPIRY_SECONDS = 10; // the server removes the sessions of a page that crashed
const DELETE_MS = 3000; // and those that it is not asked to in this time
const LEAST_PROBABILITY = 2 ** -30;

async function fetchLink(sessions, channel, snr, flipped) {
  const response = await sessions.request("page/link", { query: { channel: channel.name, snr_db: snr, flipped } });
  const body = await response.arrayBuffer();
  const symbolsAt = body.byteLength - 2 * channel.symbols;
  return { samples: new Float32Array(body, 0, symbolsAt / 4), symbols: new Uint16Array(body, symbolsAt) };
}

function asSignal(values, complex) {
  const part = (offset) => values.filter((_, at) => at % 2 === offset);
  return complex ? { re: part(0), im: part(1) } : { re: values, im: null };
}

class Runner {
  curve = []; // {symbols, errors, loss}, the last two as means
  symbols = 0;
  locked = false;
  errorsSinceFlip = null; // until there is a result from after a flip
  recoveredAfter = null;
  equalized = null;
  #values = [];
  #rightInARow = 0;
  #ending = null;
  #sums = { errors: 0, loss: 0 };

  constructor(model, equalizer) {
    this.model = model;
    this.equalizer = equalizer;
  }

  /** Not `close`: a page that is closing cannot wait for the calls in flight. */
  end(sessions) {
    this.#ending ??= sessions.delete(this.equalizer.sessionId);
    this.equalizer.disconnect();
    return this.#ending;
  }

  flipped() {
    [this.errorsSinceFlip, this.recoveredAfter, this.#rightInARow] = [null, null, 0];
  }

  recent(name) {
    const points = this.curve.slice(-RECENT_POINTS);
    return points.length ? points.reduce((sum, point) => sum + point[name], 0) / points.length : null;
  }

  /** Without lock a result is a guess, and is scored as one. */
  score({ start, count, symbols, posteriors, equalized, locked, columns }, sent, flippedAt) {
    for (let at = 0; at < count && start + at < sent.length; at++) {
      const index = start + at;
      const wrong = Number(symbols[at] !== sent[index]);
      this.#sums.errors += wrong;
      this.#sums.loss -= Math.log2(Math.max(posteriors[at * columns.posteriors + sent[index]], LEAST_PROBABILITY));
      if (index >= flippedAt) {
        this.errorsSinceFlip += wrong;
        this.#rightInARow = locked[at] && !wrong && index > flippedAt ? this.#rightInARow + 1 : 0;
        if (this.#rightInARow === RECOVERY_SYMBOLS) this.recoveredAfter ??= index + 1 - RECOVERY_SYMBOLS - flippedAt;
      }
      this.locked = Boolean(locked[at]);
      if (this.locked) this.#values.push(...equalized.subarray(at * columns.equalized, (at + 1) * columns.equalized));
      this.symbols = index + 1;
      if (this.symbols % SCORED_SYMBOLS === 0) {
        const { errors, loss } = this.#sums;
        this.curve.push({ symbols: this.symbols, errors: errors / SCORED_SYMBOLS, loss: loss / SCORED_SYMBOLS });
        this.#sums = { errors: 0, loss: 0 };
      }
    }
    this.#values = this.locked ? this.#values.slice(-SHOWN_SYMBOLS * columns.equalized) : [];
    this.equalized = this.#values.length ? asSignal(this.#values, columns.equalized === 2) : null;
  }
}

export class Race {
  runners = [];
  flips = [];
  sent = 0;
  received = null;
  #sessions = server(); // with the key of now, which deleting its sessions needs
  #stopped = false;
  #streaming = null;

  constructor(channel, snr) {
    this.channel = channel;
    this.snr = snr;
  }

  /** Resolves when the link ends. A lost connection only pauses it. */
  run(onProgress) {
    return (this.#streaming = this.#stream(onProgress));
  }

  get mayFlip() {
    return !this.#stopped && this.sent > 0 && this.sent >= (this.flips.at(-1) ?? -Infinity) + FLIP_SYMBOLS;
  }

  flip() {
    this.flips.push(this.sent - Math.ceil(this.channel.delay)); // the symbol now arriving
    for (const runner of this.runners) runner.flipped();
  }

  /** Resolves once the sessions are deleted, one that is still being created included. */
  stop() {
    this.#stopped = true;
    const endAll = () => Promise.allSettled(this.runners.map((runner) => runner.end(this.#sessions)));
    return Promise.race([Promise.allSettled([endAll(), this.#streaming]).then(endAll), sleep(DELETE_MS)]);
  }

  async #stream(onProgress) {
    try {
      const fetching = [false, true].map((flipped) => fetchLink(this.#sessions, this.channel, this.snr, flipped));
      const links = await Promise.all(fetching);
      await this.#connect();
      while (!this.#stopped && this.sent < this.channel.symbols) {
        await Promise.all([this.#send(links[this.flips.length % 2]), sleep(CHUNK_MS)]);
        onProgress();
      }
    } catch (error) {
      if (!this.#stopped) throw error;
    }
  }

  async #connect() {
    const run = Math.random().toString(16).slice(2, 8);
    for (const model of MODELS) {
      if (this.#stopped) return;
      const equalizer = await this.#sessions.connect({
        ...this.channel.settings,
        model,
        name: `playground-${run}-${model}`,
        labels: { playground: this.channel.name },
        expire_after: EXPIRY_SECONDS,
        outputs: ["symbols", "posteriors", "equalized", "locked"],
      });
      this.runners.push(new Runner(model, equalizer));
    }
  }

  async #send({ samples, symbols }) {
    const { complex, settings } = this.channel;
    const place = (symbol) => Math.ceil(symbol * settings.samples_per_symbol) * (complex ? 2 : 1);
    const [from, to] = [this.sent, (this.sent += CHUNK_SYMBOLS)];
    const chunk = samples.subarray(place(from), place(to));
    this.received = asSignal([...samples.subarray(place(Math.max(0, to - SHOWN_SYMBOLS)), place(to))], complex);
    await Promise.all(
      this.runners.map(async (runner) => {
        const result = await runner.equalizer.process(
          complex ? { iq: chunk } : chunk,
          symbols.subarray(from, to),
          from,
        );
        runner.score(result, symbols, this.flips.at(-1) ?? Infinity);
      }),
    );
  }
}
