// Every pair of cards, as the vendors' tools print it.
import { html } from "../shell/dom.js";
import { joinFilled } from "../shell/format.js";
import { withTooltip } from "../shell/tooltip.js";
import { describeLink } from "./facts.js";

/**
 * @param {import("./host.js").Scene} scene
 * @returns {import("./host.js").Part}
 */
export function matrix(scene) {
  const { cards } = scene.host;
  /** @type {(() => void)[]} */
  const updates = [];

  /**
   * @param {import("./model.js").Card} card
   * @param {"row" | "col"} scope
   */
  function heading(card, scope) {
    const cell = html("th", { scope }, [String(card.index)]);
    cell.addEventListener("click", () => scene.select(card));
    updates.push(() => cell.classList.toggle("own", card === scene.selected));
    return cell;
  }

  /**
   * @param {import("./model.js").Card} a
   * @param {import("./model.js").Card} b
   */
  function pair(a, b) {
    const linkClass = scene.links.between(a, b);
    if (!linkClass) return html("td", { class: "self" });
    const cell = html("td", {}, [linkClass.label]);
    cell.addEventListener("click", () => scene.select(a));
    updates.push(() => {
      const aside = scene.selected && scene.selected !== a && scene.selected !== b;
      const off = scene.hidden.has(linkClass.label);
      cell.className = joinFilled([linkClass.style, aside && "faded", off && "off"], " ");
    });
    return withTooltip(cell, () => describeLink(linkClass, [a, b]));
  }

  const table = html("table", { class: "matrix" }, [
    html("tr", {}, [html("td"), ...cards.map((card) => heading(card, "col"))]),
    ...cards.map((a) => html("tr", {}, [heading(a, "row"), ...cards.map((b) => pair(a, b))])),
  ]);
  return {
    element: html("section", { class: "panel pairs", style: `--cards: ${cards.length}` }, [
      html("header", {}, [html("h3", {}, ["Links by pair"])]),
      html("div", { class: "scrolls" }, [table]),
    ]),
    update: () => updates.forEach((update) => update()),
  };
}
