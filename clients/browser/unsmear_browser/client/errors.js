// How a call fails.

export class UnsmearError extends Error {
  name = "UnsmearError";

  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const badInput = (message) => new UnsmearError("bad_input", message);
