// What is open, selected and in view, and the frame that shows it.
import { byId, html, setChildren } from "../shell/dom.js";
import { count } from "../shell/format.js";
import { hideTooltip, showTooltip, withTooltip } from "../shell/tooltip.js";
import { paintOverview, placeWindow } from "./overview.js";
import { boxOf, paintAxis, Painter } from "./paint.js";
import { Palette } from "./palette.js";
import { between, layOut, ORDERS } from "./rows.js";
import { Viewport } from "./viewport.js";
import { describeHost, describeRank, describeSpan, formatTime } from "./words.js";
import { hostName, meanShare, percent, rankName } from "./words.js";

/** @param {number | undefined} share */
function shareCell(share) {
  if (share === undefined) return html("i");
  return html("i", { style: `--share: ${percent(share)}` }, [percent(share)]);
}

/**
 * @param {import("./rows.js").Row} row
 * @param {number} index
 */
function rowLabel({ level, host, rank, top, height }, index) {
  const ranks = rank ? [rank] : host.ranks;
  const late = level < 3 && ranks.some((one) => one.lateIn.size > 0);
  const opens = level === 1 || (level === 2 && ranks[0].batches.kinds.length > 0);
  const attributes = {
    id: `row-${index}`,
    class: late ? "label late" : "label",
    role: "treeitem",
    "aria-level": level,
    "aria-expanded": opens && String((rank ?? host).open),
    "data-row": index,
    style: `top: ${top}px; height: ${height}px`,
  };
  if (level === 3) return html("div", attributes, [html("span", {}, ["micro-batches"])]);
  const size = !rank && html("small", {}, [count(ranks.length, "rank")]);
  const label = html("div", attributes, [
    html("span", {}, [rank?.label ?? hostName(host), size]),
    shareCell(meanShare(ranks, "idle_share")),
    shareCell(meanShare(ranks, "bubble_share")),
  ]);
  return withTooltip(label, () => (rank ? describeRank(rank) : describeHost(host)));
}

