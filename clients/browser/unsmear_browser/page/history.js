// What the page remembers of a session while it watches.

const MOST_MOMENTS = 240; // two minutes
const MOST_VALUES = 2048;
const COLUMNS = 200; // of shading
const FAINTEST = 0.25; // so that a single symbol without lock shows

/** The newest values of a signal, with null for those that are missing. */
function extended(signal, more) {
  if (!more?.re.length) return signal;
  const old = signal && !signal.im === !more.im ? signal : { re: [], im: [] };
  const join = (part) => more[part] && [...old[part], ...more[part]].slice(-MOST_VALUES);
  return { re: join("re"), im: join("im") };
}

function present(signal) {
  const kept = (part) => signal[part]?.filter((_, at) => signal.re[at] !== null && signal.im?.[at] !== null);
  return signal && kept("re").length ? { re: kept("re"), im: kept("im") } : null;
}

/** Means over the symbols between two views. The server's figures are sums, or means, since an earlier start. */
function momentBetween(before, { stats, totals, since, gaps, points }) {
  const [from, symbols, size] = [before.stats.symbols, stats.symbols, points.re.length];
  const counted = Boolean(totals) && totals.start === before.totals?.start;
  const mean = (name) => (counted ? (totals[name] - before.totals[name]) / (symbols - from) : null);
  const unlocked = counted ? totals.unlocked - before.totals.unlocked : 0;
  // A label without lock is not scored by the server, and counts here as a guess.
  const scored = stats.scored - before.stats.scored;
  const guessed = Math.max(0, Math.min(unlocked, stats.trained - before.stats.trained - scored));
  const measured = (name, ofGuess) => {
    const sum = Math.max(0, stats[name] * stats.scored - before.stats[name] * before.stats.scored);
    return scored + guessed > 0 ? (sum + guessed * ofGuess) / (scored + guessed) : null;
  };
  return {
    from,
    symbols,
    counted,
    unlocked,
    // [from, to, share without lock]
    gaps: since === from && gaps ? gaps.map((gap) => [...gap, 1]) : [[from, symbols, mean("unlocked") ?? 0]],
    confidence: counted ? 1 - mean("errors") : null,
    predictedErrors: mean("errors"),
    predictedLoss: mean("entropy"),
    measuredErrors: measured("training_ser", 1 - 1 / size),
    measuredLoss: measured("training_log_loss", Math.log2(size)),
  };
}

/** Joins neighbouring [from, to, opacity] stretches that look alike. */
function merged(stretches) {
  const fewer = [];
  for (const [from, to, opacity] of stretches) {
    if (fewer.at(-1)?.[1] === from && fewer.at(-1)[2] === opacity) fewer.at(-1)[1] = to;
    else fewer.push([from, to, opacity]);
  }
  return fewer;
}

export class History {
  moments = [];
  #received = null;
  #equalized = null;
  #view = null;
  #grewAt = -Infinity;

  /** Whether this view is from before what is remembered, as after a reset. */
  startsOver(view) {
    return view.stats.symbols < this.#view?.stats.symbols;
  }

  add(view) {
    const before = this.#view;
    this.#view = view;
    this.#received = extended(this.#received, view.received);
    this.#equalized = view.oversized ? null : extended(this.#equalized, view.equalized);
    if (!before || view.stats.symbols === before.stats.symbols) return;
    this.#grewAt = view.taken_at;
    this.moments = [...this.moments, momentBetween(before, view)].slice(-MOST_MOMENTS);
  }

  get received() {
    return present(this.#received);
  }

  get equalized() {
    return present(this.#equalized);
  }

  /** Whether the newest symbol had lock. */
  get endsLocked() {
    return this.#equalized?.re.at(-1) != null;
  }

  /** The share of the newest symbols that had lock, or null if none were counted in the last `seconds`. */
  lockedShare(seconds) {
    const moment = this.moments.at(-1);
    if (!moment?.counted || this.#view.taken_at - this.#grewAt > seconds) return null;
    return 1 - moment.unlocked / (moment.symbols - moment.from);
  }

  /** Level across each moment, whose mean it is. */
  line(name) {
    return this.moments.flatMap((moment) => [moment.from, moment.symbols].map((at) => [at, moment[name]]));
  }

  dots(name) {
    return this.moments.map((moment) => [(moment.from + moment.symbols) / 2, moment[name]]);
  }

  get range() {
    return [this.moments[0].from, this.moments.at(-1).symbols];
  }

  /** In columns, each as dark as its share of symbols without lock. */
  get unlocked() {
    const [low, high] = this.range;
    const [width, shares] = [(high - low) / COLUMNS, new Float64Array(COLUMNS)];
    for (const [from, to, share] of this.moments.flatMap(({ gaps }) => gaps)) {
      const [left, right] = [(from - low) / width, (to - low) / width];
      for (let at = Math.floor(left); at < right; at++)
        shares[at] += share * (Math.min(right, at + 1) - Math.max(left, at));
    }
    const opacity = (share) => Math.round(20 * (FAINTEST + (1 - FAINTEST) * share)) / 20;
    const column = (share, at) => (share ? [[low + at * width, low + (at + 1) * width, opacity(share)]] : []);
    return merged([...shares].flatMap(column));
  }

  get uncounted() {
    return merged(this.moments.filter(({ counted }) => !counted).map(({ from, symbols }) => [from, symbols, 1]));
  }
}
