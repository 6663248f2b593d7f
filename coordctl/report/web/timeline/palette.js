// The style sheet's colours, for canvases.

/** @typedef {number[]} Rgb */
/** @typedef {{task: number, forward: number, backward: number}} Shades Pixels. */

/**
 * @param {Rgb} a
 * @param {Rgb} b
 * @param {number} share Of `b`.
 */
function blend(a, b, share) {
  return a.map((channel, i) => Math.round(channel + (b[i] - channel) * share));
}

/**
 * As ImageData holds it.
 * @param {Rgb} rgb
 */
function pixel(rgb) {
  return new Uint32Array(Uint8Array.of(...rgb, 255).buffer)[0];
}

export class Palette {
  constructor() {
    const style = getComputedStyle(document.body);
    /** @param {string} name */
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    /** @param {string} name Of a colour such as #fff or #3572dd. */
    const rgb = (name) => {
      const parts = read(name).match(read(name).length > 4 ? /\w\w/g : /\w/g) ?? [];
      return parts.map((part) => parseInt(part.padEnd(2, part), 16));
    };
    /** @param {string} name */
    const shades = (name) => ({
      task: pixel(rgb(name)),
      forward: pixel(blend(rgb(name), rgb("panel"), 0.55)),
      backward: pixel(blend(rgb(name), rgb("text"), 0.3)),
    });
    this.font = `11px ${style.fontFamily}`;
    this.panel = read("panel");
    this.text = read("text");
    this.muted = read("muted");
    this.line = read("line-strong");
    this.bad = read("bad");
    this.panelPixel = pixel(rgb("panel"));
    this.linePixel = pixel(rgb("line"));
    this.badPixel = pixel(rgb("bad"));
    const names = Array.from({ length: 8 }, (_, i) => `series-${i}`);
    this.series = names.map(read);
    this.seriesShades = names.map(shades);
    this.plainShades = shades("muted");
  }

  /**
   * @param {number} type
   * @returns {Shades}
   */
  shadesOf(type) {
    return type < 0 ? this.plainShades : this.seriesShades[type % this.seriesShades.length];
  }
}

/**
 * Gives a canvas as many pixels as it covers on the screen. Its context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function fitCanvas(canvas) {
  const { clientWidth, clientHeight } = canvas;
  const [width, height] = [clientWidth, clientHeight].map((size) =>
    Math.max(Math.round(size * devicePixelRatio), 1),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  return context;
}
