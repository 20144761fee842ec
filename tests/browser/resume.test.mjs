// Run by test_javascript.py, with a server that stores no checkpoint unasked, and that is started again if it is killed.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as dial, createServer } from "node:net";

import { Ledger } from "../../clients/browser/unsmear_browser/client/ledger.js";
import { connect, Sessions } from "../../clients/browser/unsmear_browser/unsmear.js";
import { apiKey, assertExpected, chunks, link, pid, radio, test, url } from "./case.mjs";

const sessions = new Sessions(url, { apiKey });

/** Passes connections on to the server, and cuts each stream in mid-frame after `allowance` bytes of answers. */
async function startRelay(context) {
  const open = new Set();
  const relay = { allowance: Infinity, streams: 0, cut: () => open.forEach((socket) => socket.destroy()) };
  const listener = createServer({ noDelay: true }, (near) => {
    const far = dial({ port: new URL(url).port, host: "127.0.0.1", noDelay: true });
    let [isStream, passed] = [false, 0];
    for (const end of [near, far]) open.add(end.on("error", () => {}));
    near.on("close", () => far.destroy()).pipe(far);
    near.on("data", (request) => {
      if (!isStream && request.includes("/stream?")) [isStream, passed, relay.streams] = [true, 0, relay.streams + 1];
    });
    far.on("close", () => near.end());
    far.on("data", (data) => {
      const room = isStream ? Math.max(0, relay.allowance - passed) : Infinity;
      near.write(data.subarray(0, room));
      passed += data.length;
      if (data.length > room) far.destroy();
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  context.after(() => (listener.close(), relay.cut()));
  return Object.assign(relay, { url: `http://127.0.0.1:${listener.address().port}` });
}

test("connections that keep breaking change no result", async (context) => {
  const relay = await startRelay(context);
  const eq = await connect(relay.url, { apiKey, ...radio });
  relay.allowance = 700_000;
  const calls = chunks(1000).flatMap((chunk) => [eq.process(...chunk), eq.stats()]);
  const answers = await Promise.all([...calls, eq.flush()]);
  const results = answers.filter((_, at) => at % 2 === 0);
  assertExpected(results);
  assert.deepEqual(
    answers.filter((_, at) => at % 2).map(({ symbols }) => symbols),
    results.slice(0, -1).map(({ start, count }) => start + count),
  );
  assert.ok(relay.streams > 4);
  await eq.close();
});

test("a large chunk and a refusal outlast cuts too", async (context) => {
  const relay = await startRelay(context);
  const eq = await connect(relay.url, { apiKey, ...radio });
  relay.allowance = 2_200_000;
  const whole = await eq.process({ iq: link.iq }, link.training);
  const calls = Promise.allSettled([eq.process([], [1], 0), eq.process([1])]);
  relay.cut();
  assert.deepEqual(
    (await calls).map(({ reason }) => reason.code),
    ["bad_input", "out_of_sequence"],
  );
  assertExpected([whole, await eq.flush()]);
  assert.ok(relay.streams > 2);
  await eq.close();
});

test("a client that comes back does not take the session from a newer one", async (context) => {
  const relay = await startRelay(context);
  const older = await connect(relay.url, { apiKey, constellation: "pam2" });
  relay.cut();
  const newer = await sessions.connect({ sessionId: older.sessionId, temporary: true });
  await assert.rejects(older.flush(), { code: "superseded" });
  await Promise.all([newer.flush(), newer.close(), older.close()]);
});

test("it gives up after retryFor, or when it is told to", async (context) => {
  const relay = await startRelay(context);
  const open = (retryFor) => connect(relay.url, { apiKey, constellation: "pam2", retryFor });
  const [never, brief, patient] = [await open(0), await open(0.3), await open()];
  relay.allowance = 0;
  const waiting = patient.flush();
  await assert.rejects(never.flush(), { code: "disconnected", message: "the connection was lost" });
  await assert.rejects(brief.flush(), { code: "disconnected", message: /0.3 s of trying/ });
  patient.disconnect();
  await assert.rejects(waiting, { code: "closed" });
});

test("a crash of the server changes no result", async () => {
  const eq = await sessions.connect(radio);
  const results = [];
  for (const chunk of chunks(3000)) {
    results.push(await eq.process(...chunk));
    if (results.length === 4) await eq.checkpoint();
    if (results.length === 9) process.kill(pid, "SIGKILL");
  }
  assert.equal(results[8].durable, 4);
  assertExpected([...results, await eq.flush()]);
  await eq.close();
});

function ledgerWith(frames) {
  const [ledger, results] = [new Ledger({ seq: 0, start: 0, position: 0 }), []];
  for (const frame of frames) {
    ledger.add({ frame, numbered: true, resolve: (result) => results.push([...result.symbols]), reject: assert.fail });
  }
  const answer = (seq, start, ...symbols) => {
    const arrays = { symbols: Uint16Array.from(symbols), columns: { symbols: 1 } };
    ledger.land({ seq, start, count: symbols.length, durable: 0, bursts: [], ...arrays });
  };
  return { ledger, results, answer, due: () => [...ledger.due()] };
}

test("a replay that cuts its answers elsewhere loses and repeats no symbol", () => {
  for (const [replayed, next] of [
    [[0], [1, 1, 2, 3]],
    [
      [0, 1, 2],
      [3, 3],
    ],
  ]) {
    const { ledger, results, answer, due } = ledgerWith([new ArrayBuffer(48), new ArrayBuffer(48)]);
    due();
    answer(1, 0, 0, 1);
    ledger.rewind(0);
    assert.equal(due().length, 3);
    answer(1, 0, ...replayed);
    ledger.land({ type: "checkpoint", durable: 1 });
    answer(2, ...next);
    assert.deepEqual(results.flat(), [0, 1, 2, 3]);
    assert.throws(() => ledger.rewind(0), { code: "cannot_resume" });
  }
});

test("with 256 MiB that is not durable, the stream waits for a checkpoint", () => {
  const { ledger, answer, due } = ledgerWith([new ArrayBuffer(2 ** 28 + 1)]);
  due();
  answer(1, 0);
  const frame = new ArrayBuffer(48);
  ledger.add({ frame, numbered: true, resolve: () => {} });
  assert.deepEqual(due(), ['{"type":"checkpoint","ack":1}']);
  ledger.land({ type: "checkpoint", durable: 1 });
  assert.deepEqual(due(), [frame]);
});
