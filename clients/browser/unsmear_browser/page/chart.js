// An SVG chart with labelled axes. Colours come from the style sheet.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

const MARGIN = { left: 60, right: 16, top: 10, bottom: 40 };
const TICK_SPACING = { x: 70, y: 42 }; // pixels, at least
const LEAST_STEPS = 5;

function linearTicks([low, high], most, whole) {
  const least = Math.max((high - low) / most, whole ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const first = Math.ceil(low / step - 1e-9);
  const values = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
  return values.map((value) => [value, format.tick(value, step)]);
}

/** The lowest decade also holds everything below it, zero included. */
function decadeTicks([low, high], most) {
  const [top, decades] = [Math.round(Math.log10(high)), Math.round(Math.log10(high / low))];
  const stride = [1, 2, 3, decades].find((stride) => decades % stride === 0 && decades / stride <= most) ?? decades;
  return Array.from({ length: decades / stride + 1 }, (_, at) => {
    const power = top - at * stride;
    const text = power < -2 ? `1e−${-power}` : String(Number(`1e${power}`));
    return [10 ** power, at * stride === decades ? `≤${text}` : text];
  });
}

function scale({ range, log, whole }, from, to, spacing) {
  const warp = log ? (value) => Math.log10(Math.max(value, range[0])) : (value) => value;
  const [low, high] = range.map(warp);
  const place = (value) => Math.round(10 * (from + ((warp(value) - low) / (high - low)) * (to - from))) / 10;
  place.ticks = (log ? decadeTicks : linearTicks)(range, Math.max(LEAST_STEPS, Math.abs(to - from) / spacing), whole);
  return place;
}

// Each turns [x, y] points into a path; a line breaks where y is null.
const SHAPES = {
  line: (points, x, y) =>
    points.map(([a, b], at) => (b == null ? "" : `${points[at - 1]?.[1] == null ? "M" : "L"}${x(a)} ${y(b)}h0`)),
  dots: (points, x, y) => points.map(([a, b]) => (b == null ? "" : `M${x(a)} ${y(b)}h0`)),
  stems: (points, x, y) => points.map(([a, b]) => `M${x(a)} ${y(0)}V${y(b)}`),
  area: (points, x, y) => points.map(([a, b], at) => `${at ? "L" : "M"}${x(a)} ${y(b)}`),
};

export class Chart {
  #plot;
  #legend = html("span", { class: "legend" });
  #title;
  #content = null;
  #message = "";

  constructor(title, size = "") {
    this.#title = title;
    this.#plot = svg("svg", { role: "img" });
    const frame = html("div", { class: "plot" }, this.#plot);
    const caption = html("figcaption", {}, html("span", {}, title), this.#legend);
    this.element = html("figure", { class: `card chart ${size}`, "aria-label": title }, caption, frame);
    new ResizeObserver(() => this.#render()).observe(frame);
  }

  /**
   * x, y: {label, range, log, whole}. series: [{shape, points, style, name}], the first on top, named ones in the legend.
   * bands: [{style, name, stretches: [[from, to, opacity]]}] of x to shade.
   * marks: [x, text] lines. square: both axes at one scale.
   */
  draw(content) {
    this.#content = content;
    this.#render();
  }

  showEmpty(message) {
    this.#message = message;
    this.draw(null);
  }

  #render() {
    const { width, height } = this.#plot.parentElement.getBoundingClientRect();
    const content = this.#content;
    const keys = content?.series.filter(({ name }) => name) ?? [];
    keys.push(...(content?.bands?.filter(({ stretches }) => stretches.length) ?? []));
    this.#legend.replaceChildren(...keys.map(({ name, style }) => html("span", { class: style }, name)));
    this.#plot.ariaLabel = `${this.#title}: ${content ? `${content.y.label} against ${content.x.label}` : this.#message}`;
    if (content && width) this.#plot.replaceChildren(...layers(content, width, height));
    else this.#plot.replaceChildren(svg("text", { class: "middle note", x: "50%", y: "48%" }, this.#message));
  }
}

function layers({ x: xAxis, y: yAxis, series, bands = [], marks = [], square }, width, height) {
  let [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  if (square) {
    const side = Math.min(right - left, bottom - top);
    left += (right - left - side) / 2;
    [right, bottom] = [left + side, top + side];
  }
  const x = scale(xAxis, left, right, square ? TICK_SPACING.y : TICK_SPACING.x);
  const y = scale(yAxis, bottom, top, TICK_SPACING.y);
  const grid = [
    ...x.ticks.map(([value]) => `M${x(value)} ${top}V${bottom}`),
    ...y.ticks.map(([value]) => `M${left} ${y(value)}H${right}`),
  ];
  // A nested svg clips the data; the slack keeps dots on the edge whole.
  const [clipX, clipY, clipWidth, clipHeight] = [left - 3, top - 3, right - left + 6, bottom - top + 6];
  const data = svg(
    "svg",
    { x: clipX, y: clipY, width: clipWidth, height: clipHeight, viewBox: [clipX, clipY, clipWidth, clipHeight] },
    bands.flatMap(({ style, stretches }) =>
      stretches.map(([from, to, opacity]) =>
        svg("rect", { class: style, opacity, x: x(from), y: top, width: x(to) - x(from), height: bottom - top }),
      ),
    ),
    marks.flatMap(([at, text]) => [
      svg("path", { class: "mark", d: `M${x(at)} ${top}V${bottom}` }),
      svg("text", { class: "end", x: x(at) - 5, y: top + 12 }, text),
    ]),
    series
      .toReversed()
      .map(({ shape, points, style }) =>
        svg("path", { class: `${shape} ${style}`, d: SHAPES[shape](points, x, y).join("") }),
      ),
  );
  return [
    svg("path", { class: "grid", d: grid.join("") }),
    data,
    ...x.ticks.map(([value, text]) => svg("text", { class: "middle", x: x(value), y: bottom + 17 }, text)),
    ...y.ticks.map(([value, text]) => svg("text", { class: "end", x: left - 7, y: y(value) + 4 }, text)),
    svg("text", { class: "middle label", x: (left + right) / 2, y: bottom + 35 }, xAxis.label),
    svg(
      "text",
      { class: "middle label", transform: `translate(${left - 48} ${(top + bottom) / 2}) rotate(-90)` },
      yAxis.label,
    ),
  ];
}
