// Draws the rows that are in view. Bars are written straight into pixels, a line for each lane, so
// a frame costs about the same however many spans it covers.
import { firstEndingAfter, FORWARD } from "./model.js";
import { fitCanvas } from "./palette.js";
import { between } from "./rows.js";
import { formatTime, unitOf } from "./words.js";

/**
 * @typedef {object} Scene
 * @property {import("./model.js").Model} model
 * @property {import("./viewport.js").Viewport} viewport
 * @property {import("./palette.js").Palette} palette
 * @property {import("./rows.js").Row[]} rows Those in view.
 * @property {number} scroll
 * @property {import("./model.js").Span} [selected]
 * @property {[number, number]} [measured] Times.
 */
/** @typedef {{span: import("./model.js").Span, box: DOMRect}} Bar */

const TICK_SPACING = 110;
const LEAST_HEIGHT_FOR_TEXT = 12;

/**
 * Where a span is on the canvas, cut to just beyond its edges.
 * @param {Pick<Scene, "viewport" | "scroll">} scene
 * @param {import("./rows.js").Track} track
 * @param {number} index
 */
export function boxOf({ viewport, scroll }, { lane, top, height }, index) {
  const [left, right] = [lane.starts[index], lane.ends[index]].map((time) =>
    Math.round(Math.min(Math.max(viewport.xOf(time), -4), viewport.width + 4)),
  );
  return new DOMRect(left, top - scroll, Math.max(right - left - 1, 1), height);
}

/**
 * Paints a lane into one line of pixels, and adds the bars that have room for words to `roomy`.
 * @param {Scene} scene
 * @param {import("./rows.js").Track} track
 * @param {Uint32Array} line
 * @param {Bar[]} roomy
 */
