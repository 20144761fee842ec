// Run by test_javascript.py, which provides a server and what the library makes of a link.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import * as client from "../../clients/browser/unsmear_browser/unsmear.js";
import { apiKey, assertExpected, chunks, link, radio, test, url } from "./case.mjs";

const { connect, decodeDecisions, encodeRequest, Sessions, UNKNOWN } = client;
const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const frames = JSON.parse(read("../service/frames.json"));
const sessions = new Sessions(url, { apiKey });
const pam2 = { constellation: "pam2", temporary: true };
const ARRAYS = { f32_le: Float32Array, i16_le: Int16Array, i8: Int8Array };
const bytes = (hex) => Uint8Array.from(Buffer.from(hex.replaceAll(" ", ""), "hex"));

for (const { name, hex, format, samples, training_start, ...request } of frames.requests) {
  test(`encodes: ${name}`, () => {
    const values = ARRAYS[format.slice(1)].from(samples.flat());
    const given = format[0] === "c" ? { iq: values } : values;
    const frame = encodeRequest({ ...request, samples: given, trainingStart: training_start });
    assert.deepEqual(new Uint8Array(frame), bytes(hex));
  });
}

for (const { name, hex, outputs, ...fields } of frames.answers) {
  test(`decodes: ${name}`, () => {
    const result = decodeDecisions(bytes(hex).buffer);
    for (const [field, value] of Object.entries(fields)) assert.deepEqual(result[field], value);
    assert.deepEqual(Object.keys(result.columns).sort(), Object.keys(outputs).sort());
    for (const [output, rows] of Object.entries(outputs))
      assert.deepEqual([...result[output]], rows.flat().map(Number));
    assert.throws(() => decodeDecisions(bytes(hex).slice(0, -1).buffer), { code: "bad_frame" });
  });
}

test("the types declare exactly what the module exports", () => {
  const types = read("../../clients/browser/unsmear_browser/unsmear.d.ts");
  const declared = [...types.matchAll(/^export (?:const|class|function) (\w+)/gm)].map((match) => match[1]);
  assert.deepEqual(declared.sort(), Object.keys(client));
});

test("a hundred calls at once give the library's results, bit for bit", async () => {
  const eq = await connect(url, { apiKey, ...radio });
  const results = await Promise.all([...chunks(600).map((chunk) => eq.process(...chunk)), eq.flush()]);
  assertExpected(results);
  assert.equal((await eq.stats()).trained, link.training.filter((label) => label !== UNKNOWN).length);
  await eq.close();
  await assert.rejects(sessions.get(eq.sessionId), { code: "not_found" });
  await assert.rejects(eq.flush(), { code: "closed" });
});

test("a chunk of many frames gives the same, and its arrays may be reused at once", async () => {
  const eq = await sessions.connect(radio);
  const [iq, training] = [link.iq.slice(), Uint16Array.from(link.training)];
  const calls = [eq.process({ iq }, training), eq.flush()];
  for (const array of [iq, training]) array.fill(0);
  const results = await Promise.all(calls);
  assert.ok(results[0].seq > 2);
  assertExpected(results);
  await eq.close();
});

test("a chunk may pass the limits of a frame and of an answer", async () => {
  const wide = await sessions.connect({ constellation: "qam256", adapt: "never", temporary: true });
  const [{ count, posteriors }] = await Promise.all([wide.process({ iq: new Int8Array(2 * 45_000) }), wide.close()]);
  assert.ok(posteriors.byteLength > 32 * 2 ** 20);
  assert.deepEqual([posteriors.length, posteriors.at(-1)], [256 * count, 1 / 256]);
  const long = await sessions.connect({ ...pam2, adapt: "never", outputs: [] });
  assert.equal((await long.process(new Float64Array(1_100_000))).position, 1_100_000);
  await long.close();
});

