// Run by test_javascript.py, with a link of two channels and two streams.

import assert from "node:assert/strict";

import { connect } from "../../clients/browser/unsmear_browser/unsmear.js";
import { apiKey, assertExpected, link, radio, test, url } from "./case.mjs";

const dual = { ...radio, constellation: "qpsk", channels: 2, streams: 2, apiKey };

test("rows of channels and streams give the library's results, though cut into frames", async () => {
  const eq = await connect(url, dual);
  const results = [await eq.process({ iq: link.iq }, link.training), await eq.flush()];
  assert.deepEqual([results[0].columns.symbols, results[0].columns.posteriors], [2, 8]);
  assertExpected(results);
  assert.equal((await eq.stats()).streams.length, 2);
  await eq.close();
});

test("values that do not fill their rows are refused", async () => {
  const eq = await connect(url, dual);
  await assert.rejects(eq.process([1, 2, 3]), { code: "bad_input", message: /rows of 2 channels/ });
  await assert.rejects(eq.process([1, 2], [0]), { code: "bad_input", message: /rows of 2 streams/ });
  await eq.close();
});
