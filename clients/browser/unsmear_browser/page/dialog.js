// The one modal form that the page shows at a time.

import { html } from "./dom.js";
import { Problem } from "./problem.js";

let dialog = null;

export function closeDialog() {
  dialog?.close();
}

/** It stays open, and says why, if `act` fails. `done` gets the value of `act`, unless the user has left meanwhile. */
export function ask({ title, content, verb, danger = false, act, done = () => {} }) {
  if (dialog?.open) return;
  const problem = new Problem();
  const submit = html("button", { class: danger ? "danger" : "primary" }, verb);
  const cancel = html("button", { type: "button", onclick: closeDialog }, "Cancel");
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    const acting = act(Object.fromEntries(new FormData(event.target)));
    const worked = await problem.attempt(acting);
    submit.disabled = false;
    if (!own.open) return;
    if (!worked) return submit.focus();
    own.close();
    done(await acting);
  }
  const buttons = html("div", { class: "buttons" }, cancel, submit);
  const own = (dialog = html(
    "dialog",
    { "aria-label": title, onclose: () => own.remove() },
    html("form", { onsubmit }, html("h2", {}, title), content, problem.element, buttons),
  ));
  document.body.append(own);
  own.showModal();
}
