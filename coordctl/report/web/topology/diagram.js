// One host's picture: packages hold NUMA nodes, which hold NICs and cards; the links run below.
import { html, setChildren, svg } from "../shell/dom.js";
import { joinFilled } from "../shell/format.js";
import { arrowKeyGroup } from "../shell/keyboard.js";
import { withTooltip } from "../shell/tooltip.js";
import { describeCard, describeLink, describeNic, describeNuma, memoryOf } from "./facts.js";
import { hostTree, isBroken } from "./model.js";
import { packTracks, railsOf } from "./rails.js";

/** @typedef {import("./host.js").Scene} Scene */

const TRACK_HEIGHT = 17;
const BAND_PADDING = 8;

/**
 * @param {import("./model.js").Card} card
 * @param {Scene} scene
 */
function cardButton(card, { host, overlay, select }) {
  const mark = overlay.mark(card, host);
  const classes = ["card", !mark.quiet && "tinted", card.numa_assumed && "assumed"];
  const button = html(
    "button",
    {
      class: joinFilled([...classes, isBroken(card) && "unusable"], " "),
      style: `--color: ${mark.color}`,
      "data-card": card.index,
    },
    [
      html("b", {}, [String(card.index)]),
      html("span", { class: "muted" }, [card.bus_id?.replace(/^0000:|\.0$/g, "")]),
      html("span", { class: "caption" }, [mark.caption]),
    ],
  );
  button.addEventListener("click", () => select(card));
  return withTooltip(button, () => describeCard(card));
}

/** @param {import("./model.js").Package} socket */
function packageHeading({ id = 0, cpus = "unknown" }) {
  const title = `Package ${id}`;
  return withTooltip(html("header", {}, [title]), () => ({ title, facts: [["CPUs", cpus]] }));
}

/**
 * The boxes, and each card's button among them.
 * @param {Scene} scene
 */
function deviceBoxes(scene) {
  /** @type {Map<import("./model.js").Card, HTMLElement>} */
  const cards = new Map();
  /** @type {Map<import("./model.js").Nic, HTMLElement>} */
  const nics = new Map();
  /** @param {import("./model.js").NumaBranch[]} nodes */
  const grow = (nodes) => `flex-grow: ${nodes.reduce((n, b) => n + (b.cards.length || 0.6), 0)}`;

  /** @param {import("./model.js").NumaBranch} branch */
  function numaBox(branch) {
    const { node } = branch;
    for (const card of branch.cards) cards.set(card, cardButton(card, scene));
    for (const nic of branch.nics) {
      const pill = html("span", { class: "nic" }, [nic.name ?? "NIC"]);
      nics.set(nic, withTooltip(pill, () => describeNic(nic, scene.host)));
    }
    const cpus = node.cpus ? ["CPUs ", html("span", { class: "cpus" }, [node.cpus])] : [];
    const memory = memoryOf(node);
    const heading = html("header", {}, [
      html("b", {}, [describeNuma(node).title]),
      html("div", { class: "muted" }, [...cpus, node.cpus && memory && " · ", memory]),
    ]);
    return html("div", { class: "numa", style: grow([branch]) }, [
      withTooltip(heading, () => describeNuma(node)),
      html("div", { class: "nics" }, branch.nics.map((nic) => nics.get(nic))),
      html("div", { class: "cards" }, branch.cards.map((card) => cards.get(card))),
    ]);
  }

  const packages = hostTree(scene.host).map(({ package: socket, nodes }) =>
    html("div", { class: socket ? "package" : "package unknown", style: grow(nodes) }, [
      socket && packageHeading(socket),
      html("div", { class: "nodes" }, nodes.map(numaBox)),
    ]),
  );
  arrowKeyGroup([...cards.values()]);
  arrowKeyGroup([...nics.values()]);
  return { element: html("div", { class: "packages" }, packages), cards, nics };
}

/**
 * One line, with a stop under each of its cards. While a card is selected, only the stops that it
 * reaches by this class of link are lit.
 * @param {import("./rails.js").LinkClass} linkClass
 * @param {{card: import("./model.js").Card, x: number}[]} stops From left to right.
 * @param {number} y
 * @param {Scene} scene
 */
