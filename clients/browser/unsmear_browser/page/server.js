// The page's connection to the server that it came from, and its API key.

import { Sessions } from "../unsmear.js";
import { clearOutages, NO_ANSWER } from "./problem.js";

const KEY = "unsmear-api-key"; // in sessionStorage, which lasts as long as the tab
const RETRY_MS = 1000;
const GIVE_UP_MS = 10_000; // the next try may reach another replica

const withKey = (apiKey) => new Sessions(new URL(".", location.href), { apiKey });

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

export const server = () => withKey(sessionStorage.getItem(KEY));

/** Keeps the key only if the server takes it. */
export async function signIn(key) {
  await withKey(key).list({ limit: 1 });
  sessionStorage.setItem(KEY, key);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  dispatchEvent(new Event("keyneeded"));
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** One of the page's own calls. */
export async function fetchJson(path, signal, query) {
  return (await server().request(`page/${path}`, { signal, query })).json();
}

/**
 * Repeats `step` while the page is visible. It takes a signal for its requests, and returns the ms to wait, or nothing
 * to stop. Failures are retried, and `onTrouble` is told of them and of a long wait.
 */
export async function poll(signal, problem, step, onTrouble = () => {}) {
  for (let wait = 0; wait !== undefined && !signal.aborted; await sleep(wait)) {
    if (document.hidden && wait) continue;
    const deadline = AbortSignal.timeout(GIVE_UP_MS);
    try {
      wait = await problem.during(step(AbortSignal.any([signal, deadline])), onTrouble);
      clearOutages();
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "unauthorized") return signOut();
      problem.show(deadline.aborted ? { message: NO_ANSWER } : error, { tail: ". Trying again…" });
      onTrouble();
      wait = RETRY_MS;
    }
  }
}
