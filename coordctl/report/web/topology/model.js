// The cluster as the views use it, from the data that topology_page.cc writes. Messages are those
// of hardware.proto, in which a field that is absent is unknown.
import { naturalOrder } from "../shell/format.js";
import { readCheck } from "./check.js";

/**
 * @typedef {object} AscendChip
 * @property {number} [card_id]
 * @property {number} [chip_id]
 * @property {number} [logical_id]
 * @property {number} [physical_id]
 * @property {string} [device_ip]
 * @property {string} [netmask]
 * @property {boolean} [tls_enabled]
 * @property {number} [super_pod_id]
 * @property {number} [super_device_id]
 *
 * @typedef {object} Card
 * @property {number} index
 * @property {string} [vendor]
 * @property {string} [bus_id]
 * @property {number} [numa]
 * @property {string} [cpus]
 * @property {boolean} [numa_assumed]
 * @property {string} [model]
 * @property {string} [uuid]
 * @property {string} [serial]
 * @property {string} [memory_bytes]
 * @property {string} [nearest_nic]
 * @property {string[]} [pci_path]
 * @property {string} [unusable]
 * @property {string} [health]
 * @property {{pid?: number, user?: string, command?: string}[]} [processes]
 * @property {boolean} [mig_enabled]
 * @property {AscendChip} [ascend]
 * @property {string} [holder]
 * @property {boolean} [withheld]
 * @property {string} [driver_version]
 * @property {string} [memory_used_bytes]
 * @property {string} [excluded]
 *
 * @typedef {{severity?: string, card?: {index?: number}, summary?: string}} HealthProblem
 * @typedef {{id?: number, cpus?: string}} Package
 * @typedef {{id?: number, cpus?: string, memory_bytes?: string, package?: number}} NumaNode
 *
 * @typedef {object} Nic
 * @property {string} [name]
 * @property {string} [rdma_device]
 * @property {string} [bus_id]
 * @property {number} [numa]
 * @property {string[]} [pci_path]
 *
 * @typedef {object} Link
 * @property {number} [a]
 * @property {number} [b]
 * @property {string} [type]
 * @property {number} [lanes]
 * @property {number} [megabytes_per_second]
 * @property {boolean} [switched]
 *
 * @typedef {object} Topology
 * @property {string} [name]
 * @property {NumaNode[]} [numa]
 * @property {Partial<Card>[]} [cards]
 * @property {Link[]} [links]
 * @property {Nic[]} [nics]
 * @property {Package[]} [packages]
 * @property {string[]} [cores]
 * @property {string} [allowed_cpus]
 * @property {string} [architecture]
 * @property {string} [cpu_model]
 * @property {string[]} [problems]
 * @property {HealthProblem[]} [health]
 * @property {string} [excluded]
 * @property {Record<string, string>} [labels]
 *
 * @typedef {{type: string, label: string, meaning: string}} LinkKind
 *
 * @typedef {object} PageData
 * @property {LinkKind[]} link_kinds
 * @property {number} most_cards_with_links
 * @property {RawGroup[]} groups
 * @property {import("./check.js").CheckReport | null} check
 *
 * @typedef {object} RawGroup A HostGroup of host_groups.h.
 * @property {Topology} hardware
 * @property {Topology[]} hosts
 * @property {number | null} usual
 * @property {string[]} differences
 */

/**
 * @typedef {object} Host
 * @property {string} id Its name, made unique.
 * @property {string} name
 * @property {Group} group
 * @property {NumaNode[]} numa
 * @property {Card[]} cards
 * @property {string[]} problems
 * @property {HealthProblem[]} health
 * @property {string} [excluded]
 * @property {Record<string, string>} labels
 * @property {import("./check.js").Checked} [checked] On the page of a check.
 *
 * @typedef {object} Group Hosts with the same hardware.
 * @property {Topology} hardware
 * @property {Host[]} hosts
 * @property {Group} [usual] The larger group that this one departs from.
 * @property {string[]} differences
 *
 * @typedef {object} Cluster
 * @property {Group[]} groups Largest first.
 * @property {Host[]} hosts In natural order.
 * @property {LinkKind[]} linkKinds Fastest first; the last is that of unknown links.
 * @property {number} mostCardsWithLinks
 *
 * @typedef {{level: "bad" | "warning" | "muted", text: string}} Finding
 * @typedef {{node: NumaNode, cards: Card[], nics: Nic[]}} NumaBranch
 * @typedef {{package?: Package, nodes: NumaBranch[]}} PackageBranch
 */

/**
 * @param {Group} group
 * @param {Topology} own What the host does not share with its group.
 * @returns {Host}
 */
