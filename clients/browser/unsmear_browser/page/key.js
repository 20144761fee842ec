// Asks for the API key.

import { field, heading, html } from "./dom.js";
import { Problem } from "./problem.js";
import { signIn } from "./server.js";

export function showKeyForm(done) {
  const problem = new Problem();
  // It has no name, so no form submission can ever put it in a URL.
  const key = html("input", { type: "password", required: true, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    problem
      .during(signIn(key.value.trim()))
      .then(done, (error) =>
        problem.show(error.code === "unauthorized" ? { message: "The server does not accept this key." } : error),
      );
  }
  return html(
    "form",
    { class: "card narrow", onsubmit },
    heading("This server needs a key"),
    html("p", { class: "muted" }, "Enter its UNSMEAR_API_KEY. This tab keeps it until you close it."),
    field("API key", key),
    problem.element,
    html("div", { class: "buttons" }, html("button", { class: "primary" }, "Continue")),
  );
}
