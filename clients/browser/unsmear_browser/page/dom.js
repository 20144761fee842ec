// Building blocks of the page. Strings only ever become text nodes and attribute values, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves unchanged text alone, so that a selection survives and a screen reader stays quiet. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const heading = (text) => html("h1", { tabindex: -1 }, text);

export const field = (label, control) => html("label", { class: "field" }, html("span", {}, label), control);

export const select = (name, values, chosen) =>
  html(
    "select",
    { name },
    values.map((value) => html("option", { selected: value === chosen }, value)),
  );

/** A table that scrolls sideways on a narrow screen. Columns from `firstNumber` on are aligned as numbers. */
export function table(label, columns, firstNumber, body) {
  const head = columns.map((name, at) => html("th", { scope: "col", class: at >= firstNumber && "number" }, name));
  return html(
    "div",
    { class: "card scroll", role: "region", "aria-label": label, tabindex: 0 },
    html("table", {}, html("thead", {}, html("tr", {}, head)), body),
  );
}

/** A user's text, which cannot reorder its neighbours whichever way it runs. */
export const isolated = (text) => html("bdi", {}, text);

export const labelParts = (key, value) => [isolated(key), "=", isolated(value)];

export function setPill(pill, text, tone = "") {
  setText(pill, text);
  pill.className = `pill ${tone}`;
}

/** Only a `live` state has a colour, and is told in the present tense. */
export function showLock(pill, { symbols, locked, resolved }, live) {
  if (!symbols && !locked) setPill(pill, "No data");
  else if (!locked) setPill(pill, "No lock", live ? "bad" : "");
  else setPill(pill, `${live ? "Locked" : "Was locked"}${resolved ? "" : ", blind"}`, live ? "good" : "");
}