const SIZE = 300_000; // of several frames
const lateComplex = new Float32Array(2 * SIZE).with(-1, 1);
const lastLabel = (label) => new Uint16Array(SIZE).fill(UNKNOWN).with(-1, label);
for (const [name, refused, message] of [
  ["by the client", [[1], [2]], /out of range/],
  ["by the server", [{ iq: [1, 1] }], /is complex/],
  ["for a large chunk's last sample", [{ iq: lateComplex }], /is complex/],
  ["for a large chunk's last label", [new Float32Array(SIZE), lastLabel(0)], /contradicts/],
  ["for a label far ahead", [new Float32Array(SIZE), [1], 2 ** 23], /ahead of the samples/],
]) {
  test(`a refusal ${name} takes the calls behind it along, and the stream goes on from before it`, async () => {
    const eq = await sessions.connect(pam2);
    const calls = [eq.process([1, -1], [1], SIZE + 1), eq.process(...refused)];
    calls.push(...Array.from({ length: 20 }, () => eq.process([1])), eq.process(new Float32Array(SIZE), [1]));
    calls.push(eq.flush(), eq.stats());
    const order = [];
    const outcomes = await Promise.allSettled(calls.map((call, at) => call.finally(() => order.push(at))));
    const codes = outcomes.map(({ reason }) => reason?.code);
    assert.deepEqual(codes, [undefined, "bad_input", ...Array(22).fill("out_of_sequence"), undefined]);
    assert.deepEqual(order, [...calls.keys()]);
    assert.match(outcomes[1].reason.message, message);
    await eq.process([1, null, -1], [1, UNKNOWN, null]);
    assert.equal((await eq.flush()).count, 5);
    await eq.close();
  });
}

test("bad input is named before anything is sent", async () => {
  const eq = await sessions.connect(pam2);
  await assert.rejects(eq.process([1], [-1]), /training value -1 at position 0/);
  await assert.rejects(eq.process([1], Float32Array.of(0.5)), /training value 0.5/);
  await assert.rejects(eq.process([[1, 2]]), /sample 0 is not a number/);
  await assert.rejects(eq.process({ iq: [1, 2, 3] }), /pairs/);
  await assert.rejects(eq.process("1 2"), /samples must be/);
  await assert.rejects(eq.process([1], [1], -1), /trainingStart/);
  await assert.rejects(eq.process([1], null, 5), /there is no training/);
  assert.equal((await eq.flush()).count, 0);
  await eq.close();
  await assert.rejects(sessions.connect({ ...pam2, outputs: ["bits"] }), /outputs must be/);
  await assert.rejects(sessions.connect({ ...pam2, retryFor: "long" }), /retryFor must be/);
  await assert.rejects(sessions.connect({ constellation: "pam5" }), /unknown constellation/);
  await assert.rejects(connect(url, { ...pam2, apiKey: "wrong" }), { code: "unauthorized" });
  await assert.rejects(sessions.get("../../metrics"), { code: "not_found" });
});

test("a session is kept, continued, taken over, copied, reset and deleted", async () => {
  const [name, labels] = ["a&b=c #1", { site: "x&y=z" }];
  const first = await sessions.connect({ constellation: Float32Array.of(-1, 1), name, labels });
  first.process([1, -1, 1]);
  first.flush();
  await first.close();
  const { sessionId } = first;
  assert.deepEqual(
    (await sessions.list({ name, labels })).sessions.map(({ id }) => id),
    [sessionId],
  );
  const second = await sessions.connect({ sessionId });
  assert.equal((await second.process([1])).start, 3);
  const third = await sessions.connect({ sessionId });
  await assert.rejects(second.flush(), { code: "superseded" });
  await Promise.all([second.close(), third.close()]);
  const copy = await sessions.restore(await sessions.snapshot(sessionId), { fresh: false, name: "copy" });
  assert.deepEqual([copy.name, copy.stats.symbols], ["copy", 3]);
  assert.equal((await sessions.reset(sessionId)).stats.symbols, 0);
  await Promise.all([sessions.delete(sessionId), sessions.delete(copy.id)]);
  assert.deepEqual((await sessions.list()).sessions, []);
});

test("closing a temporary session waits for earlier calls, and spares a new owner", async () => {
  const eq = await sessions.connect(pam2);
  const [, tail] = await Promise.all([eq.process([1, -1]), eq.flush(), eq.close()]);
  assert.equal(tail.count, 2);
  const older = await sessions.connect({ ...pam2, name: "taken" });
  const newer = await sessions.connect({ name: "taken", temporary: true });
  await older.close();
  assert.equal((await sessions.get(older.sessionId)).id, newer.sessionId);
  await newer.close();
  await assert.rejects(sessions.connect({ name: "taken" }), { code: "not_found" });
});

test("a failed connect leaves no session behind", async (context) => {
  const Real = WebSocket;
  context.after(() => (globalThis.WebSocket = Real));
  globalThis.WebSocket = function (address, protocols) {
    return new Real(`${address}&unknown=1`, protocols);
  };
  await assert.rejects(sessions.connect({ constellation: "pam2" }), { code: "bad_request" });
  assert.deepEqual((await sessions.list()).sessions, []);
});

test("8-bit training is refused with 256 points", async () => {
  const eq = await sessions.connect({ constellation: "QAM256", temporary: true });
  await assert.rejects(eq.process([1], Uint8Array.of(UNKNOWN)), /Uint16Array/);
  await eq.close();
});
