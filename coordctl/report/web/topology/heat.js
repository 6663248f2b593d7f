// The bandwidths that a check has measured, pair by pair.
import { html } from "../shell/dom.js";
import { count } from "../shell/format.js";
import { withTooltip } from "../shell/tooltip.js";

/** @typedef {import("./check.js").Bandwidth} Bandwidth */

const MOST_ROWS = 64;
const MOST_ROWS_WITH_FIGURES = 16;

/** @param {number} busbw */
function figure(busbw) {
  return String(Number(busbw.toPrecision(busbw < 1 ? 2 : 3)));
}

/**
 * @param {string} title
 * @param {string[]} labels
 * @param {[string, string, Bandwidth][]} pairs
 */
function heatMap(title, labels, pairs) {
  /** @type {Map<string, Bandwidth>} */
  const cells = new Map();
  for (const [a, b, pair] of pairs) cells.set(`${a} ${b}`, pair).set(`${b} ${a}`, pair);
  const best = pairs.reduce((most, [, , { busbw = 0 }]) => Math.max(most, busbw), 0);
  const dense = labels.length > MOST_ROWS_WITH_FIGURES;

  /** @type {(a: string, b: string) => HTMLElement} */
  const cell = (a, b) => {
    const pair = cells.get(`${a} ${b}`);
    if (!pair) return html("td", { class: a === b ? "self" : "untested" });
    const { busbw = 0, passed } = pair;
    const style = `--heat: ${best > 0 ? busbw / best : 1}`;
    const text = passed ? (busbw > 0 ? figure(busbw) : "ok") : "✕";
    const element = html("td", { class: passed ? "passed" : "failed", style }, [!dense && text]);
    return withTooltip(element, () => ({
      title: `${a} and ${b}`,
      facts: [
        ["Result", passed ? "passed" : "never passed"],
        ["Best bus bandwidth", busbw > 0 && `${figure(busbw)} GB/s`],
        ["Of the best pair's", busbw > 0 && `${Math.round((100 * busbw) / best)}%`],
      ],
    }));
  };
  const heading = labels.map((label) => html("th", { scope: "col" }, [label]));
  return html("section", { class: "panel heat", style: `--cards: ${labels.length}` }, [
    html("header", { class: "row" }, [
      html("h3", {}, [title]),
      html("span", { class: "muted push" }, ["GB/s · ✕ never passed · blank: not tested"]),
    ]),
    html("div", { class: "scrolls" }, [
      html("table", { class: dense ? "matrix dense" : "matrix" }, [
        html("tr", {}, [html("td"), ...heading]),
        ...labels.map((a) =>
          html("tr", {}, [html("th", { scope: "row" }, [a]), ...labels.map((b) => cell(a, b))]),
        ),
      ]),
    ]),
  ]);
}

/** @param {import("./model.js").Host} host */
export function cardHeatMap({ cards, checked }) {
  /** @type {[string, string, Bandwidth][]} */
  const pairs = (checked?.within ?? []).map((pair) => {
    const [a, b] = pair.members[0].cards ?? [];
    return [String(a), String(b), pair];
  });
  const labels = cards.map((card) => String(card.index));
  return pairs.length > 0 && heatMap("Measured bandwidth between cards", labels, pairs);
}

/**
 * Of a large cluster, the hosts of the worst pairs.
 * @param {import("./model.js").Host[]} hosts
 */
export function hostHeatMap(hosts) {
  /** @param {Bandwidth} pair */
  const ranks = ({ members }) => members.reduce((sum, { cards }) => sum + (cards?.length ?? 1), 0);
  // Two hosts may also have met card by card. The largest test comes last, and is the one shown.
  const all = [...new Set(hosts.flatMap((host) => host.checked?.across ?? []))];
  all.sort((a, b) => ranks(a) - ranks(b));
  /** @type {Set<string>} */
  const shown = new Set();
  for (const pair of [...all].sort((a, b) => (a.busbw ?? 0) - (b.busbw ?? 0))) {
    for (const { node } of pair.members) if (shown.size < MOST_ROWS) shown.add(node);
  }
  const labels = hosts.map((host) => host.name).filter((name) => shown.has(name));
  const some = shown.size === MOST_ROWS && hosts.length > MOST_ROWS;
  return (
    labels.length > 1 &&
    heatMap(
      `Measured bandwidth between ${some ? `the slowest ${count(MOST_ROWS, "host")}` : "hosts"}`,
      labels,
      all.map((pair) => [pair.members[0].node, pair.members[1].node, pair]),
    )
  );
}
