// What the page says of times, spans, ranks and hosts.
import { count, joinFilled } from "../shell/format.js";
import { BACKWARD, FORWARD } from "./model.js";

/** @typedef {import("./model.js").Model} TimelineModel */
/** @typedef {import("../shell/tooltip.js").Description} Tip */

/** @type {[number, string][]} */
const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/** @param {number} ns */
export function unitOf(ns) {
  return TIME_UNITS.find(([size]) => Math.abs(ns) >= size) ?? TIME_UNITS[3];
}

/**
 * "1.25 s", "340 µs".
 * @param {number | string} [ns]
 */
export function formatTime(ns = 0) {
  const [size, unit] = unitOf(Number(ns));
  const value = Number(ns) / size;
  const shown = Math.abs(value) < 100 ? Number(value.toPrecision(3)) : Math.round(value);
  return `${shown < 1000 ? shown : shown.toLocaleString("en")} ${unit}`;
}

export function percent(share = 0) {
  return `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/**
 * The colour of a stage type, in CSS.
 * @param {number} type
 */
export function typeColor(type) {
  return type < 0 ? "var(--muted)" : `var(--series-${type % 8})`;
}

/** @param {import("./model.js").Host} host */
export function hostName(host) {
  return host.name || "Host not known";
}

/** @param {import("./model.js").Rank} rank */
export function rankName(rank) {
  return joinFilled([rank.label, rank.host.name], " on ");
}

/**
 * The mean over those of some ranks that have the figure.
 * @param {import("./model.js").Rank[]} ranks
 * @param {"idle_share" | "bubble_share"} share
 */
export function meanShare(ranks, share) {
  const known = ranks.filter(({ hasWork, facts }) =>
    share === "idle_share" ? hasWork : facts.bubble_known,
  );
  if (known.length === 0) return undefined;
  return known.reduce((sum, rank) => sum + (rank.facts[share] ?? 0), 0) / known.length;
}

/** @param {import("./model.js").RankFacts} facts */
function clockWords({ clock_offset_ns: offset, clock_uncertainty_ns: uncertainty }) {
  if (!offset) return uncertainty && `within ${formatTime(uncertainty)} of the coordinator's`;
  const way = Number(offset) > 0 ? "ahead" : "behind";
  return `${formatTime(Math.abs(Number(offset)))} ± ${formatTime(uncertainty)} ${way}; corrected`;
}

/**
 * @param {import("./model.js").Host} host
 * @returns {Tip}
 */
export function describeHost(host) {
  const late = host.ranks.filter((rank) => rank.lateIn.size > 0).map((rank) => rank.label);
  const idle = meanShare(host.ranks, "idle_share");
  const bubble = meanShare(host.ranks, "bubble_share");
  return {
    title: hostName(host),
    facts: [
      ["Ranks", String(host.ranks.length)],
      ["Stragglers", late.join(", ")],
      ["Mean idle", idle !== undefined && percent(idle)],
      ["Mean bubble", bubble !== undefined && percent(bubble)],
      ["Clock", clockWords(host.ranks[0].facts)],
    ],
  };
}

/**
 * @param {import("./model.js").Rank} rank
 * @returns {Tip}
 */
export function describeRank(rank) {
  const { facts } = rank;
  const files = facts.files ?? [];
  const idle = `${percent(facts.idle_share)}: ${formatTime(facts.idle_ns)}`;
  const bubble = `${percent(facts.bubble_share)}: ${formatTime(facts.bubble_ns)}`;
  const within = rank.tasks.kinds.length > 0 ? "in a stage, but " : "";
  return {
    title: rankName(rank),
    facts: [
      ["Straggler of", [...rank.lateIn].map((stage) => stage?.name).join(", ")],
      ["Idle", rank.hasWork && `${idle} in no stage`],
      ["Bubble", facts.bubble_known && `${bubble} ${within}in no micro-batch`],
      ["Clock", clockWords(facts)],
      ["From", joinFilled([...files.slice(0, 3), files.length > 3 && "…"], "\n")],
    ],
  };
}

/**
 * The kinds of the micro-batches in a task, among those before `end`.
 * @param {import("./model.js").Lane} batches
 * @param {number} task
 */
function kindsIn({ kinds, owners }, task, end = kinds.length) {
  return kinds.filter((_, i) => i < end && owners[i] === task);
}

/**
 * @param {TimelineModel} model
 * @param {import("./model.js").Span} span
 * @returns {Tip}
 */
export function describeSpan(model, span) {
  const { lane, index } = span;
  const kind = model.kindOf(span);
  const [start, duration] = [lane.exact[2 * index], lane.exact[2 * index + 1]];
  const inTask = kindsIn(lane.rank.batches, lane.owners[index]);
  /** @param {number} pass */
  const passes = (pass, among = inTask) => among.filter((one) => one === pass).length;
  /** @type {import("../shell/dom.js").Fact[]} */
  const common = [
    ["On", rankName(lane.rank)],
    ["Lasts", `${formatTime(Number(duration))} (${duration.toLocaleString("en")} ns)`],
    ["Starts", `${formatTime(Number(start))} in (at ${model.origin + start} ns)`],
  ];
  const merged = kind?.micro_batches_merged;
  if (lane.batches) {
    const pass = lane.kinds[index];
    const number = passes(pass, kindsIn(lane, lane.owners[index], index + 1));
    const name = pass === FORWARD ? "Forward" : "Backward";
    return {
      title: kind && !merged ? `${name} ${number} of ${passes(pass)}` : name,
      facts: [
        ["In", kind?.name],
        ...common,
        ["Note", merged && "This may be several micro-batches: the trace does not part them."],
      ],
    };
  }
  const stage = kind?.stage;
  const lateRuns = lane.rank.lateIn.has(stage) && stage?.straggler?.runs;
  const ratio = stage?.mean_ns && Number(duration) / Number(stage.mean_ns);
  const counts = `${count(passes(FORWARD), "forward")}, ${count(passes(BACKWARD), "backward")}`;
  return {
    title: kind?.name ?? "",
    facts: [
      ["Stage type", kind?.stage_type],
      ...common,
      ["Against the mean", !!ratio && `${ratio.toFixed(2)} × ${formatTime(stage?.mean_ns)}`],
      ["Micro-batches", inTask.length > 0 && (merged ? `at least ${counts}` : counts)],
      ["Straggler", !!lateRuns && `in ${lateRuns} of ${count(stage?.runs ?? 0, "run")}`],
      ["Note", kind?.from_path && "No marker: the name is the path's, the time the whole trace's."],
    ],
  };
}
