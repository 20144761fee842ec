// Joins and trims results.

const outputsOf = (result) => Object.keys(result.columns);

/** One result from consecutive ones. */
export function joined(results) {
  if (results.length === 1) return results[0];
  const count = results.reduce((sum, result) => sum + result.count, 0);
  const whole = { ...results.at(-1), start: results[0].start, count, bursts: results.flatMap(({ bursts }) => bursts) };
  for (const output of outputsOf(whole)) {
    const columns = whole.columns[output];
    whole[output] = new whole[output].constructor(count * columns);
    for (const result of results) whole[output].set(result[output], (result.start - whole.start) * columns);
  }
  return whole;
}

/** The part of a result from symbol `start` on. */
export function fromSymbol(result, start) {
  if (result.start === start) return result;
  const skipped = Math.min(start - result.start, result.count);
  const bursts = result.bursts.filter(({ index }) => index >= start);
  const rest = { ...result, start, count: result.count - skipped, bursts };
  for (const output of outputsOf(rest)) rest[output] = rest[output].subarray(skipped * rest.columns[output]);
  return rest;
}
