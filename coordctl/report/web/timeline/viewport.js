const SHORTEST_NS = 20;

/** The stretch of time that is shown. It stays within the timeline. */
export class Viewport {
  /**
   * @param {number} length The timeline's.
   * @param {() => void} onChange
   */
  constructor(length, onChange) {
    this.length = length;
    this.onChange = onChange;
    this.start = 0;
    this.duration = length;
    /** In CSS pixels. */
    this.width = 1;
  }

  get end() {
    return this.start + this.duration;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x / this.width) * this.duration;
  }

  /** @param {number} time */
  xOf(time) {
    return ((time - this.start) / this.duration) * this.width;
  }

  /** @param {number} duration */
  allowed(duration) {
    // Far from zero, numbers are further apart than a nanosecond.
    return Math.min(Math.max(duration, SHORTEST_NS, this.length * 2 ** -44), this.length);
  }

  /** @param {number} start */
  show(start, duration = this.duration) {
    this.duration = this.allowed(duration);
    this.start = Math.min(Math.max(start, 0), this.length - this.duration);
    this.onChange();
  }

  /**
   * Keeps the time at `x` where it is.
   * @param {number} factor Above 1 zooms in.
   */
  zoom(factor, x = this.width / 2) {
    const duration = this.allowed(this.duration / factor);
    this.show(this.timeAt(x) - (x / this.width) * duration, duration);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.timeAt(pixels));
  }

  /**
   * @param {number} start
   * @param {number} end
   */
  fit(start, end, margin = 0.1) {
    const duration = this.allowed((end - start) * (1 + 2 * margin));
    this.show((start + end - duration) / 2, duration);
  }

  /**
   * Round times, at least `spacing` pixels apart.
   * @param {number} spacing
   */
  ticks(spacing) {
    const least = Math.max((spacing / this.width) * this.duration, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
    const first = Math.ceil(this.start / step);
    const length = Math.floor(this.end / step) - first + 1;
    return { step, times: Array.from({ length }, (_, i) => (first + i) * step) };
  }
}
