// The whole timeline in one strip: how many ranks are in each stage, and which part is in view.
import { byId } from "../shell/dom.js";
import { fitCanvas } from "./palette.js";

/**
 * For each stage type, the share of ranks that are in it during each of `columns` stretches.
 * @param {import("./model.js").Model} model
 * @param {number} columns
 */
function occupancy(model, columns) {
  const scale = columns / model.length;
  const weight = 1 / model.ranks.length;
  // First as the change from each column to the next, which costs a long task no more than a short.
  const shares = model.types.map(() => new Float64Array(columns + 2));
  /**
   * @param {Float64Array} changes
   * @param {number} x
   * @param {number} change
   */
  function changeAt(changes, x, change) {
    const column = Math.floor(x);
    changes[column] += change * (column + 1 - x);
    changes[column + 1] += change * (x - column);
  }
  for (const { tasks } of model.ranks) {
    tasks.types.forEach((type, i) => {
      if (type < 0) return;
      changeAt(shares[type], tasks.starts[i] * scale, weight);
      changeAt(shares[type], tasks.ends[i] * scale, -weight);
    });
  }
  for (const share of shares) for (let x = 1; x < columns; x++) share[x] += share[x - 1];
  return shares;
}

/**
 * @param {import("./model.js").Model} model
 * @param {import("./palette.js").Palette} palette
 */
export function paintOverview(model, palette) {
  const canvas = byId("occupancy", HTMLCanvasElement);
  const context = fitCanvas(canvas);
  const { width, height } = canvas;
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  const tops = new Float64Array(width).fill(height);
  occupancy(model, width).forEach((shares, type) => {
    if (model.hidden.has(type)) return;
    context.fillStyle = palette.series[type % palette.series.length];
    for (let x = 0; x < width; x++) {
      if (shares[x] < 1e-6) continue;
      tops[x] -= shares[x] * height;
      context.fillRect(x, tops[x], 1, shares[x] * height);
    }
  });
}

/** @param {import("./viewport.js").Viewport} viewport */
export function placeWindow({ start, duration, length }) {
  const { style } = byId("window", HTMLDivElement);
  style.left = `${(start / length) * 100}%`;
  style.width = `${(duration / length) * 100}%`;
  style.visibility = duration < length ? "" : "hidden";
}
