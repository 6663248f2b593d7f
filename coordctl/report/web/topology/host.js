// One host: its diagram, its link matrix, and the details of what is selected.
import { chip, factList, html, setChildren } from "../shell/dom.js";
import { count, joinFilled } from "../shell/format.js";
import { diagram } from "./diagram.js";
import {
  cardParticulars,
  cardSummary,
  describeCard,
  describeHost,
  findingList,
  indexesOf,
} from "./facts.js";
import { cardHeatMap } from "./heat.js";
import { matrix } from "./matrix.js";
import { findingsOf, hostAddress } from "./model.js";
import { overlayKey } from "./overlays.js";
import { classifyLinks } from "./rails.js";

/**
 * @typedef {object} Choices What the reader has chosen. It outlives a view.
 * @property {import("./overlays.js").Overlay} overlay
 * @property {Set<string>} hidden The labels of the links that are filtered out.
 * @property {import("./model.js").Card} [selected]
 *
 * @typedef {Choices & {
 *   host: import("./model.js").Host,
 *   links: import("./rails.js").Links,
 *   select: (card: import("./model.js").Card | undefined) => void,
 * }} Scene What the parts of the view draw from. Selecting the selected card clears the selection.
 *
 * @typedef {{element: HTMLElement, update: () => void}} Part
 */

/**
 * The legend, whose entries are also the filters.
 * @param {Scene} scene
 * @param {() => void} update
 */
function legend({ links, hidden }, update) {
  const distinct = links.classes.filter(
    ({ label }, i) => links.classes.findIndex((other) => other.label === label) === i,
  );
  const chips = distinct.map(({ label, style, kind, sample }) => {
    const meaning = sample.switched ? "NVLink, through NVSwitch" : kind.meaning;
    return chip(
      { type: "checkbox", value: label, checked: !hidden.has(label) },
      [html("i", { class: `sample ${style}` }), html("b", {}, [label]), meaning],
      (checked) => {
        if (checked) hidden.delete(label);
        else hidden.add(label);
        update();
      },
    );
  });
  return html("div", { class: "legend row tight", role: "group", "aria-label": "Links" }, chips);
}

/**
 * @param {Scene} scene
 * @returns {Part}
 */
function details(scene) {
  const element = html("section", { id: "details", class: "panel", "aria-live": "polite" });
  const update = () => {
    const { host, links, selected } = scene;
    const { title, facts } = selected ? describeCard(selected) : describeHost(host);
    if (selected) {
      for (const linkClass of links.classes) {
        const peers = host.cards.filter((card) => links.between(selected, card) === linkClass);
        facts.push([`${linkClass.label} to`, indexesOf(peers)]);
      }
      facts.push(...cardParticulars(selected));
    }
    const hint = selected ? "Esc clears the selection" : "Select a card for its links";
    setChildren(element, [
      html("header", { class: "row" }, [
        html("h3", {}, [selected ? title : "Host"]),
        html("span", { class: "muted push" }, [host.cards.length > 0 && hint]),
      ]),
      factList(facts),
    ]);
  };
  return { element, update };
}

/**
 * @param {import("./model.js").Cluster} cluster
 * @param {import("./model.js").Host} host
 */
function hostHeading({ hosts }, host) {
  /** @type {(step: number, label: string) => import("../shell/dom.js").Child} */
  const neighbour = (step, label) => {
    const other = hosts[hosts.indexOf(host) + step];
    return other && html("a", { href: hostAddress(other), id: `step${step}` }, [label]);
  };
  const others = host.group.hosts.length - 1;
  const alike = others > 0 && `same hardware as ${count(others, "other host")}`;
  return html("header", { class: "row" }, [
    html("h2", { tabindex: -1 }, [
      hosts.length > 1 && html("a", { href: "#" }, ["Cluster"]),
      hosts.length > 1 && html("span", { class: "muted" }, [" / "]),
      host.name,
    ]),
    html("span", { class: "muted" }, [joinFilled([cardSummary(host), alike])]),
    html("nav", { class: "row push" }, [neighbour(-1, "‹ Previous"), neighbour(1, "Next ›")]),
  ]);
}

/** @param {import("./model.js").Host} host */
function findingsPanel(host) {
  const list = findingList(findingsOf(host));
  const usual = host.group.usual?.hosts;
  return (
    list &&
    html("section", { id: "attention", class: "panel" }, [
      list,
      usual &&
        html("p", { class: "muted" }, [
          `Compared with the ${count(usual.length, "host")} like `,
          html("a", { href: hostAddress(usual[0]) }, [usual[0].name]),
        ]),
    ])
  );
}

/**
 * How to read the diagram, and what it leaves out.
 * @param {Scene} scene
 * @param {number} mostCards
 */
function diagramNote({ host, links }, mostCards) {
  const { cards } = host;
  const drawn = links.classes.length > 0;
  const unknown = links.classes.find(({ kind }) => kind.type === "LINK_TYPE_UNKNOWN");
  return joinFilled(
    [
      drawn && "Cards on one line reach each other that way, unless a line above joins them.",
      unknown && `The link is unknown for ${count(unknown.pairs.length, "pair")}.`,
      cards.length > mostCards && `Links are drawn for up to ${mostCards} cards.`,
      cards.length > 1 && !host.group.hardware.links && "The links between the cards are unknown.",
      cards.some((card) => card.numa_assumed) && "A dashed card's NUMA node is assumed.",
    ],
    " ",
  );
}

/**
 * @param {import("./model.js").Cluster} cluster
 * @param {import("./model.js").Host} host
 * @param {Choices} choices
 * @returns {{children: import("../shell/dom.js").Child[], update: () => void}} Call `update` once
 *   the children are in the page, and after a change to the selection or the filters.
 */
export function hostView(cluster, host, choices) {
  const linked = host.group.hardware.links && host.cards.length <= cluster.mostCardsWithLinks;
  const links = classifyLinks(linked ? host : { ...host, cards: [] }, cluster.linkKinds);
  /** @type {Scene} */
  const scene = {
    ...choices,
    host,
    links,
    select(card) {
      choices.selected = card === choices.selected ? undefined : card;
      update();
    },
  };
  const picture = diagram(scene);
  const lower = [...(links.classes.length > 0 ? [matrix(scene)] : []), details(scene)];
  function update() {
    scene.selected = choices.selected;
    for (const part of [picture, ...lower]) part.update();
  }
  const children = [
    hostHeading(cluster, host),
    findingsPanel(host),
    html("section", { class: "panel" }, [
      links.classes.length > 0 && html("header", {}, [legend(scene, update)]),
      picture.element,
      html("footer", { class: "row" }, [
        html("p", { id: "note", class: "muted" }, [diagramNote(scene, cluster.mostCardsWithLinks)]),
        overlayKey(scene.overlay, [host]),
      ]),
    ]),
    html("div", { class: "lower" }, [cardHeatMap(host), ...lower.map((part) => part.element)]),
  ];
  return { children, update };
}
