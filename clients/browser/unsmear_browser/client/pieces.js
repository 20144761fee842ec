// Cuts a large chunk into frames, and says what the server must check first for it to be taken whole or not at all.

import { badInput } from "./errors.js";
import { chunkOf, UNKNOWN } from "./frames.js";

const PIECE_BYTES = 2 ** 20; // of a request and its answer: small enough that the pieces of one call overlap
const MAX_PIECE_LABELS = 2 ** 20;
const MAX_LABEL_LEAD = 2 ** 22; // symbols by which the server lets labels lead their samples

const rows = (array, width, start, stop) => array.subarray(start * width, stop * width);

function pointCount(constellation) {
  if (typeof constellation !== "string") return constellation.length;
  return { bpsk: 2, nrz: 2, qpsk: 4 }[constellation] ?? Number(constellation.match(/\d+$/)?.[0] ?? 256);
}

/** The first sample that a burst of real ones would refuse, or -1. */
function firstComplex({ parts, width, values }) {
  for (let at = 0; parts === 2 && at < values.length; at += 2) {
    if (values[at + 1] !== 0 && Number.isFinite(values[at]) && Number.isFinite(values[at + 1])) return Math.floor(at / width);
  }
  return -1;
}

export class Cutter {
  #points;
  #rate;
  #sizes;
  #answerBytes; // for each sample, at most

  constructor({ constellation, samples_per_symbol, channels = 1, streams = 1 }, outputs) {
    const points = (this.#points = pointCount(constellation));
    const sizes = { posteriors: 4 * points, llrs: 4 * Math.log2(points), equalized: 8 };
    this.#rate = samples_per_symbol;
    this.#sizes = { channels, streams };
    this.#answerBytes = (streams * outputs.reduce((sum, output) => sum + (sizes[output] ?? 2), 0)) / this.#rate;
  }

  chunk(samples, training, trainingStart) {
    if (training?.BYTES_PER_ELEMENT === 1 && this.#points === 256) {
      throw badInput("8-bit training cannot tell symbol 255 from UNKNOWN with 256 points: use a Uint16Array");
    }
    if (training == null && trainingStart != null) {
      throw badInput(`trainingStart is ${trainingStart}, but there is no training`);
    }
    const chunk = chunkOf(samples, training, trainingStart, this.#sizes);
    const at = chunk.labels.findIndex((label) => label >= this.#points && label !== UNKNOWN);
    if (at >= 0) {
      throw badInput(`training index ${chunk.labels[at]} at position ${at} is out of range for ${this.#points} points`);
    }
    // A frame cannot tell empty training from none.
    return chunk.labels.length ? chunk : { ...chunk, trainingStart: null };
  }

  /** Whether the server could take this chunk's first piece and refuse a later one. */
  needsCheck(chunk) {
    return !this.#fits(chunk) && (chunk.labels.length > 0 || firstComplex(chunk) >= this.#pieceSamples(chunk));
  }

  /** The parts of a chunk that the server could refuse. `position` is the stream's now. */
  *checks(chunk, position) {
    const { width, streams, values, labels } = chunk;
    const [complex, first] = [firstComplex(chunk), chunk.trainingStart ?? position];
    const nothing = { ...chunk, values: values.subarray(0, 0), labels: labels.subarray(0, 0), trainingStart: null };
    if (complex >= 0) yield { ...nothing, values: rows(values, width, complex, complex + 1) };
    const last = Math.floor(labels.findLastIndex((label) => label !== UNKNOWN) / streams);
    if (last >= 0 && first + last >= position + Math.floor(values.length / width / this.#rate) + MAX_LABEL_LEAD) {
      throw badInput(
        `the label for symbol ${first + last} is more than ${MAX_LABEL_LEAD} symbols ahead of the samples`,
      );
    }
    // Later labels can meet no queued one, and a check would refuse them for lack of their samples.
    const near = rows(labels, streams, 0, Math.max(position + MAX_LABEL_LEAD - first, 0));
    for (let at = 0, most = this.#pieceLabels; at < near.length / streams; at += most) {
      yield { ...nothing, labels: rows(near, streams, at, at + most), trainingStart: first + at };
    }
  }

  /** Each piece has the labels of its own symbols, and the last has the rest. `position` matters only after a check. */
  *cut(chunk, position) {
    if (this.#fits(chunk)) return yield chunk;
    const { width, streams, values, labels } = chunk;
    const [count, labelled] = [values.length / width, labels.length / streams];
    const [step, first] = [this.#pieceSamples(chunk), chunk.trainingStart ?? position];
    for (let begin = 0, sent = 0; begin < count || sent < labelled; begin += step) {
      const end = begin + step;
      // One to spare, since the piece may begin in the middle of a symbol.
      const due = end >= count ? labelled : position + Math.ceil(end / this.#rate) + 1 - first;
      const own = rows(labels, streams, sent, Math.min(Math.max(due, sent), sent + this.#pieceLabels));
      const trainingStart = own.length ? first + sent : null;
      yield { ...chunk, values: rows(values, width, begin, end), labels: own, trainingStart };
      sent += own.length / streams;
    }
  }

  get #pieceLabels() {
    return Math.floor(MAX_PIECE_LABELS / this.#sizes.streams);
  }

  #fits(chunk) {
    return chunk.labels.length <= MAX_PIECE_LABELS && chunk.values.length <= chunk.width * this.#pieceSamples(chunk);
  }

  #pieceSamples({ width, values }) {
    return Math.floor(PIECE_BYTES / (width * values.BYTES_PER_ELEMENT + this.#answerBytes));
  }
}
