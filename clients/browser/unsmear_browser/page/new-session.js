// The form for a new session.

import { ask } from "./dialog.js";
import { field, html, select } from "./dom.js";
import { fetchJson, server } from "./server.js";

/** `signal` ends when the user leaves the view that asked. */
export async function askForSession(signal) {
  const { constellations, models } = await fetchJson("choices", signal);
  const rate = { name: "rate", type: "number", value: 1, min: 1, max: 4096, step: "any", required: true };
  ask({
    title: "New session",
    verb: "Create",
    content: [
      // The server checks the length: `maxlength` counts an emoji twice, and cuts without a word.
      field("Name (optional)", html("input", { name: "name", dir: "auto", autocomplete: "off" })),
      field("Constellation", select("constellation", constellations, "pam4")),
      field("Samples per symbol", html("input", rate)),
      field("Model", select("model", models, "auto")),
    ],
    act: ({ name, rate, ...settings }) =>
      server().create({ ...settings, name: name || null, samples_per_symbol: Number(rate) }),
    done: ({ id }) => (location.hash = `#/sessions/${id}`),
  });
}
