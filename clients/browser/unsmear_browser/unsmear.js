// A client for the unsmear service, for browsers and Node. Types are in unsmear.d.ts.

import { Channel } from "./client/channel.js";
import { RemoteEqualizer } from "./client/equalizer.js";
import { badInput, UnsmearError } from "./client/errors.js";
import { outputsMask } from "./client/frames.js";

export { decodeDecisions, encodeRequest, UNKNOWN } from "./client/frames.js";
export { UnsmearError };

const DEFAULT_OUTPUTS = ["symbols", "posteriors", "locked"];
const RETRY_SECONDS = 120; // covers a restart that has to compile
const TEMPORARY_SECONDS = 3600;

function sessionPath(id) {
  if (!/^\w+$/.test(id ?? "")) throw new UnsmearError("not_found", `${JSON.stringify(id)} is not a session's id`);
  return `v1/sessions/${id}`;
}

function queryOf({ labels = {}, ...others }) {
  const pairs = Object.entries(labels).map((pair) => ["label", pair.join("=")]);
  return new URLSearchParams([...Object.entries(others).filter(([, value]) => value != null), ...pairs]);
}

export class Sessions {
  #base;
  #apiKey;

  constructor(url, { apiKey } = {}) {
    if (!/^https?:\/\//.test(url)) throw badInput("the server's URL must start with http:// or https://");
    if (apiKey && !/^[!-~]+$/.test(apiKey)) throw badInput("an API key is printable ASCII without spaces");
    this.#base = new URL(String(url).replace(/\/?$/, "/"));
    this.#apiKey = apiKey;
  }

  async request(path, { query = {}, ...options } = {}) {
    const url = new URL(this.#base.pathname + path, this.#base);
    url.search = queryOf(query);
    const headers = { ...options.headers, ...(this.#apiKey && { Authorization: `Bearer ${this.#apiKey}` }) };
    const response = await fetch(url, { ...options, headers }).catch((error) => {
      throw error.name === "AbortError" ? error : new UnsmearError("unavailable", `cannot reach ${url.host}`);
    });
    if (response.ok) return response;
    const fault = await response.json().catch(() => null); // a proxy's error is not JSON
    const code = fault?.code ?? (response.status >= 500 ? "unavailable" : "bad_answer");
    throw new UnsmearError(code, fault?.message ?? `the server answered with HTTP status ${response.status}`);
  }

  async #json(path, options) {
    return (await this.request(path, options)).json();
  }

  async create(settings) {
    const body = JSON.stringify(settings, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value));
    return this.#json("v1/sessions", { method: "POST", body, headers: { "Content-Type": "application/json" } });
  }

  async list(query = {}) {
    return this.#json("v1/sessions", { query });
  }

  async get(id, { signal } = {}) {
    return this.#json(sessionPath(id), { signal });
  }

  async reset(id) {
    return this.#json(`${sessionPath(id)}/reset`, { method: "POST" });
  }

  async delete(id) {
    await this.request(sessionPath(id), { method: "DELETE", keepalive: true }); // also from a page that is closing
  }

  async snapshot(id) {
    return (await this.request(`${sessionPath(id)}/snapshot`)).arrayBuffer();
  }

  async restore(snapshot, query = {}) {
    return this.#json("v1/sessions/import", { method: "POST", body: snapshot, query });
  }

  async connect(options = {}) {
    const { sessionId, temporary = false, outputs = DEFAULT_OUTPUTS, retryFor = RETRY_SECONDS, ...settings } = options;
    outputsMask(outputs);
    if (!(retryFor >= 0)) throw badInput(`retryFor must be a number of seconds, not ${retryFor}`);
    if (!globalThis.WebSocket) throw badInput("there is no WebSocket: use Node 22, or --experimental-websocket");
    if (sessionId !== undefined && Object.keys(settings).length) {
      throw badInput(`an existing session keeps its settings: leave out ${Object.keys(settings).join(", ")}`);
    }
    // A browser hides why a handshake failed, so a REST call comes first and names a wrong key.
    const session = await (sessionId === undefined ? this.#findOrCreate(settings, temporary) : this.get(sessionId));
    const url = new URL(`${sessionPath(session.id)}/stream`, this.#base).href.replace(/^http/, "ws");
    const key = this.#apiKey && btoa(this.#apiKey).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const channel = new Channel(url, key ? ["unsmear.v1", `unsmear.key.${key}`] : ["unsmear.v1"], retryFor);
    const equalizer = new RemoteEqualizer(channel, session, outputs, temporary ? () => this.delete(session.id) : null);
    try {
      await equalizer.ready;
    } catch (error) {
      // The caller could never find a new session without a name.
      if (sessionId === undefined && settings.name == null) await this.delete(session.id).catch(() => {});
      throw error;
    }
    return equalizer;
  }

  async #findOrCreate(settings, temporary) {
    const { name, ...others } = settings;
    if (name == null || Object.keys(others).length) {
      return this.create({ ...(temporary && { expire_after: TEMPORARY_SECONDS }), ...settings }).catch((error) => {
        if (error.code === "name_taken") error.message += "; to attach to it, give the name without settings";
        throw error;
      });
    }
    const [session] = (await this.list({ name })).sessions;
    if (!session) throw new UnsmearError("not_found", `no session is named ${JSON.stringify(name)}`);
    return session;
  }
}

export async function connect(url, { apiKey, ...options } = {}) {
  return new Sessions(url, { apiKey }).connect(options);
}