function paintLane(scene, track, line, roomy) {
  const { model, viewport, palette } = scene;
  const { lane } = track;
  const { starts, ends, kinds, types } = lane;
  const { start: from, end: until } = viewport;
  const scale = line.length / viewport.duration;
  const tall = track.height >= LEAST_HEIGHT_FOR_TEXT;
  const late = !tall && !lane.batches && lane.rank.lateIn.size > 0;
  const filtered = model.hidden.size > 0;
  for (let i = firstEndingAfter(lane, from - 1); i < starts.length && starts[i] <= until; i++) {
    if (filtered && model.hidden.has(types[i])) continue;
    const left = Math.min(Math.max(Math.round((starts[i] - from) * scale), 0), line.length - 1);
    const right = Math.min(Math.round((ends[i] - from) * scale), line.length + 1);
    const shades = palette.shadesOf(types[i]);
    let color = shades.task;
    if (lane.batches) color = kinds[i] === FORWARD ? shades.forward : shades.backward;
    if (late && lane.rank.lateIn.has(model.taskKinds[kinds[i]].stage)) color = palette.badPixel;
    if (right - left > 1) {
      // A gap parts it from the next.
      line.fill(color, left, right - left > 4 ? right - 1 : right);
      if (tall && right - left >= 5 * devicePixelRatio) {
        roomy.push({ span: { lane, index: i }, box: boxOf(scene, track, i) });
      }
    } else if (right >= left) {
      line[left] = color;
      // Pass over the others within this pixel.
      const next = from + (left + 0.5) / scale;
      if (ends[i + 1] < next) i = firstEndingAfter(lane, next, i + 1) - 1;
    }
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} color
 * @param {DOMRect} box
 */
function outline(context, color, { x, y, width, height }) {
  context.strokeStyle = color;
  context.lineWidth = 2;
  context.strokeRect(x, y, width, height);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} color
 * @param {DOMRect} box
 */
function hatch(context, color, { left, right, top, bottom }) {
  const slant = 5;
  context.beginPath();
  for (let x = left; x + slant <= right + 1; x += slant) {
    context.moveTo(x, bottom);
    context.lineTo(x + slant, top);
  }
  context.strokeStyle = color;
  context.lineWidth = 1;
  context.stroke();
}

export class Painter {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.image = new ImageData(1, 1);
    /** @type {Map<string, number>} */
    this.textWidths = new Map();
  }

  /** @param {Scene} scene */
  paint(scene) {
    const context = fitCanvas(this.canvas);
    const { width, height } = this.canvas;
    if (this.image.width !== width || this.image.height !== height) {
      this.image = new ImageData(width, height);
    }
    const bottom = scene.scroll + height / devicePixelRatio;
    const tracks = scene.rows.flatMap((row) => between(row.tracks, scene.scroll, bottom));
    const roomy = this.paintBars(scene, tracks);
    context.putImageData(this.image, 0, 0);
    context.font = scene.palette.font;
    context.textBaseline = "middle";
    for (const bar of roomy) this.decorate(context, scene, bar);
    paintMarks(context, scene, tracks);
  }

  /**
   * @param {Scene} scene
   * @param {import("./rows.js").Track[]} tracks
   */
  paintBars(scene, tracks) {
    const { palette, viewport } = scene;
    const { width, height } = this.image;
    const pixels = new Uint32Array(this.image.data.buffer);
    /** @param {number} y */
    const lineAt = (y) => Math.round((y - scene.scroll) * devicePixelRatio);
    /**
     * @param {Uint32Array} source
     * @param {number} first
     * @param {number} end
     */
    function repeat(source, first, end) {
      const last = Math.min(end, height) - 1;
      for (let y = Math.max(first, 0); y <= last; y++) pixels.set(source, y * width);
    }

    const blank = new Uint32Array(width).fill(palette.panelPixel);
    for (const time of viewport.ticks(TICK_SPACING).times) {
      blank[Math.round(viewport.xOf(time) * devicePixelRatio)] = palette.linePixel;
    }
    repeat(blank, 0, height);
    const line = new Uint32Array(width).fill(palette.linePixel);
    for (const row of scene.rows) {
      if (row.level === 1) repeat(line, lineAt(row.top), lineAt(row.top + 1));
    }
    /** @type {Bar[]} */
    const roomy = [];
    for (const track of tracks) {
      line.set(blank);
      paintLane(scene, track, line, roomy);
      repeat(line, lineAt(track.top), lineAt(track.top + track.height));
    }
    return roomy;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {Bar} bar
   */
  decorate(context, { model, palette }, { span, box }) {
    const { lane, index } = span;
    const kind = model.kindOf(span);
    if (lane.batches && kind?.micro_batches_merged) return hatch(context, palette.panel, box);
    if (!lane.batches && lane.rank.lateIn.has(kind?.stage)) outline(context, palette.bad, box);
    const forward = lane.batches && lane.kinds[index] === FORWARD;
    const name = lane.batches ? (forward ? "F" : "B") : (kind?.name ?? "");
    const nameWidth = this.widthOf(context, name);
    const left = Math.max(box.left, 0) + (box.width > nameWidth + 4 ? 3 : 1);
    const room = box.right - left - 1;
    let text = name;
    if (nameWidth + 60 < room) text += `  ${formatTime(lane.ends[index] - lane.starts[index])}`;
    if (nameWidth > room) {
      const letters = Math.floor(((room - 12) / nameWidth) * name.length);
      if (letters < 3) return;
      text = `${name.slice(0, letters)}…`;
    }
    context.fillStyle = forward ? palette.text : palette.panel;
    context.fillText(text, left, box.top + box.height / 2 + 0.5, room);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {string} text
   */
  widthOf(context, text) {
    const width = this.textWidths.get(text) ?? context.measureText(text).width;
    this.textWidths.set(text, width);
    return width;
  }
}

/**
 * The selected span, with lines that carry its ends to the other ranks; and what is being measured.
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {import("./rows.js").Track[]} tracks
 */
function paintMarks(context, scene, tracks) {
  const { selected, measured, viewport, palette } = scene;
  const { height } = context.canvas;
  context.fillStyle = palette.text;
  if (selected) {
    const { lane, index } = selected;
    context.globalAlpha = 0.45;
    for (const time of [lane.starts[index], lane.ends[index]]) {
      context.fillRect(Math.round(viewport.xOf(time)), 0, 1, height);
    }
    context.globalAlpha = 1;
    const track = tracks.find((one) => one.lane === lane);
    if (track) outline(context, palette.text, boxOf(scene, track, index));
  }
  if (measured) {
    const [left, right] = measured.map((time) => viewport.xOf(time));
    context.globalAlpha = 0.15;
    context.fillRect(left, 0, right - left, height);
    context.globalAlpha = 1;
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paintAxis(canvas, { viewport, palette }) {
  const context = fitCanvas(canvas);
  const height = canvas.height / devicePixelRatio;
  context.clearRect(0, 0, viewport.width, height);
  context.font = palette.font;
  const { step, times } = viewport.ticks(TICK_SPACING);
  const [size, unit] = unitOf(viewport.end);
  const decimals = Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0);
  for (const time of times) {
    const x = Math.round(viewport.xOf(time));
    context.fillStyle = palette.line;
    context.fillRect(x, height - 14, 1, 14);
    const label = `${(time / size).toFixed(decimals)} ${unit}`;
    context.fillStyle = palette.muted;
    if (x + 4 + context.measureText(label).width > viewport.width) continue;
    context.fillText(label, x + 4, height - 5);
  }
}
