// The binary frames of docs/protocol.md, and the checks on what goes into them.

import { badInput, UnsmearError } from "./errors.js";

export const UNKNOWN = 65535;

const VERSION = 1;
const REQUESTS = { samples: 1, flush: 2, check: 4 };
const DECISIONS = 3;
const [HEADER_BYTES, BURST_BYTES, MAX_FRAME_BYTES] = [48, 32, 8 * 2 ** 20];
const OUTPUTS = ["symbols", "posteriors", "llrs", "equalized", "locked", "resolved"];
const FORMATS = {
  Float32Array: "f32_le",
  Float64Array: "f64_le",
  Int32Array: "i32_le",
  Uint32Array: "u32_le",
  Int16Array: "i16_le",
  Uint16Array: "u16_le",
  Int8Array: "i8",
  Uint8Array: "u8",
};

export function outputsMask(outputs) {
  if (!Array.isArray(outputs) || outputs.some((output) => !OUTPUTS.includes(output))) {
    throw badInput(`outputs must be a list of names from ${OUTPUTS.join(", ")}, not ${JSON.stringify(outputs)}`);
  }
  return outputs.reduce((mask, output) => mask | (1 << OUTPUTS.indexOf(output)), 0);
}

function sampleValues(values) {
  if (FORMATS[values?.[Symbol.toStringTag]]) return values;
  if (!Array.isArray(values)) throw badInput("samples must be an array of numbers, a typed array, or {iq: either}");
  return Float64Array.from(values, (value, at) => {
    if (value === null || typeof value === "number") return value ?? NaN;
    throw badInput(`sample ${at} is not a number: ${value}; give complex samples as {iq: [i, q, i, q, …]}`);
  });
}

function labelValues(training) {
  if (training instanceof Uint16Array) return training;
  if (!Array.isArray(training) && !ArrayBuffer.isView(training)) throw badInput("training must be an array");
  // A plain conversion would wrap and truncate, and so turn a mistake into another symbol.
  return Uint16Array.from(training, (label, at) => {
    if (label === null || (Number.isInteger(label) && label >= 0 && label <= UNKNOWN)) return label ?? UNKNOWN;
    throw badInput(`training value ${label} at position ${at} is not a symbol index, UNKNOWN or null`);
  });
}

const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export function setNumbers(frame, seq, ack) {
  const header = new DataView(frame);
  header.setBigUint64(24, BigInt(seq), true);
  header.setBigUint64(32, BigInt(ack), true);
}

/** A call's arguments as typed arrays, which may be the caller's own. A row of samples is `width` of the `values`. */
export function chunkOf(samples, training, trainingStart, { channels = 1, streams = 1 } = {}) {
  const parts = samples?.iq ? 2 : 1;
  const [values, labels] = [sampleValues(samples?.iq ?? samples), labelValues(training ?? [])];
  if (values.length % parts) throw badInput(`iq holds pairs, so its length cannot be ${values.length}`);
  if (values.length % (parts * channels)) {
    throw badInput(`samples must be rows of ${channels} channels, one after another, and ${values.length / parts} are not`);
  }
  if (labels.length % streams) {
    throw badInput(`training must be rows of ${streams} streams, one after another, and ${labels.length} labels are not`);
  }
  if (trainingStart != null && !(Number.isSafeInteger(trainingStart) && trainingStart >= 0)) {
    throw badInput(`trainingStart must be a symbol index, not ${trainingStart}`);
  }
  return { parts, channels, streams, width: parts * channels, values, labels, trainingStart };
}

export function encodeRequest({ type = "samples", samples, training, trainingStart, outputs, seq = 0, ack = 0, ...sizes }) {
  const frame = encodeChunk(
    type,
    chunkOf(type === "flush" ? new Float32Array() : samples, training, trainingStart, sizes),
    outputs,
  );
  setNumbers(frame, seq, ack);
  return frame;
}

// Typed arrays have the platform's byte order, which is little-endian wherever browsers run.
export function encodeChunk(type, { parts, channels, streams, width, values, labels, trainingStart }, outputs) {
  const labelsAt = HEADER_BYTES + values.byteLength + (values.byteLength % 2);
  const size = labelsAt + labels.byteLength;
  if (size > MAX_FRAME_BYTES) {
    throw new UnsmearError("too_large", `this chunk takes ${size} bytes, and the limit is ${MAX_FRAME_BYTES}`);
  }
  const bytes = new Uint8Array(size);
  const header = new DataView(bytes.buffer);
  bytes.set([VERSION, REQUESTS[type], outputsMask(outputs)]);
  header.setUint32(4, values.length / width, true);
  header.setUint32(8, labels.length / streams, true);
  bytes.set([channels > 1 ? channels : 0, streams > 1 ? streams : 0], 12);
  bytes.set(new TextEncoder().encode((parts === 2 ? "c" : "r") + FORMATS[values[Symbol.toStringTag]]), 16);
  header.setBigInt64(40, BigInt(trainingStart ?? -1), true);
  bytes.set(bytesOf(values), HEADER_BYTES);
  bytes.set(bytesOf(labels), labelsAt);
  return bytes.buffer;
}

export function decodeDecisions(frame) {
  const view = new DataView(frame);
  if (frame.byteLength < HEADER_BYTES || view.getUint8(0) !== VERSION || view.getUint8(1) !== DECISIONS) {
    throw new UnsmearError("bad_frame", `this is not a version ${VERSION} frame of decisions`);
  }
  const u64 = (at) => Number(view.getBigUint64(at, true));
  const f64 = (at) => view.getFloat64(at, true);
  const [count, burstCount] = [view.getUint32(4, true), view.getUint32(12, true)];
  const streams = view.getUint8(11) || 1;
  const arrays = [
    ["posteriors", Float32Array, streams * view.getUint16(8, true)],
    ["llrs", Float32Array, streams * view.getUint8(10)],
    ["equalized", Float32Array, streams * view.getUint8(3)],
    ["symbols", Uint16Array, streams],
    ["locked", Uint8Array, streams],
    ["resolved", Uint8Array, streams],
  ].filter(([name]) => view.getUint8(2) & (1 << OUTPUTS.indexOf(name)));
  let offset = HEADER_BYTES + burstCount * BURST_BYTES;
  const size = arrays.reduce((sum, [, Type, columns]) => sum + count * columns * Type.BYTES_PER_ELEMENT, offset);
  if (size !== frame.byteLength) {
    throw new UnsmearError("bad_frame", `the header's counts make ${size} bytes, but there are ${frame.byteLength}`);
  }
  const bursts = Array.from({ length: burstCount }, (_, number) => {
    const at = HEADER_BYTES + number * BURST_BYTES;
    return { index: u64(at), position: f64(at + 8), snr_db: f64(at + 16), carrier_offset: f64(at + 24) };
  });
  const result = { seq: u64(16), durable: u64(24), start: u64(32), position: u64(40), count, bursts, columns: {} };
  for (const [name, Type, columns] of arrays) {
    result[name] = new Type(frame, offset, count * columns);
    result.columns[name] = columns;
    offset += result[name].byteLength;
  }
  return result;
}
