// What the charts of a signal and of a filter show. A signal is {re, im}, with `im` null if it is real.

const BINS = 72;
const FREQUENCIES = 128;
const OUTLIERS = 0.002; // the share of values that may fall off a chart, so that one spike does not squash it

const pairs = ({ re, im }) => re.map((value, at) => [value, im?.[at] ?? 0]);

/** A range around the values that moves in steps, so that the axes hold still. */
function rangeOf(values) {
  const sorted = Float64Array.from(values).sort();
  const cut = Math.floor(sorted.length * OUTLIERS);
  const [low, high] = [sorted[cut], sorted.at(-1 - cut)];
  const step = 2 ** Math.round(Math.log2((high - low || Math.abs(high) || 1) / 8));
  return [Math.floor(low / step - 0.5) * step, Math.ceil(high / step + 0.5) * step];
}

/** A constellation diagram or a histogram of levels, with the `ideal` points if they are given. */
export function signalPlot(signal, style, ideal = { re: [], im: [] }) {
  const range = rangeOf([...signal.re, ...(signal.im ?? []), ...ideal.re, ...(ideal.im ?? [])]);
  const targets = { shape: "dots", style: "ideal", name: ideal.re.length ? "ideal" : null, points: pairs(ideal) };
  if (signal.im) {
    return {
      square: true,
      x: { label: "In-phase", range },
      y: { label: "Quadrature", range },
      series: [targets, { shape: "dots", style: `${style} cloud`, points: pairs(signal) }],
    };
  }
  const width = (range[1] - range[0]) / BINS;
  const shares = new Float64Array(BINS);
  for (const value of signal.re) shares[Math.floor((value - range[0]) / width)] += 100 / signal.re.length;
  const edge = (bin) => range[0] + bin * width;
  const steps = [...shares].flatMap((share, bin) => [
    [edge(bin), share],
    [edge(bin + 1), share],
  ]);
  return {
    x: { label: "Level", range },
    y: { label: "Share (%)", range: [0, 2 * Math.ceil(Math.max(...shares) / 2 + 0.1)] },
    series: [targets, { shape: "area", style, points: [[range[0], 0], ...steps, [range[1], 0]] }],
  };
}

/** A channel model has no forward taps: its weights on the symbols are the channel's response. */
export function tapsPlot({ taps, feedback }) {
  const complex = feedback.im || taps.im;
  const heights = (weights) => (complex ? pairs(weights).map((pair) => Math.hypot(...pair)) : weights.re);
  const forward = heights(taps).map((height, at) => [at, height]);
  const backward = heights(feedback).map((height, at) => [forward.length + at, height]);
  const all = [...forward, ...backward].map(([, height]) => height);
  const [low, high] = rangeOf([0, ...all]);
  const stems = (points, style, name) => [
    { shape: "stems", points, style },
    { shape: "dots", points, style, name: points.length ? name : null },
  ];
  const label = forward.length ? "Tap, newest first" : "Delay (symbols)";
  return {
    x: { label, range: [-0.5, all.length - 0.5], whole: true },
    y: { label: complex ? "Magnitude" : "Weight", range: [complex ? 0 : low, high] },
    series: forward.length
      ? [...stems(forward, "one", "forward"), ...stems(backward, "two", "feedback")]
      : stems(backward, "three", "channel"),
  };
}

/** The gain of the forward filter or, for a channel model, of the channel. */
export function responsePlot(filter) {
  const [taps, rate, style, name] = filter.taps.re.length
    ? [filter.taps, filter.working_rate, "one", "filter"]
    : [filter.feedback, 1, "three", "channel"];
  const [low, high] = [taps.im ? -rate / 2 : 0, rate / 2];
  const points = Array.from({ length: FREQUENCIES + 1 }, (_, at) => {
    const frequency = low + ((high - low) * at) / FREQUENCIES;
    let [re, im] = [0, 0];
    pairs(taps).forEach(([a, b], delay) => {
      const angle = (-2 * Math.PI * frequency * delay) / rate;
      re += a * Math.cos(angle) - b * Math.sin(angle);
      im += a * Math.sin(angle) + b * Math.cos(angle);
    });
    return [frequency, 10 * Math.log10(re * re + im * im + 1e-12)];
  });
  const gains = points.map(([, gain]) => gain);
  const top = 5 * Math.ceil(Math.max(...gains) / 5 + 0.1);
  const bottom = Math.max(top - 50, 5 * Math.floor(Math.min(...gains) / 5 - 0.1));
  return {
    x: { label: "Frequency (cycles a symbol)", range: [low, high] },
    y: { label: "Gain (dB)", range: [bottom, top] },
    series: [{ shape: "line", style, name, points }],
  };
}
