// Which rows there are, and where. A closed host shows each of its ranks as a thin lane, so that a
// straggler stands out before anything is opened.
import { meanShare } from "./words.js";

/** @typedef {{lane: import("./model.js").Lane, top: number, height: number}} Track */
/**
 * @typedef {object} Row
 * @property {1 | 2 | 3} level A host, a rank, or a rank's micro-batches.
 * @property {import("./model.js").Host} host
 * @property {import("./model.js").Rank} [rank]
 * @property {number} top
 * @property {number} height
 * @property {Track[]} tracks
 */
/** @typedef {{name: string, share?: "idle_share" | "bubble_share"}} Order */

const ROW_HEIGHT = 24;
const BATCH_ROW_HEIGHT = 20;

/** @type {Order[]} */
export const ORDERS = [
  { name: "Host" },
  { name: "Idle", share: "idle_share" },
  { name: "Bubble", share: "bubble_share" },
];

/**
 * A number finds that rank, and other text the hosts and ranks whose names hold it.
 * @param {import("./model.js").Rank} rank
 * @param {string} query
 */
function matches(rank, query) {
  const number = /^(?:rank\s*)?(\d+)$/.exec(query);
  if (number) return (rank.facts.rank ?? 0) === Number(number[1]);
  return [rank.host.name, rank.label].some((name) => name.toLowerCase().includes(query));
}

/**
 * @param {import("./model.js").Host[]} hosts
 * @param {Order} order
 * @param {string} query
 */
function chooseRanks(hosts, { share }, query) {
  /** @param {import("./model.js").Rank[]} ranks */
  const worst = (ranks) => (share && meanShare(ranks, share)) ?? 0;
  const wanted = query.trim().toLowerCase();
  return hosts
    .map((host) => host.ranks.filter((rank) => matches(rank, wanted)))
    .filter((ranks) => ranks.length > 0)
    .map((ranks) => ranks.sort((a, b) => worst([b]) - worst([a])))
    .sort((a, b) => worst([b[0]]) - worst([a[0]]));
}

/**
 * @param {import("./model.js").Host[]} hosts
 * @param {Order} order
 * @param {string} query
 */
export function layOut(hosts, order, query) {
  /** @type {Row[]} */
  const rows = [];
  let top = 0;
  /** @param {Omit<Row, "top">} row */
  function add(row) {
    rows.push({ ...row, top });
    top += row.height;
  }

  for (const ranks of chooseRanks(hosts, order, query)) {
    const { host } = ranks[0];
    const pitch = Math.max(Math.floor(18 / ranks.length), ranks.length > 16 ? 1 : 2);
    const height = host.open ? ROW_HEIGHT : Math.max(ROW_HEIGHT, pitch * ranks.length + 6);
    const first = top + Math.ceil((height - pitch * ranks.length) / 2);
    const thin = { height: pitch > 3 ? pitch - 1 : pitch };
    const tracks = ranks.map((rank, i) => {
      const lane = rank.tasks.kinds.length > 0 ? rank.tasks : rank.batches;
      return { ...thin, lane, top: first + i * pitch };
    });
    add({ level: 1, host, height, tracks: host.open ? [] : tracks });
    for (const rank of host.open ? ranks : []) {
      const own = [{ lane: rank.tasks, top: top + 2, height: 17 }];
      if (!rank.open) own.push({ lane: rank.batches, top: top + 20, height: 3 });
      add({ level: 2, host, rank, height: ROW_HEIGHT, tracks: own });
      if (!rank.open || rank.batches.kinds.length === 0) continue;
      const batches = [{ lane: rank.batches, top, height: 15 }];
      add({ level: 3, host, rank, height: BATCH_ROW_HEIGHT, tracks: batches });
    }
  }
  return rows;
}

/**
 * @template {{top: number, height: number}} Box
 * @param {Box[]} boxes
 * @param {number} top
 * @param {number} bottom
 */
export function between(boxes, top, bottom) {
  return boxes.filter((box) => box.top < bottom && box.top + box.height > top);
}
