// The pointer and the keyboard on the chart.
import { byId } from "../shell/dom.js";
import { hideTooltip } from "../shell/tooltip.js";

/** @typedef {import("./chart.js").Chart} TimelineChart */
/** @typedef {{move: (to: PointerEvent) => void, drop?: () => void}} Drag */

const ZOOM_STEP = 1.5;
const LEAST_DRAG = 4;

/**
 * @param {HTMLElement} element
 * @param {(from: PointerEvent) => Drag} begin Called once the pointer has clearly moved.
 * @param {(at: PointerEvent) => void} [click] Called if it never did.
 */
function onDrag(element, begin, click) {
  /** @type {PointerEvent | undefined} */
  let from;
  /** @type {Drag | undefined} */
  let drag;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    from = event;
  });
  element.addEventListener("pointermove", (event) => {
    if (!from) return;
    if (!drag && Math.hypot(event.x - from.x, event.y - from.y) >= LEAST_DRAG) drag = begin(from);
    drag?.move(event);
  });
  /** @param {PointerEvent} event */
  function release(event) {
    if (drag) drag.drop?.();
    else if (from && event.type === "pointerup") click?.(event);
    from = drag = undefined;
  }
  element.addEventListener("pointerup", release);
  element.addEventListener("pointercancel", release);
}

/** @param {TimelineChart} chart */
export function listenToPointer(chart) {
  const { bars, axis, viewport } = chart;
  const overview = byId("overview", HTMLDivElement);
  /** @param {MouseEvent} event */
  const xOf = (event) => event.clientX - bars.getBoundingClientRect().x;
  /** @param {MouseEvent} event */
  const hit = (event) => chart.hit(xOf(event), event.clientY - bars.getBoundingClientRect().y);

  /** @type {(from: PointerEvent) => Drag} */
  const measure = (from) => ({
    move(to) {
      chart.measured = [viewport.timeAt(xOf(from)), viewport.timeAt(xOf(to))];
      chart.redraw();
    },
    drop() {
      const ends = chart.measured ?? [0, 0];
      chart.measured = undefined;
      viewport.fit(Math.min(...ends), Math.max(...ends), 0);
    },
  });
  /** @type {(from: PointerEvent) => Drag} */
  const pan = (last) => ({
    move(to) {
      viewport.pan(last.x - to.x);
      chart.scroller.scrollTop += last.y - to.y;
      last = to;
    },
  });
  /** @param {PointerEvent} at */
  function centre(at) {
    viewport.show((xOf(at) / viewport.width) * viewport.length - viewport.duration / 2);
  }
  /** @param {PointerEvent} at */
  function pick(at) {
    const { row, span } = hit(at);
    if (row) chart.current = chart.rows.indexOf(row);
    chart.select(span);
    chart.explain(span, at.clientX);
  }
  onDrag(bars, (from) => (from.shiftKey ? measure(from) : pan(from)), pick);
  onDrag(axis, measure);
  onDrag(overview, () => ({ move: centre }), centre);

  bars.addEventListener("pointermove", (event) => {
    if (event.buttons === 0) chart.explain(hit(event).span, event.clientX);
  });
  bars.addEventListener("dblclick", (event) => {
    const { span } = hit(event);
    hideTooltip();
    if (span) chart.fit(span);
    else viewport.show(0, Infinity);
  });
  chart.labels.addEventListener("click", ({ target }) => {
    const label = target instanceof Element && target.closest("[aria-expanded]");
    if (label) chart.toggle(Number(label.getAttribute("data-row")));
  });

  /** @param {WheelEvent} event A pinch comes as the wheel with Ctrl. */
  function turn(event) {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (sideways || event.shiftKey) {
      viewport.pan((sideways ? event.deltaX : event.deltaY) * pixels);
    } else if (event.ctrlKey || event.metaKey || event.currentTarget !== bars) {
      const notches = Math.min(Math.max((event.deltaY * pixels) / 50, -1), 1);
      viewport.zoom(ZOOM_STEP ** -notches, xOf(event));
    } else {
      return;
    }
    event.preventDefault();
  }
  for (const element of [bars, axis]) element.addEventListener("wheel", turn, { passive: false });
}

