// An overlay colours and captions every card, in all views. To add one, add it to makeOverlays().
import { html } from "../shell/dom.js";
import { naturalOrder } from "../shell/format.js";
import { isUnhealthy } from "./model.js";

/**
 * @typedef {object} Mark
 * @property {string} color A CSS colour.
 * @property {string} meaning What the colour stands for, in the key.
 * @property {string} caption A word or two on the card.
 * @property {boolean} [quiet] Nothing to look at: the card is not tinted.
 *
 * @typedef {object} Overlay
 * @property {string} name
 * @property {(card: import("./model.js").Card, host: import("./model.js").Host) => Mark} mark
 */

/**
 * @param {import("./model.js").Card} card
 * @returns {Mark}
 */
function unusableMark({ withheld }) {
  const word = withheld ? "withheld" : "unusable";
  const color = withheld ? "var(--muted)" : "var(--bad)";
  return { color, meaning: word, caption: word, quiet: withheld };
}

/** @type {Overlay} */
const healthOverlay = {
  name: "Health",
  mark(card) {
    const caption = card.health ?? "";
    if (card.unusable) return unusableMark(card);
    if (card.excluded) return { color: "var(--bad)", meaning: "kept out", caption: "kept out" };
    if (isUnhealthy(card)) return { color: "var(--warning)", meaning: "not OK", caption };
    if (card.health) return { color: "var(--good)", meaning: "OK", caption, quiet: true };
    return { color: "var(--line-strong)", meaning: "health unknown", caption, quiet: true };
  },
};

/** @type {Overlay} */
const checkOverlay = {
  name: "Check",
  mark({ index }, { checked }) {
    const own = checked?.verdicts.filter(({ cards }) => !cards.length || cards.includes(index));
    const worst = own?.find(({ level }) => level === "bad") ?? own?.[0];
    if (worst) return { color: `var(--${worst.level})`, meaning: worst.word, caption: worst.word };
    if (checked?.good.has(index))
      return { color: "var(--good)", meaning: "good", caption: "good", quiet: true };
    return { color: "var(--line-strong)", meaning: "not tested", caption: "", quiet: true };
  },
};

/**
 * "job 42" and "rank 3", of "job 42 rank 3".
 * @param {string} holder
 */
function splitHolder(holder) {
  const [job, rank = job] = holder.split(/ (?=rank)/);
  return { job, rank };
}

/**
 * @param {import("./model.js").Host[]} hosts
 * @returns {Overlay}
 */
function rankOverlay(hosts) {
  const holders = hosts.flatMap((host) => host.cards.flatMap((card) => card.holder ?? []));
  const jobs = [...new Set(holders.map((holder) => splitHolder(holder).job))].sort(naturalOrder);
  // Last come the colours that could be taken for a common link's, or for a fault's.
  const series = [2, 5, 6, 7, 1, 3, 0, 4];
  const colors = new Map(jobs.map((job, i) => [job, `var(--series-${series[i % series.length]})`]));
  return {
    name: "Ranks",
    mark(card) {
      if (card.holder) {
        const { job, rank } = splitHolder(card.holder);
        return { color: colors.get(job) ?? "", meaning: job, caption: rank };
      }
      if (card.unusable) return unusableMark(card);
      if (card.processes) return { color: "var(--muted)", meaning: "in use", caption: "in use" };
      return { color: "var(--line-strong)", meaning: "no job", caption: "", quiet: true };
    },
  };
}

/**
 * @param {import("./model.js").Host[]} hosts
 * @returns {Overlay[]}
 */
export function makeOverlays(hosts) {
  return [...(hosts[0]?.checked ? [checkOverlay] : []), healthOverlay, rankOverlay(hosts)];
}

/**
 * The colours that `overlay` uses on these hosts, with the number of cards in each.
 * @param {Overlay} overlay
 * @param {import("./model.js").Host[]} hosts
 */
export function overlayKey(overlay, hosts) {
  const most = 12;
  /** @type {Map<string, {color: string, cards: number}>} */
  const seen = new Map();
  for (const host of hosts) {
    for (const card of host.cards) {
      const { color, meaning } = overlay.mark(card, host);
      seen.set(meaning, { color, cards: (seen.get(meaning)?.cards ?? 0) + 1 });
    }
  }
  const entries = [...seen].sort(([, a], [, b]) => b.cards - a.cards);
  return html("div", { class: "key row push" }, [
    ...entries.slice(0, most).map(([meaning, { color, cards }]) =>
      html("span", {}, [
        html("i", { class: "swatch", style: `--color: ${color}` }),
        `${meaning} `,
        html("span", { class: "muted" }, [`(${cards.toLocaleString("en")})`]),
      ]),
    ),
    entries.length > most && html("span", { class: "muted" }, [`${entries.length - most} more`]),
  ]);
}
