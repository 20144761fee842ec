// A stream of requests and answers that outlasts its connections.

import { UnsmearError } from "./errors.js";
import { decodeDecisions } from "./frames.js";
import { Ledger } from "./ledger.js";

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [50, 2000]; // between attempts
const SILENCE_MS = 60_000; // a script cannot see the server's pings, so this must outlast a slow frame
const REQUEST_FAULTS = ["bad_frame", "bad_input", "too_large", "out_of_sequence", "unavailable"];
const CLOSE_FAULTS = {
  4400: "bad_request",
  4404: "not_found",
  4409: "superseded",
  4410: "cannot_resume",
  4500: "failed",
};
const BROKE_THE_RULES = [1002, 1003, 1007, 1008, 1009]; // close codes that the same frames would earn again

function closeError(code) {
  if (code >= 4000 || BROKE_THE_RULES.includes(code)) {
    return new UnsmearError(CLOSE_FAULTS[code] ?? "closed", `the server closed the connection with code ${code}`);
  }
  return new UnsmearError("disconnected", code === 1012 ? "the server stopped" : "the connection was lost");
}

export class Channel {
  failure = null; // once set, every request fails with it
  #url;
  #protocols;
  #retryFor;
  #client = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  #attempt = 0;
  #ledger = null;
  #socket = null;
  #open = false; // whether the socket's `ready` has come
  #timer = null; // for the next attempt or, with a socket, for its next answer
  #outage = null; // {since, pause}, until there is progress
  #attaching;

  constructor(url, protocols, retryFor) {
    [this.#url, this.#protocols, this.#retryFor] = [url, protocols, retryFor];
    this.ready = new Promise((resolve, reject) => {
      this.#attaching = { resolve, reject };
      this.#connect();
    });
  }

  /** The index that the next label has by default, as of the last answer. */
  get position() {
    return this.#ledger.position;
  }

  /** `frame` is binary, or the type of a text request. One that changes the stream is `numbered`. */
  request(frame, numbered = false) {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure;
      this.#ledger.add({ frame, numbered, resolve, reject });
      if (this.#open) this.#send();
      else if (!this.#timer) this.#connect();
    });
  }

  end(error) {
    this.failure ??= error;
    this.#hangUp();
    this.#attaching.reject(error);
    this.#ledger?.abandon(error);
  }

  #connect() {
    const ack = this.#ledger ? `&ack=${this.#ledger.answered}` : "";
    const query = `client=${this.#client}&attempt=${++this.#attempt}${ack}`;
    const socket = (this.#socket = new WebSocket(`${this.#url}?${query}`, this.#protocols));
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      try {
        this.#receive(typeof data === "string" ? JSON.parse(data) : decodeDecisions(data));
      } catch (error) {
        this.#lose(error);
      }
    };
    socket.onclose = socket.onerror = ({ code }) => this.#lose(closeError(code));
    this.#expectAnswer();
  }

  #receive(answer) {
    if (answer.type === "ready") {
      if (this.#ledger) this.#ledger.rewind(answer.seq);
      else this.#ledger = new Ledger(answer);
      this.#open = true;
      this.#attaching.resolve(answer);
    } else {
      const error = answer.type === "error" && new UnsmearError(answer.code, answer.message);
      if (error && !(this.#open && REQUEST_FAULTS.includes(error.code))) throw error;
      if (error.code === "unavailable" && !this.#ledger.awaitsCheckpoint) throw error;
      if (this.#ledger.land(error || answer)) this.#outage = null;
    }
    this.#stopTimer();
    this.#send();
  }

  #send() {
    for (const frame of this.#ledger.due()) this.#socket.send(frame);
    if (!this.#timer && !this.#ledger.settled) this.#expectAnswer();
  }

  #expectAnswer() {
    this.#timer = setTimeout(() => this.#lose(new UnsmearError("disconnected", "the server fell silent")), SILENCE_MS);
  }

  /** With nothing owed, the next request reconnects: an idle client keeps no process alive. */
  #lose(error) {
    const passing = error.code === "disconnected" || error.code === "unavailable";
    if (!passing || !this.#ledger || !this.#retryFor) return this.end(error);
    this.#hangUp();
    if (this.#ledger.settled) return void (this.#outage = null);
    const outage = (this.#outage ??= { since: performance.now(), pause: FIRST_PAUSE_MS });
    if (performance.now() - outage.since >= 1000 * this.#retryFor) {
      return this.end(
        new UnsmearError("disconnected", `${error.message}, and ${this.#retryFor} s of trying did not help`),
      );
    }
    // At random, so that clients do not return together.
    this.#timer = setTimeout(() => this.#connect(), (outage.pause * (1 + Math.random())) / 2);
    outage.pause = Math.min(2 * outage.pause, LONGEST_PAUSE_MS);
  }

  #hangUp() {
    const socket = this.#socket;
    this.#stopTimer();
    [this.#socket, this.#open] = [null, false];
    if (!socket) return;
    socket.onmessage = socket.onclose = socket.onerror = null;
    socket.close();
  }

  #stopTimer() {
    clearTimeout(this.#timer);
    this.#timer = null;
  }
}
