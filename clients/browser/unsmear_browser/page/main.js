// Shows the view that the address names.

import { closeDialog } from "./dialog.js";
import { showKeyForm } from "./key.js";
import { listAddress, showList } from "./list.js";
import { endRun, showPlayground } from "./playground.js";
import { hasKey, signOut } from "./server.js";
import { showSession } from "./session.js";

const main = document.querySelector("main");
const [forgetKey, theme] = ["forget-key", "theme"].map((id) => document.getElementById(id));
let leaving = null;

function show(view) {
  const first = leaving === null;
  leaving?.abort();
  closeDialog();
  leaving = new AbortController();
  main.replaceChildren(view(leaving.signal));
  forgetKey.hidden = !hasKey();
  if (!first) main.querySelector("h1").focus({ preventScroll: true });
}

function route() {
  const id = location.hash.match(/^#\/sessions\/(.*)/)?.[1];
  const playground = location.hash === "#/playground";
  document.getElementById("to-playground").ariaCurrent = playground ? "page" : null;
  document.getElementById("to-sessions").ariaCurrent = playground ? null : "page";
  show(playground ? showPlayground : id ? (signal) => showSession(signal, id) : showList);
  document.getElementById("to-sessions").href = id || playground ? listAddress() : "#/";
}

/** The second click of a double click would repeat or undo the first, or hit a dialog that the first has opened. */
function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest("button:not(.repeats)")) return;
  event.preventDefault();
  event.stopPropagation();
}

function applyTheme() {
  document.documentElement.style.colorScheme = theme.value;
  localStorage.setItem("unsmear-theme", theme.value);
}

theme.value = localStorage.getItem("unsmear-theme") ?? theme.value;
theme.addEventListener("change", applyTheme);
forgetKey.addEventListener("click", () => endRun().then(signOut)); // deleting its sessions needs the key
addEventListener("click", ignoreRepeat, { capture: true });
addEventListener("hashchange", route);
addEventListener("keyneeded", () => {
  show(() => showKeyForm(route));
  main.querySelector("input").focus();
});
applyTheme();
route();