export class Chart {
  /** @param {import("./model.js").Model} model */
  constructor(model) {
    this.model = model;
    this.scroller = byId("scroller", HTMLDivElement);
    this.labels = byId("labels", HTMLDivElement);
    this.bars = byId("bars", HTMLCanvasElement);
    this.axis = byId("axis", HTMLCanvasElement);
    this.painter = new Painter(this.bars);
    this.palette = new Palette();
    this.viewport = new Viewport(model.length, () => this.redraw());
    this.order = ORDERS[0];
    this.query = "";
    /** @type {import("./rows.js").Row[]} */
    this.rows = [];
    /** @type {Map<number, HTMLElement>} The labels that are in the page, by row. */
    this.labelled = new Map();
    /** The row that the keyboard is on. */
    this.current = 0;
    /** @type {import("./model.js").Span | undefined} */
    this.selected = undefined;
    /** @type {[number, number] | undefined} */
    this.measured = undefined;
    this.frameDue = false;

    this.scroller.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.resize()).observe(this.scroller);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.palette = new Palette();
      this.refilter();
    });
  }

  get scroll() {
    return this.scroller.scrollTop;
  }

  resize() {
    byId("visible", HTMLDivElement).style.height = `${this.scroller.clientHeight}px`;
    const width = Math.max(this.bars.clientWidth, 1);
    if (width !== this.viewport.width) paintOverview(this.model, this.palette);
    this.viewport.width = width;
    this.redraw();
  }

  refilter() {
    const { selected, model } = this;
    if (selected && model.hidden.has(selected.lane.types[selected.index])) this.select(undefined);
    paintOverview(model, this.palette);
    this.redraw();
  }

  /** After a change to which rows there are. The keyboard stays on its row, or on the parent. */
  rearrange() {
    const before = this.rows[this.current];
    this.rows = layOut(this.model.hosts, this.order, this.query);
    /** @param {import("./rows.js").Row} row */
    const leadsThere = (row) =>
      row.host === before?.host && (!row.rank || row.rank === before.rank) &&
      row.level <= before.level;
    this.current = Math.max(this.rows.map(leadsThere).lastIndexOf(true), 0);
    const last = this.rows.at(-1);
    byId("extent", HTMLDivElement).style.height = `${last ? last.top + last.height : 0}px`;
    byId("no-rows", HTMLElement).hidden = !!last;
    this.labelled.clear();
    hideTooltip();
    this.resize();
  }

  /** @param {number} level As in a Row. */
  openTo(level) {
    for (const host of this.model.hosts) host.open = level > 1;
    for (const rank of this.model.ranks) rank.open = level > 2;
    this.rearrange();
    this.goTo(this.current);
  }

  /** @param {number} index Of a row. */
  toggle(index) {
    const { host, rank } = this.rows[index];
    (rank ?? host).open = !(rank ?? host).open;
    this.current = index;
    this.rearrange();
  }

  /** @param {number} index Of a row, which is scrolled into view. */
  goTo(index) {
    this.current = Math.max(Math.min(index, this.rows.length - 1), 0);
    const { top, height } = this.rows[this.current] ?? { top: 0, height: 0 };
    const least = top + height - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroll, least), top);
    this.redraw();
  }

  /** @param {import("./model.js").Span | undefined} span */
  select(span) {
    this.selected = span;
    const words = span && [
      describeSpan(this.model, span).title,
      rankName(span.lane.rank),
      formatTime(span.lane.ends[span.index] - span.lane.starts[span.index]),
    ];
    byId("selection", HTMLElement).textContent = words?.join(" · ") ?? "";
    this.redraw();
  }

  /** @param {import("./model.js").Span} span */
  fit({ lane, index }, margin = 0.1) {
    this.viewport.fit(lane.starts[index], lane.ends[index], margin);
  }

  /**
   * Opens a rank's host, and puts its row in the middle.
   * @param {import("./model.js").Rank} rank
   */
  reveal(rank) {
    rank.host.open = true;
    this.rearrange();
    this.current = this.rows.findIndex((row) => row.rank === rank);
    this.scroller.scrollTop = this.rows[this.current].top - this.scroller.clientHeight / 2;
    this.scroller.focus();
  }

  /**
   * @param {number} x On the canvas.
   * @param {number} y
   */
  hit(x, y) {
    const top = y + this.scroll;
    const [row] = between(this.rows, top, top + 0.01);
    const [track] = between(row?.tracks ?? [], top, top + 1.01);
    const slack = (2 * this.viewport.duration) / this.viewport.width;
    return { row, span: track && this.model.spanNear(track.lane, this.viewport.timeAt(x), slack) };
  }

  /**
   * Shows a span's tooltip.
   * @param {import("./model.js").Span | undefined} span
   * @param {number} [x] In the window.
   */
  explain(span, x) {
    const track = this.rows.flatMap((row) => row.tracks).find((one) => one.lane === span?.lane);
    if (!span || !track) return hideTooltip();
    const box = boxOf(this, track, span.index);
    const corner = this.bars.getBoundingClientRect();
    box.x = x ?? corner.x + box.x;
    box.y += corner.y;
    showTooltip(describeSpan(this.model, span), box);
  }

  redraw() {
    if (this.frameDue) return;
    this.frameDue = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.frameDue = false;
    const { model, viewport, palette, scroll, selected, measured } = this;
    const rows = between(this.rows, scroll, scroll + this.scroller.clientHeight);
    const scene = { model, viewport, palette, rows, scroll, selected, measured };
    this.painter.paint(scene);
    paintAxis(this.axis, scene);
    placeWindow(viewport);
    this.label(rows, scroll);
    const range = byId("range", HTMLElement);
    range.textContent = measured
      ? `${formatTime(Math.abs(measured[1] - measured[0]))} measured`
      : `${formatTime(viewport.duration)} in view`;
    Object.assign(range.dataset, { start: viewport.start, end: viewport.end });
  }

  /**
   * Only the rows in view have labels.
   * @param {import("./rows.js").Row[]} rows
   * @param {number} scroll
   */
  label(rows, scroll) {
    const first = this.rows.indexOf(rows[0]);
    const old = this.labelled;
    this.labelled = new Map(
      rows.map((row, i) => [first + i, old.get(first + i) ?? rowLabel(row, first + i)]),
    );
    const changed = rows.some((_, i) => !old.has(first + i));
    if (changed || rows.length !== this.labels.childElementCount) {
      setChildren(this.labels, [...this.labelled.values()]);
    }
    for (const [i, label] of this.labelled) label.classList.toggle("current", i === this.current);
    this.labels.style.translate = `0 ${-scroll}px`;
    this.scroller.setAttribute("aria-activedescendant", `row-${this.current}`);
  }
}
