// What is said of each thing, in tooltips and beside the matrix.
import { html } from "../shell/dom.js";
import { count, formatBytes, formatIndexes, joinFilled } from "../shell/format.js";

/** @typedef {import("../shell/tooltip.js").Description} Description */
/** @typedef {import("../shell/dom.js").Fact} Fact */
/** @typedef {import("./model.js").Card} Card */
/** @typedef {import("./model.js").Host} Host */

const UNKNOWN = "unknown";

/** @param {{memory_bytes?: string}} owner */
export function memoryOf({ memory_bytes: bytes }) {
  return bytes === undefined ? undefined : formatBytes(Number(bytes));
}

/** @param {boolean | undefined} flag */
function onOrOff(flag) {
  return flag !== undefined && (flag ? "on" : "off");
}

/** @param {Card[]} cards */
export function indexesOf(cards) {
  return formatIndexes(cards.map((card) => card.index).sort((a, b) => a - b));
}

/**
 * "8 × NVIDIA H100".
 * @param {Host} host
 */
export function cardSummary({ cards }) {
  const models = [...new Set(cards.map((card) => card.model))];
  const parts = models.map((model) => {
    const number = cards.filter((card) => card.model === model).length;
    return model ? `${number} × ${model}` : `${count(number, "card")} of unknown model`;
  });
  return parts.join(", ") || "no cards found";
}

/** @param {import("./model.js").Finding[]} findings */
export function findingList(findings) {
  const items = findings.map(({ level, text }) =>
    html("li", { style: `--color: var(--${level})` }, [text]),
  );
  return items.length > 0 && html("ul", { class: "findings" }, items);
}

/**
 * @param {Host} host
 * @returns {Description}
 */
export function describeHost(host) {
  const { hardware } = host.group;
  const labels = Object.entries(host.labels).map(([name, value]) => `${name}=${value}`);
  const holders = host.cards.flatMap((card) => card.holder ?? []);
  return {
    title: host.name,
    facts: [
      ["Cards", cardSummary(host)],
      ["CPU", joinFilled([hardware.cpu_model, hardware.architecture], ", ") || UNKNOWN],
      ["Cores", hardware.cores?.length.toString()],
      ["Allowed CPUs", hardware.allowed_cpus],
      ["NUMA nodes", host.numa.length > 0 ? String(host.numa.length) : UNKNOWN],
      ["NICs", hardware.nics?.map((nic) => nic.name).join(", ")],
      ["Held by jobs", holders.length > 0 && count(holders.length, "card")],
      ["Labels", labels.sort().join("\n")],
    ],
  };
}

/**
 * @param {Card} card
 * @returns {Description}
 */
export function describeCard(card) {
  const assumed = card.numa_assumed ? " (assumed)" : "";
  return {
    title: `Card ${card.index}`,
    facts: [
      [card.withheld ? "Withheld" : "Unusable", card.unusable],
      ["Kept out", card.excluded],
      ["Model", joinFilled([card.model ?? UNKNOWN, memoryOf(card)], ", ")],
      ["Bus id", card.bus_id ?? UNKNOWN],
      ["NUMA node", `${card.numa ?? UNKNOWN}${assumed}`],
      ["Near CPUs", `${card.cpus ?? UNKNOWN}${assumed}`],
      ["Near NIC", card.nearest_nic],
      ["Health", card.health ?? UNKNOWN],
      ["Held by", card.holder],
    ],
  };
}

/**
 * What a tooltip has no room for.
 * @param {Card} card
 * @returns {Fact[]}
 */
export function cardParticulars(card) {
  const chip = card.ascend ?? {};
  const processes = card.processes?.map(({ pid = 0, user, command }) =>
    joinFilled([`pid ${pid}`, user, command], ", "),
  );
  return [
    ["Processes", processes?.join("\n")],
    ["Vendor", card.vendor?.replace("VENDOR_", "")],
    ["Driver", card.driver_version],
    ["Memory used", memoryOf({ memory_bytes: card.memory_used_bytes })],
    ["UUID", card.uuid],
    ["Serial", card.serial],
    ["MIG", onOrOff(card.mig_enabled)],
    ["PCI path", card.pci_path?.join(" › ")],
    ["NPU id", chip.card_id?.toString()],
    ["Chip id", chip.chip_id?.toString()],
    ["Logical id", chip.logical_id?.toString()],
    ["Physical id", chip.physical_id?.toString()],
    ["Device IP", chip.device_ip],
    ["Netmask", chip.netmask],
    ["TLS", onOrOff(chip.tls_enabled)],
    ["Super pod", chip.super_pod_id?.toString()],
    ["Super device id", chip.super_device_id?.toString()],
  ];
}

/**
 * @param {import("./model.js").NumaNode} node
 * @returns {Description}
 */
export function describeNuma(node) {
  return {
    title: `NUMA ${node.id ?? UNKNOWN}`,
    facts: [
      ["CPUs", node.cpus ?? "none listed"],
      ["Memory", memoryOf(node) ?? UNKNOWN],
      ["Package", String(node.package ?? UNKNOWN)],
    ],
  };
}

/**
 * @param {import("./model.js").Nic} nic
 * @param {Host} host
 * @returns {Description}
 */
export function describeNic(nic, host) {
  const near = host.cards.filter((card) => nic.name && card.nearest_nic === nic.name);
  return {
    title: `NIC ${nic.name ?? UNKNOWN}`,
    facts: [
      ["RDMA device", nic.rdma_device],
      ["Bus id", nic.bus_id ?? UNKNOWN],
      ["NUMA node", String(nic.numa ?? UNKNOWN)],
      ["PCI path", nic.pci_path?.join(" › ")],
      ["Nearest to cards", indexesOf(near)],
    ],
  };
}

/**
 * @param {import("./rails.js").LinkClass} linkClass
 * @param {Card[]} cards
 * @returns {Description}
 */
export function describeLink({ label, kind, sample }, cards) {
  const speed = sample.megabytes_per_second;
  return {
    title: `${label} between cards ${indexesOf(cards)}`,
    facts: [
      ["Path", kind.meaning],
      ["Through", sample.switched && "NVSwitch"],
      ["Bandwidth", speed === undefined ? UNKNOWN : `${speed / 1000} GB/s`],
    ],
  };
}
