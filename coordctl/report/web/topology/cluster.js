// The cluster: a tile for each host, in a panel for each kind of hardware.
import { html } from "../shell/dom.js";
import { count, joinFilled } from "../shell/format.js";
import { arrowKeyGroup } from "../shell/keyboard.js";
import { withTooltip } from "../shell/tooltip.js";
import { cardSummary, describeHost, findingList } from "./facts.js";
import { hostHeatMap } from "./heat.js";
import { findingsOf, hostAddress } from "./model.js";
import { overlayKey } from "./overlays.js";

/**
 * The hosts that have `query` in their name, a label, a finding or one of their cards' ids.
 * @param {import("./model.js").Host[]} hosts
 * @param {string} query
 */
export function findHosts(hosts, query) {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return hosts;
  return hosts.filter((host) =>
    [
      host.name,
      ...Object.entries(host.labels).map((label) => label.join("=")),
      ...findingsOf(host).map(({ text }) => text),
      ...host.cards.flatMap((c) => [c.model, c.uuid, c.serial, c.holder, c.ascend?.device_ip]),
    ].some((text) => text?.toLowerCase().includes(wanted)),
  );
}

/**
 * The cards are stripes of one gradient: as elements, a large cluster would have tens of thousands.
 * @param {import("./model.js").Host} host
 * @param {import("./overlays.js").Overlay} overlay
 */
function hostTile(host, overlay) {
  const share = 100 / host.cards.length;
  const stripes = host.cards.map(
    (card, i) => `${overlay.mark(card, host).color} ${i * share}% ${(i + 1) * share}%`,
  );
  const style = `--cards: ${stripes.length}; background: linear-gradient(90deg, ${stripes.join()})`;
  const tile = html("a", { class: "tile", href: hostAddress(host) }, [
    html("span", {}, [host.name]),
    stripes.length > 0 && html("i", { style }),
  ]);
  const worst = findingsOf(host)[0];
  if (worst) tile.dataset.level = worst.level;
  return withTooltip(tile, () => {
    const { title, facts } = describeHost(host);
    return { title, facts: [...facts, ["Attention", findingList(findingsOf(host))]] };
  });
}

/**
 * @param {import("./model.js").Group} group
 * @param {import("./model.js").Host[]} hosts
 * @param {import("./overlays.js").Overlay} overlay
 */
function groupPanel(group, hosts, overlay) {
  const tiles = hosts.map((host) => hostTile(host, overlay));
  arrowKeyGroup(tiles);
  const longestName = hosts.reduce((most, host) => Math.max(most, host.name.length), 0);
  const about = joinFilled([count(hosts.length, "host"), group.hardware.cpu_model]);
  return html("section", { class: "panel" }, [
    html("header", { class: "row" }, [
      html("h3", {}, [cardSummary(group.hosts[0])]),
      html("span", { class: "muted" }, [about]),
    ]),
    html("div", { class: "tiles", style: `--name: ${Math.min(longestName, 32)}ch` }, tiles),
  ]);
}

/**
 * Each finding with the hosts that have it, worst first, so that no one hunts among the tiles.
 * @param {import("./model.js").Host[]} hosts
 */
function attentionPanel(hosts) {
  const mostNamed = 6;
  /** @type {Map<string, {finding: import("./model.js").Finding, where: typeof hosts}>} */
  const byText = new Map();
  for (const host of hosts) {
    for (const finding of findingsOf(host)) {
      const entry = byText.get(finding.text) ?? { finding, where: [] };
      entry.where.push(host);
      byText.set(finding.text, entry);
    }
  }
  const rows = ["bad", "warning", "muted"]
    .flatMap((level) => [...byText.values()].filter(({ finding }) => finding.level === level))
    .flatMap(({ finding, where }) => [
      findingList([finding]),
      html("div", { class: "row" }, [
        ...where.slice(0, mostNamed).map((h) => html("a", { href: hostAddress(h) }, [h.name])),
        where.length > mostNamed && `and ${count(where.length - mostNamed, "other host")}`,
      ]),
    ]);
  const list = html("div", { class: "attention" }, rows);
  arrowKeyGroup([...list.querySelectorAll("a")]);
  return (
    rows.length > 0 &&
    html("section", { id: "attention", class: "panel" }, [
      html("header", {}, [html("h3", {}, ["Needs attention"])]),
      list,
    ])
  );
}

/**
 * @param {import("./model.js").Cluster} cluster
 * @param {import("./overlays.js").Overlay} overlay
 * @param {string} query
 * @returns {import("../shell/dom.js").Child[]}
 */
export function clusterView(cluster, overlay, query) {
  const hosts = findHosts(cluster.hosts, query);
  // A host that departs from its kind stays in its place among them, and is marked there.
  /** @type {Map<import("./model.js").Group, import("./model.js").Host[]>} */
  const kinds = new Map(cluster.groups.map((group) => [group, []]));
  for (const host of hosts) kinds.get(host.group.usual ?? host.group)?.push(host);
  const found = `${hosts.length.toLocaleString("en")} of ${count(cluster.hosts.length, "host")}`;
  return [
    html("header", { class: "row" }, [
      html("h2", {}, ["Cluster"]),
      html("span", { id: "found", class: "muted", role: "status" }, [query && found]),
      overlayKey(overlay, hosts),
    ]),
    attentionPanel(hosts),
    ...[...kinds].map(([group, own]) => own.length > 0 && groupPanel(group, own, overlay)),
    hostHeatMap(hosts),
  ];
}
