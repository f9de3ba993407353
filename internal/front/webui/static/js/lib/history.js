const keptMs = 10 * 60_000;

/**
 * The last few minutes of a polled value, for charts.
 * @template T
 */
export class History {
  /** @type {{time: number, value: T}[]} Oldest first. */
  samples = [];

  /** @param {T} value */
  add(value) {
    const time = Date.now();
    this.samples = [...this.samples.filter((sample) => sample.time > time - keptMs), { time, value }];
  }

  get latest() {
    return this.samples.at(-1)?.value;
  }
}
