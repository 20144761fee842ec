/** The label of a symbol that is not known. In a plain array, `null` does as well. */
export const UNKNOWN: 65535;

/** `code` is one of those in docs/protocol.md, or `disconnected`, `closed` or `bad_answer`. */
export class UnsmearError extends Error {
  constructor(code: string, message: string);
  code: string;
}

export type Numbers =
  | Float32Array
  | Float64Array
  | Int32Array
  | Uint32Array
  | Int16Array
  | Uint16Array
  | Int8Array
  | Uint8Array
  | readonly (number | null)[];
/** Real samples, or complex ones with I and Q interleaved. NaN and `null` are missing samples. */
export type Samples = Numbers | { iq: Numbers };
export type Output = "symbols" | "posteriors" | "llrs" | "equalized" | "locked" | "resolved";
export type Adapt = "always" | "training" | "never";
export type ModelKind = "auto" | "lre" | "softmax" | "mse" | "lms" | "rls" | "trellis";
export type Values = Numbers | readonly (number | readonly [number, number])[];

/** An equalizer's settings, named as in the REST body. */
export interface Config {
  constellation: string | Values;
  bit_labels?: Numbers | null;
  /** Each point's probability, in the points' order. By default it is learned. */
  prior?: Numbers | null;
  samples_per_symbol?: number;
  /** With several, samples are rows of one for each channel, one after another. */
  channels?: number;
  /** With several, labels and each output are rows of one for each stream. */
  streams?: number;
  /** The signal's centre, in cycles a sample. With one, real samples are passband. */
  carrier?: number | "auto";
  /** Symbols by which group delay changes across one symbol rate. */
  dispersion?: number | "auto";
  /** The most symbols that a locked result may wait. */
  latency?: number;
  model?: ModelKind | { kind: ModelKind; [option: string]: unknown };
  adapt?: Adapt;
  frame?: {
    preamble?: Values | null;
    pilots?: { symbols: Values; period: number; offset?: number | null } | null;
    length?: number | null;
  } | null;
  search_range?: number;
}

export interface Details {
  name?: string | null;
  labels?: Record<string, string>;
  /** Delete the session after this many seconds without a connection. */
  expire_after?: number | null;
}

/** The fields are described at the server's /docs. */
export interface Stats {
  symbols: number;
  trained: number;
  scored: number;
  training_ser: number | null;
  training_log_loss: number | null;
  predicted_ser: number | null;
  information_rate: number | null;
  snr_db: number | null;
  locked: boolean;
  resolved: boolean;
  status: string;
  model: string;
  delay: number | null;
  carrier_offset: number | null;
  clock_error_ppm: number | null;
  bursts: number;
  /** With several streams, the same for each. */
  streams: Stats[];
}

export interface Session extends Required<Details> {
  id: string;
  config: Required<Config>;
  stats: Stats;
  created_at: string;
  updated_at: string;
}

export interface Burst {
  index: number;
  position: number;
  snr_db: number;
  carrier_offset: number;
}

/** Each output holds `count` rows, one after another. */
export interface Arrays {
  symbols: Uint16Array;
  posteriors: Float32Array;
  /** ln(P(bit = 1) / P(bit = 0)), most significant bit first. */
  llrs: Float32Array;
  /** I and Q interleaved, if the constellation is complex. */
  equalized: Float32Array;
  locked: Uint8Array;
  resolved: Uint8Array;
}

/** The outputs asked for, for `count` symbols from index `start`. */
export type Result<Asked extends Output = Output> = Pick<Arrays, Asked> & {
  start: number;
  count: number;
  /** The values in one row of each output. */
  columns: Record<Asked, number>;
  bursts: Burst[];
  /** The index that the next call's first label has by default. */
  position: number;
  seq: number;
  durable: number;
};

/**
 * A session's stream. Calls need not wait for each other: they are pipelined, and settle in order. After a lost
 * connection they go on with the results of an unbroken run.
 */
export interface RemoteEqualizer<Asked extends Output = Output> {
  readonly sessionId: string;
  readonly config: Required<Config>;
  /** Where the stream stood when this client took it. */
  readonly ready: Promise<{ seq: number; start: number; position: number }>;
  /** A chunk may be any size. The arrays are copied before this returns, so they may be reused at once. */
  process(samples: Samples, training?: Numbers | null, trainingStart?: number): Promise<Result<Asked>>;
  /** Ends the burst, and returns what is pending. */
  flush(): Promise<Result<Asked>>;
  stats(): Promise<Stats>;
  /** Resolves once everything sent so far is in the server's store. */
  checkpoint(): Promise<void>;
  /** Waits for earlier calls, then makes the session durable or deletes a temporary one. */
  close(): Promise<void>;
  /** Lets go at once: calls under way fail with `closed`, and the session stays as the server has it. */
  disconnect(): void;
}

/** The settings of a new session, or the id or name of an existing one. */
export type ConnectOptions<Asked extends Output> = ((Config & Details) | { sessionId: string } | { name: string }) & {
  /** Delete the session on `close`, or after an hour unused. */
  temporary?: boolean;
  outputs?: readonly Asked[];
  /** Seconds to keep reconnecting without progress; 0 for never. The default is 120. */
  retryFor?: number;
};
export type DefaultOutput = "symbols" | "posteriors" | "locked";

export function connect<Asked extends Output = DefaultOutput>(
  url: string | URL,
  options: ConnectOptions<Asked> & { apiKey?: string },
): Promise<RemoteEqualizer<Asked>>;

/** Manages a server's sessions. */
export class Sessions {
  constructor(url: string | URL, options?: { apiKey?: string });
  connect<Asked extends Output = DefaultOutput>(options: ConnectOptions<Asked>): Promise<RemoteEqualizer<Asked>>;
  create(settings: Config & Details): Promise<Session>;
  /** One page, oldest first. Pass its `next` as `after` for the following one. */
  list(query?: {
    name?: string;
    labels?: Record<string, string>;
    limit?: number;
    after?: string | null;
  }): Promise<{ sessions: Session[]; next: string | null }>;
  get(id: string, options?: { signal?: AbortSignal }): Promise<Session>;
  reset(id: string): Promise<Session>;
  delete(id: string): Promise<void>;
  snapshot(id: string): Promise<ArrayBuffer>;
  restore(snapshot: BodyInit, options?: Details & { fresh?: boolean; adapt?: Adapt }): Promise<Session>;
  /** Any other call, such as `metrics`, with the key and with errors as `UnsmearError`. */
  request(path: string, options?: RequestInit & { query?: Record<string, unknown> }): Promise<Response>;
}

/** A `samples` or `flush` request as a binary frame. */
export function encodeRequest(request: {
  type?: "samples" | "flush";
  samples?: Samples;
  training?: Numbers | null;
  trainingStart?: number | null;
  outputs: readonly Output[];
  seq?: number;
  ack?: number;
  channels?: number;
  streams?: number;
}): ArrayBuffer;

/** The arrays are views of the frame. */
export function decodeDecisions(frame: ArrayBuffer): Result<never> & Partial<Arrays>;
