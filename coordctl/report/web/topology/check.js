// What `coordctl check` has found, by host. Messages are those of check.proto.
import { formatIndexes } from "../shell/format.js";

/**
 * @typedef {{node: string, cards?: number[]}} HostCards
 * @typedef {{members: HostCards[], busbw?: number, passed?: boolean}} Bandwidth
 *
 * @typedef {object} RawFinding
 * @property {string} kind
 * @property {string} verdict
 * @property {string[]} nodes
 * @property {{node: string, index?: number}[]} [cards]
 * @property {string} [summary]
 * @property {string} [action]
 *
 * @typedef {object} CheckReport
 * @property {RawFinding[]} [findings]
 * @property {HostCards[]} [good]
 * @property {Bandwidth[]} [bandwidths]
 *
 * @typedef {import("./model.js").Finding & {word: string, cards: number[]}} Verdict
 *
 * @typedef {object} Checked One host's part of the report.
 * @property {Verdict[]} verdicts One without cards is about them all.
 * @property {Set<number>} good
 * @property {Bandwidth[]} within Pairs of its cards.
 * @property {Bandwidth[]} across Its pairs with other hosts.
 */

/**
 * @param {RawFinding} finding
 * @param {number[]} cards Those on the host that it is shown with.
 * @returns {Verdict}
 */
function verdictOn(finding, cards) {
  const verdict = finding.verdict.replace("VERDICT_", "").toLowerCase();
  const kind = finding.kind.replace("FINDING_KIND_", "").toLowerCase().replace("node", "host");
  const open = verdict === "inconclusive" || verdict === "environment";
  const { nodes } = finding;
  let place = "";
  if (nodes.length === 2) place = nodes.join(" + ");
  if (nodes.length === 1 && kind !== "host")
    place = `card${cards.length === 1 ? "" : "s"} ${formatIndexes(cards)}`;
  const what = open ? verdict : `${verdict} ${kind}`;
  return {
    level: open || kind === "link" || kind === "group" ? "warning" : "bad",
    text: `${place && `${place}: `}${what}: ${finding.summary} (${finding.action})`,
    word: kind === "link" ? "bad link" : verdict,
    cards: kind === "host" ? [] : cards,
  };
}

/**
 * @param {CheckReport} report
 * @returns {(name: string) => Checked}
 */
export function readCheck(report) {
  /** @type {Map<string, Checked>} */
  const byHost = new Map();
  /** @param {string} name */
  const of = (name) => {
    const checked = byHost.get(name) ?? { verdicts: [], good: new Set(), within: [], across: [] };
    byHost.set(name, checked);
    return checked;
  };
  for (const finding of report.findings ?? []) {
    /** @type {Map<string, number[]>} */
    const cards = new Map(finding.nodes.map((node) => [node, []]));
    for (const { node, index = 0 } of finding.cards ?? []) cards.get(node)?.push(index);
    for (const [node, own] of cards) of(node).verdicts.push(verdictOn(finding, own));
  }
  for (const { node, cards } of report.good ?? []) of(node).good = new Set(cards);
  for (const pair of report.bandwidths ?? []) {
    for (const { node } of pair.members)
      of(node)[pair.members.length === 1 ? "within" : "across"].push(pair);
  }
  return of;
}
