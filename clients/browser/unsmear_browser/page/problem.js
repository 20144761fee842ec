// Banners that say what went wrong, and that go when it is over.

import { html, setText } from "./dom.js";

const SLOW_MS = 3000;
const READING_MS = 2000; // an outage stays this long at least, since other calls may be getting through

export const NO_ANSWER = "the server is not answering";

export class Problem {
  element = html("p", { class: "problem", role: "alert" });

  /** `lead` and `tail` go around the error's message. */
  show({ code, message }, { lead = "", tail = "" } = {}) {
    const text = `${lead}${message}${tail}`.replace(/^./, (first) => first.toUpperCase());
    setText(this.element, text);
    this.element.dataset.outageAt = code === "unavailable" || code === "disconnected" ? performance.now() : Infinity;
  }

  clear() {
    setText(this.element, "");
  }

  /** Awaits `work`, and warns meanwhile if it takes long. */
  async during(work, onSlow = () => {}) {
    const timer = setTimeout(() => {
      this.show({ message: NO_ANSWER }, { tail: ". Still waiting…" });
      onSlow();
    }, SLOW_MS);
    const value = await work.finally(() => clearTimeout(timer));
    this.clear();
    return value;
  }

  /** Shows how something that the user asked for turns out, and resolves to whether it worked. */
  attempt(work, lead) {
    return this.during(work).then(
      () => true,
      (error) => (this.show(error, { lead }), false),
    );
  }
}

/** For when the server has answered. */
export function clearOutages() {
  for (const element of document.querySelectorAll(".problem")) {
    if (performance.now() - element.dataset.outageAt > READING_MS) setText(element, "");
  }
}
