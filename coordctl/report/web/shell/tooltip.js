// One tooltip for the whole page, shown on hover and on keyboard focus.
import { byId, factList, html, setChildren } from "./dom.js";

/** @typedef {{title: string, facts: import("./dom.js").Fact[]}} Description */

const tooltip = byId("tooltip", HTMLDivElement);

/** @type {WeakMap<EventTarget, () => Description>} */
const describers = new WeakMap();

/**
 * Shows the tooltip under `anchor`, or over it where there is no room.
 * @param {Description} description
 * @param {DOMRect} anchor In the window's coordinates.
 */
export function showTooltip({ title, facts }, anchor) {
  const gap = 10;
  setChildren(tooltip, [html("strong", {}, [title]), factList(facts)]);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = anchor.bottom + height + 2 * gap <= clientHeight;
  const left = Math.min(anchor.left, clientWidth - width - gap);
  const top = fitsBelow ? anchor.bottom + gap : anchor.top - height - gap;
  tooltip.style.translate = `${Math.max(left, gap)}px ${Math.max(top, gap)}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {() => Description} describe Called only when the tooltip is shown.
 * @returns {E}
 */
export function withTooltip(element, describe) {
  describers.set(element, describe);
  return element;
}

/** @param {Event} event */
function describeTarget(event) {
  const element = event.composedPath().find((target) => describers.has(target));
  const describe = element && describers.get(element);
  if (!describe || !(element instanceof Element)) return hideTooltip();
  const pointer = event instanceof PointerEvent;
  if (!pointer && !element.matches(":focus-visible")) return;
  // The browser would scroll to the focus only after the tooltip was placed.
  if (!pointer) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  const box = element.getBoundingClientRect();
  // Along something wide, such as a line, the tooltip belongs by the pointer.
  if (pointer && box.width > 200) box.x = event.clientX;
  showTooltip(describe(), box);
}

document.addEventListener("pointerover", describeTarget);
document.addEventListener("focusin", describeTarget);
document.documentElement.addEventListener("pointerleave", hideTooltip);
for (const type of ["focusout", "pointerdown", "wheel"]) {
  document.addEventListener(type, hideTooltip, { passive: true });
}
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") hideTooltip();
});