function railLine(linkClass, stops, y, { links, selected }) {
  const reached = stops.filter((s) => selected && links.between(selected, s.card) === linkClass);
  const onLine = reached.length > 0 && stops.some(({ card }) => card === selected);
  const lit = stops.filter(
    (stop) => !selected || (onLine && (stop.card === selected || reached.includes(stop))),
  );
  /** @type {(along: typeof stops, name: string) => SVGElement} */
  const line = (along, name) =>
    svg("line", { class: name, x1: along[0].x, x2: along[along.length - 1].x, y1: y, y2: y });
  const cards = stops.map(({ card }) => card);
  const group = svg("g", { class: "rail", "data-cards": cards.map((card) => card.index).join() }, [
    line(stops, "reach"),
    selected && line(stops, "faded"),
    lit.length > 0 && line(lit, "lit"),
    ...stops.map((stop) =>
      svg("circle", {
        class: (lit.includes(stop) ? "lit" : "faded") + (stop.card === selected ? " own" : ""),
        cx: stop.x,
        cy: y,
        r: 4.5,
        "data-card": stop.card.index,
      }),
    ),
  ]);
  return withTooltip(group, () => describeLink(linkClass, cards));
}

/**
 * Fills `canvas` with a band of lines for each class of link that is shown.
 * @param {SVGSVGElement} canvas
 * @param {Map<import("./model.js").Card, HTMLElement>} buttons
 * @param {Scene} scene
 */
function drawRails(canvas, buttons, scene) {
  const origin = canvas.getBoundingClientRect().left;
  const columns = [...buttons].map(([card, button]) => {
    const box = button.getBoundingClientRect();
    return { card, x: Math.round(box.left + box.width / 2 - origin) };
  });
  const bands = [];
  let top = 10;
  for (const linkClass of scene.links.classes) {
    if (scene.hidden.has(linkClass.label) || linkClass.kind.type === "LINK_TYPE_UNKNOWN") continue;
    const rails = railsOf(linkClass, scene.links).map((rail) =>
      columns.filter(({ card }) => rail.includes(card)),
    );
    const tracks = packTracks(
      rails.map((r) => ({ from: columns.indexOf(r[0]), to: columns.indexOf(r[r.length - 1]) })),
    );
    const height = (Math.max(...tracks) + 1) * TRACK_HEIGHT + 2 * BAND_PADDING;
    const lines = rails.map((stops, i) =>
      railLine(linkClass, stops, top + BAND_PADDING + (tracks[i] + 0.5) * TRACK_HEIGHT, scene),
    );
    bands.push(
      svg("g", { class: `band ${linkClass.style}`, "data-link": linkClass.label }, [
        svg("rect", { x: 0, y: top + 1, width: "100%", height: height - 2, rx: 7 }),
        svg("text", { x: 10, y: top + height / 2 }, [linkClass.label]),
        ...lines,
      ]),
    );
    top += height;
  }
  const drops = columns.map(({ card, x }) =>
    svg("line", { class: card === scene.selected ? "drop own" : "drop", x1: x, x2: x, y2: top }),
  );
  canvas.setAttribute("height", String(bands.length > 0 ? top : 0));
  setChildren(canvas, [...drops, ...bands]);
}

/**
 * @param {Scene} scene
 * @returns {import("./host.js").Part}
 */
export function diagram(scene) {
  const boxes = deviceBoxes(scene);
  const canvas = svg("svg", { class: "rails", height: 0, "aria-hidden": "true" });
  new ResizeObserver(() => drawRails(canvas, boxes.cards, scene)).observe(boxes.element);
  const picture = html("div", { class: "diagram" }, [boxes.element, canvas]);
  return {
    element: html("div", { class: "scrolls" }, [picture]),
    update() {
      for (const [card, button] of boxes.cards) {
        button.setAttribute("aria-pressed", String(card === scene.selected));
      }
      for (const [nic, pill] of boxes.nics) {
        pill.classList.toggle("near", (nic.name ?? "") === scene.selected?.nearest_nic);
      }
      drawRails(canvas, boxes.cards, scene);
    },
  };
}
