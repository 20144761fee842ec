// Numbers and settings as people read them.

const NONE = "–";
const VISIBLE = /[^\p{White_Space}\p{Default_Ignorable_Code_Point}\u2800]/u;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

export const count = (value) => (value == null ? NONE : value.toLocaleString("en"));

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const fixed = (value, digits, unit = "") => (value == null ? NONE : `${value.toFixed(digits)}${unit}`);

export const exponential = (value) => value?.toExponential(1) ?? NONE;

export function rate(value) {
  if (value == null) return NONE;
  if (value === 0) return "0";
  if (value < 1e-9) return "< 1e-9";
  return value < 0.001 ? value.toExponential(1) : value.toPrecision(2);
}

/** Short where the step between ticks allows it, and never two alike. */
export function tick(value, step) {
  if (Math.abs(value) < step / 2) return "0";
  if (step >= 1000 && Math.abs(value) / step < 500) return compact.format(value);
  if (step < 1e-4) return Number(value.toPrecision(6)).toExponential();
  return value.toLocaleString("en", { maximumFractionDigits: 5 }).replace("-", "−");
}

/** A database from release 0.1 may hold names with nothing to see. */
export const sessionName = ({ name, id }) => (VISIBLE.test(name ?? "") ? name : id.slice(0, 12));

export const constellationName = ({ constellation }) =>
  typeof constellation === "string" ? constellation : `${constellation.length} points`;

export function age(seconds) {
  if (seconds == null) return NONE;
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
    ["s", 1],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? [];
  return seconds < 3 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
}