/**
 * Selects a span, and brings it into view.
 * @param {TimelineChart} chart
 * @param {import("./model.js").Span | undefined} span
 */
function visit(chart, span) {
  const { viewport } = chart;
  if (span) {
    const [start, end] = [span.lane.starts[span.index], span.lane.ends[span.index]];
    if (end <= viewport.start || start >= viewport.end) {
      viewport.show(start - viewport.duration / 4);
    }
  }
  chart.select(span);
  chart.explain(span);
}

/**
 * The lane that the arrow keys move along. A host has none.
 * @param {TimelineChart} chart
 */
function currentLane(chart) {
  const row = chart.rows[chart.current];
  return row?.rank && row.tracks[0].lane;
}

/**
 * Goes to another row, and there to the span at the same time as the selected one.
 * @param {TimelineChart} chart
 * @param {number} rows
 */
function stepRows(chart, rows) {
  chart.goTo(chart.current + rows);
  const [lane, from] = [currentLane(chart), chart.selected];
  if (!lane || !from) return;
  const start = from.lane.starts[from.index];
  const time = from.lane.rank === lane.rank ? start : (start + from.lane.ends[from.index]) / 2;
  visit(chart, chart.model.spanNear(lane, time, Infinity));
}

/**
 * @param {TimelineChart} chart
 * @param {1 | -1} step
 */
function stepSpans(chart, step) {
  const { model, selected } = chart;
  const [row, lane] = [chart.rows[chart.current], currentLane(chart)];
  if (lane && selected?.lane === lane) {
    visit(chart, model.nextShown(lane, selected.index + step, step) ?? selected);
  } else if (lane) {
    visit(chart, model.spanNear(lane, chart.viewport.start, Infinity));
  } else if (row && row.host.open !== step > 0) {
    chart.toggle(chart.current);
  }
}

/** @param {TimelineChart} chart */
export function listenToKeys(chart) {
  const { viewport } = chart;
  /** @param {number} factor */
  function zoom(factor) {
    const span = chart.selected;
    const x = span && viewport.xOf((span.lane.starts[span.index] + span.lane.ends[span.index]) / 2);
    viewport.zoom(factor, x !== undefined && x >= 0 && x <= viewport.width ? x : undefined);
  }
  const toggle = () => chart.rows.length > 0 && chart.toggle(chart.current);
  /** @type {Record<string, () => unknown>} */
  const anywhere = {
    w: () => zoom(ZOOM_STEP),
    s: () => zoom(1 / ZOOM_STEP),
    a: () => viewport.pan(-viewport.width / 8),
    d: () => viewport.pan(viewport.width / 8),
    0: () => viewport.show(0, Infinity),
    f: () => chart.selected && chart.fit(chart.selected),
    escape: () => chart.select(undefined),
    "/": () => byId("search", HTMLInputElement).select(),
  };
  Object.assign(anywhere, { "+": anywhere.w, "=": anywhere.w, "-": anywhere.s });
  /** @type {Record<string, () => unknown>} */
  const onRows = {
    arrowup: () => stepRows(chart, -1),
    arrowdown: () => stepRows(chart, 1),
    pageup: () => stepRows(chart, -chart.labelled.size),
    pagedown: () => stepRows(chart, chart.labelled.size),
    home: () => stepRows(chart, -Infinity),
    end: () => stepRows(chart, Infinity),
    arrowleft: () => stepSpans(chart, -1),
    arrowright: () => stepSpans(chart, 1),
    enter: toggle,
    " ": toggle,
  };
  document.addEventListener("keydown", (event) => {
    const { target } = event;
    if (target instanceof HTMLInputElement && target.type === "search") return;
    const key = event.key.toLowerCase();
    const action = anywhere[key] ?? (target === chart.scroller ? onRows[key] : undefined);
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    hideTooltip();
    action();
  });
  for (const [id, key] of Object.entries({ "zoom-in": "w", "zoom-out": "s", "zoom-all": "0" })) {
    byId(id, HTMLButtonElement).addEventListener("click", anywhere[key]);
  }
}
