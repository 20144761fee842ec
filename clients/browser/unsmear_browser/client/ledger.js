// Which requests have been sent, answered and made durable: the bookkeeping of exact resume, with no I/O.

import { UnsmearError } from "./errors.js";
import { setNumbers } from "./frames.js";
import { fromSymbol, joined } from "./results.js";

const WINDOW = 8; // requests in flight; later ones wait here
const MAX_KEPT_BYTES = 256 * 2 ** 20; // of requests that are not durable; past it the stream waits for a checkpoint

export const behind = (refusal) =>
  new UnsmearError("out_of_sequence", `an earlier call was refused: ${refusal.message}`);

/**
 * An entry is {frame, numbered, resolve, reject}. `frame` is binary, or the type of a text request. Entries without
 * `resolve` are the ledger's own: replays of answered requests, and checkpoints.
 */
export class Ledger {
  #unsent = [];
  #inFlight = [];
  #kept = []; // {frame, seq} of what is answered and not durable
  #keptBytes = 0;
  #sent;
  #durable;
  #nextSymbol;
  #early = []; // results that a replay gave before their time

  constructor({ seq, start, position }) {
    this.answered = this.#sent = this.#durable = seq;
    this.#nextSymbol = start;
    this.position = position;
  }

  get settled() {
    return !this.#unsent.length && !this.#inFlight.length;
  }

  /** Whether the next answer is to a checkpoint that the caller asked for. */
  get awaitsCheckpoint() {
    return this.#inFlight[0]?.frame === "checkpoint" && Boolean(this.#inFlight[0].reject);
  }

  add(entry) {
    this.#unsent.push(entry);
  }

  /** The frames that may go out now. */
  *due() {
    while (this.#unsent.length && this.#inFlight.length < WINDOW) {
      const full = this.#keptBytes > MAX_KEPT_BYTES && this.#unsent[0].numbered && this.#unsent[0].resolve;
      if (full && this.#inFlight.length) return;
      const entry = full ? { frame: "checkpoint" } : this.#unsent.shift();
      if (entry.numbered) setNumbers(entry.frame, (entry.seq = ++this.#sent), Math.min(this.answered, entry.seq - 1));
      this.#inFlight.push(entry);
      yield typeof entry.frame === "string" ? JSON.stringify({ type: entry.frame, ack: this.answered }) : entry.frame;
    }
  }

  /** Settles the oldest request in flight. Returns whether that was progress, which a replay alone is not. */
  land(answer) {
    const [entry, durable] = [this.#inFlight[0], this.#durable];
    if (!entry) throw new UnsmearError("bad_answer", "the server answered a request that was not made");
    if (answer instanceof UnsmearError) this.#refuse(entry, answer);
    else if (entry.numbered) this.#accept(entry, answer);
    else entry.resolve?.(answer);
    this.#inFlight.shift();
    this.#confirm(answer.durable ?? 0);
    return Boolean(entry.resolve) || this.#durable > durable;
  }

  #accept({ frame, seq, resolve }, answer) {
    if (answer.seq !== seq || answer.start > this.#nextSymbol) {
      throw new UnsmearError("bad_answer", `answer ${answer.seq} at symbol ${answer.start} is out of order`);
    }
    // By symbol and not by request: another release or CPU may replay the same symbols in other answers.
    const fresh = fromSymbol(answer, this.#nextSymbol);
    this.#nextSymbol += fresh.count;
    if (!resolve) return void (fresh.count && this.#early.push(fresh));
    [this.answered, this.position] = [seq, answer.position];
    this.#kept.push({ frame, seq });
    this.#keptBytes += frame.byteLength;
    resolve(joined([...this.#early.splice(0), fresh]));
  }

  #refuse(entry, error) {
    if (!entry.reject) {
      throw new UnsmearError("cannot_resume", `request ${entry.seq} was accepted once, and refused when replayed`);
    }
    entry.reject(error);
    if (!entry.numbered || entry.withdrawn) return;
    // The server refuses those in flight behind it too, so that the stream never runs on past a gap.
    this.#sent = entry.seq - 1;
    for (const later of [...this.#inFlight, ...this.#unsent].filter(({ numbered }) => numbered)) {
      later.withdrawn = true;
      later.reject(behind(error));
    }
    this.#unsent = this.#unsent.filter(({ withdrawn }) => !withdrawn);
  }

  #confirm(durable) {
    this.#durable = Math.max(this.#durable, durable);
    while (this.#kept[0]?.seq <= durable) this.#keptBytes -= this.#kept.shift().frame.byteLength;
  }

  /** A new connection goes on from request `seq`: everything after it is to be sent again. */
  rewind(seq) {
    if (seq < this.#durable || seq > this.answered) {
      const message = `the server is at request ${seq}, but had stored ${this.#durable}: was a backup restored?`;
      throw new UnsmearError("cannot_resume", message);
    }
    this.#confirm(seq);
    const replays = this.#kept.map(({ frame }) => ({ frame, numbered: true }));
    if (replays.length) replays.push({ frame: "checkpoint" }); // so that short connections get further each time
    this.#unsent = [...replays, ...this.#takeOwed()];
    this.#sent = seq;
  }

  abandon(error) {
    for (const entry of this.#takeOwed()) entry.reject(error);
    this.#confirm(Infinity);
  }

  #takeOwed() {
    return [...this.#inFlight.splice(0), ...this.#unsent.splice(0)].filter((entry) => entry.reject && !entry.withdrawn);
  }
}
