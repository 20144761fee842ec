// A session's stream: takes each call whole and at once, and settles the calls in order.

import { UnsmearError } from "./errors.js";
import { encodeChunk, encodeRequest } from "./frames.js";
import { behind } from "./ledger.js";
import { Cutter } from "./pieces.js";
import { joined } from "./results.js";

const ignore = () => {};
const copyOf = (array) => Uint8Array.prototype.slice.call(array); // the `slice` of Node's buffers makes no copy

export class RemoteEqualizer {
  #channel;
  #cutter;
  #outputs;
  #discard;
  #calls = 0;
  #refusal = { through: 0 }; // the last one's error, and the last call made before the caller could know of it
  #issued = Promise.resolve(); // once every call so far is in the channel
  #settled = Promise.resolve(); // once every call so far has its outcome
  #closing = null;

  constructor(channel, session, outputs, discard) {
    this.sessionId = session.id;
    this.config = session.config;
    this.ready = channel.ready;
    [this.#channel, this.#outputs, this.#discard] = [channel, [...outputs], discard];
    this.#cutter = new Cutter(session.config, outputs);
  }

  process(samples, training, trainingStart) {
    try {
      const chunk = this.#cutter.chunk(samples, training, trainingStart);
      if (this.#cutter.needsCheck(chunk)) {
        const [values, labels] = [chunk.values, chunk.labels].map(copyOf);
        return this.#advance(() => this.#checked({ ...chunk, values, labels }));
      }
      return this.#advance(this.#frames(chunk));
    } catch (error) {
      return this.#advance(() => Promise.reject(error));
    }
  }

  flush() {
    return this.#advance([encodeRequest({ type: "flush", outputs: this.#outputs })]);
  }

  stats() {
    return this.#inTurn(
      () => [this.#channel.request("stats")],
      ([answer]) => answer.stats,
    );
  }

  checkpoint() {
    return this.#inTurn(async (earlier) => {
      await earlier; // so that it acknowledges every earlier answer
      return [this.#channel.request("checkpoint")];
    }, ignore);
  }

  close() {
    this.#closing ??= (async () => {
      try {
        await (this.#discard ? this.#finishAndDiscard() : this.#channel.failure || this.checkpoint());
      } catch (error) {
        if (error.code !== "not_found" && error.code !== "superseded") throw error; // no longer ours to save
      } finally {
        this.disconnect();
      }
    })();
    return this.#closing;
  }

  disconnect() {
    this.#channel.end(new UnsmearError("closed", "this connection has been closed"));
  }

  async #finishAndDiscard() {
    await this.stats().catch(ignore); // answered after every earlier call
    if (this.#channel.failure?.code !== "superseded") await this.#discard();
  }

  #frames(chunk) {
    const pieces = this.#cutter.cut(chunk, this.#channel.position);
    return Array.from(pieces, (piece) => encodeChunk("samples", piece, this.#outputs));
  }

  async #checked(chunk) {
    for (const part of this.#cutter.checks(chunk, this.#channel.position)) {
      await this.#channel.request(encodeChunk("check", part, []));
    }
    return this.#frames(chunk);
  }

  /** `frames` is a list, or a function that makes one once the earlier calls have shown where the stream stands. */
  #advance(frames) {
    const call = ++this.#calls;
    const issue = async (earlier) => {
      const held = typeof frames === "function";
      if (held) await earlier;
      if (call <= this.#refusal.through) throw this.#channel.failure ?? behind(this.#refusal.error);
      try {
        return (held ? await frames() : frames).map((frame) => this.#channel.request(frame, true));
      } catch (error) {
        throw this.#withdraw(error);
      }
    };
    return this.#inTurn(issue, joined, (error) => call > this.#refusal.through && this.#withdraw(error));
  }

  /** Has the calls that still wait here fail too, so that the stream never runs past a gap. */
  #withdraw(error) {
    this.#refusal = { error, through: this.#calls };
    return error;
  }

  /** `issue` makes a call's requests, and `finish` makes its value from their answers. */
  #inTurn(issue, finish, onFailure = ignore) {
    const earlier = this.#settled;
    const requests = this.#issued.then(() => issue(earlier));
    const outcome = requests.then((answers) => Promise.all(answers)).then(finish);
    this.#issued = requests.then(ignore, ignore);
    this.#settled = Promise.all([earlier, outcome.catch(onFailure)]).then(ignore);
    return earlier.then(() => outcome);
  }
}