function joinHost(group, own) {
  const name = own.name ?? "unnamed host";
  return {
    id: name,
    name,
    group,
    numa: (group.hardware.numa ?? []).map((node, i) => ({ id: 0, ...node, ...own.numa?.[i] })),
    cards: (group.hardware.cards ?? []).map((card, i) => ({
      index: 0,
      ...card,
      ...own.cards?.[i],
      ascend: { ...card.ascend, ...own.cards?.[i].ascend },
    })),
    problems: own.problems ?? [],
    health: own.health ?? [],
    excluded: own.excluded,
    labels: own.labels ?? {},
  };
}

/**
 * @param {PageData} data
 * @returns {Cluster}
 */
export function readCluster(data) {
  /** @type {Group[]} */
  const groups = [];
  for (const raw of data.groups) {
    /** @type {Group} */
    const group = { ...raw, hosts: [], usual: raw.usual === null ? undefined : groups[raw.usual] };
    group.hosts = raw.hosts.map((own) => joinHost(group, own));
    groups.push(group);
  }
  const hosts = groups.flatMap((group) => group.hosts).sort((a, b) => naturalOrder(a.name, b.name));
  const checkedOn = data.check && readCheck(data.check);
  hosts.forEach((host, i) => {
    host.checked = checkedOn?.(host.name);
    if (hosts[i - 1]?.name === host.name) host.id += `~${i}`;
  });
  return {
    groups,
    hosts,
    linkKinds: data.link_kinds,
    mostCardsWithLinks: data.most_cards_with_links,
  };
}

/** @param {Host} host */
export function hostAddress(host) {
  return `#${new URLSearchParams({ host: host.id })}`;
}

/** @param {Card} card */
export function isBroken(card) {
  return Boolean(card.unusable) && !card.withheld;
}

/** @param {Card} card */
export function isUnhealthy(card) {
  return card.health !== undefined && card.health.toUpperCase() !== "OK";
}

/**
 * What needs attention on a host, worst first.
 * @param {Host} host
 * @returns {Finding[]}
 */
export function findingsOf(host) {
  /** @type {(level: Finding["level"], texts: string[]) => Finding[]} */
  const at = (level, texts) => texts.map((text) => ({ level, text }));
  const unusable = host.cards.filter(isBroken);
  const unhealthy = host.cards.filter(isUnhealthy);
  const verdicts = host.checked?.verdicts ?? [];
  // A check's finding says itself that the card is quarantined.
  const keptOut = host.cards.filter(
    ({ index, excluded }) => excluded && !verdicts.some(({ cards }) => cards.includes(index)),
  );
  /** @param {string} severity */
  const graded = (severity) =>
    host.health
      .filter((problem) => problem.severity === severity)
      .map(({ card, summary }) => `${card ? `card ${card.index ?? 0}: ` : ""}${summary}`);
  return [
    ...verdicts.filter(({ level }) => level === "bad"),
    ...at("bad", graded("SEVERITY_FAULT")),
    ...at("bad", unusable.map((card) => `card ${card.index}: unusable: ${card.unusable}`)),
    ...verdicts.filter(({ level }) => level !== "bad"),
    ...at("warning", host.excluded ? [host.excluded] : []),
    ...at("warning", keptOut.map((card) => `card ${card.index}: ${card.excluded}`)),
    ...at("warning", graded("SEVERITY_WARNING")),
    ...at("warning", unhealthy.map((card) => `card ${card.index}: health ${card.health}`)),
    ...at("warning", host.group.differences),
    ...at("muted", host.problems),
  ];
}

/**
 * Packages, their NUMA nodes, and the devices on each. Cards whose node is unknown are put together
 * by the CPUs near them, and what has no known package comes last.
 * @param {Host} host
 * @returns {PackageBranch[]}
 */
export function hostTree(host) {
  const { nics = [], packages = [] } = host.group.hardware;
  /** @type {Map<number | string, NumaBranch>} */
  const nodes = new Map();
  /** @param {NumaNode} node */
  const branchOf = (node) => {
    const key = node.id ?? node.cpus ?? "";
    const branch = nodes.get(key) ?? { node, cards: [], nics: [] };
    nodes.set(key, branch);
    return branch;
  };
  host.numa.forEach(branchOf);
  for (const card of host.cards) branchOf({ id: card.numa, cpus: card.cpus }).cards.push(card);
  for (const nic of nics) branchOf({ id: nic.numa }).nics.push(nic);

  /** @type {Map<number | undefined, PackageBranch>} */
  const tree = new Map(packages.map((one) => [one.id ?? 0, { package: one, nodes: [] }]));
  for (const branch of nodes.values()) {
    const id = branch.node.package;
    const parent = tree.get(id) ?? { package: id === undefined ? undefined : { id }, nodes: [] };
    tree.set(id, parent);
    parent.nodes.push(branch);
  }
  return [...tree.values()];
}
