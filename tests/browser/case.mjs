// What test_javascript.py provides: a server, a link, and what the library makes of that link.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test as nodeTest } from "node:test";

const OUTPUTS = ["symbols", "posteriors", "llrs", "equalized", "locked", "resolved"];

export const { url, apiKey, pid, folder } = JSON.parse(process.env.UNSMEAR_TEST_CASE);
const read = (name) => Uint8Array.from(readFileSync(`${folder}/${name}`));

export const link = { iq: new Float32Array(read("iq").buffer), training: new Uint16Array(read("training").buffer) };
export const radio = { constellation: "qam16", samples_per_symbol: 2, temporary: true, outputs: OUTPUTS };

/** A test that fails may leave a socket open, which would keep Node running. */
export function test(name, body) {
  nodeTest(name, async (context) => {
    try {
      await body(context);
    } catch (error) {
      setTimeout(() => process.exit(1), 1000);
      throw error;
    }
  });
}

/** The arguments of `process`, for `size` samples at a time. */
export function chunks(size) {
  return Array.from({ length: Math.ceil(link.iq.length / 2 / size) }, (_, at) => [
    { iq: link.iq.subarray(2 * at * size, 2 * (at + 1) * size) },
    at ? null : link.training,
  ]);
}

export function assertExpected(results) {
  results.reduce((next, { start, count }) => (assert.equal(start, next), start + count), 0);
  for (const output of OUTPUTS) {
    const parts = results.map(({ [output]: array }) => Buffer.from(array.buffer, array.byteOffset, array.byteLength));
    assert.ok(Buffer.concat(parts).equals(read(output)), output);
  }
}
