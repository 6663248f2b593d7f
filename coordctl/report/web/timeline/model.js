// The timeline, as timeline_page.cc writes it and as the page holds it.
//
// A Unix time in nanoseconds does not fit a number. So times here count from the first span's
// start, and whatever is shown to the nanosecond comes from BigInts.

/**
 * Parts of the Timeline message. Zero values are left out, and 64-bit integers are strings.
 * @typedef {{name?: string, stage_type?: string, micro_batches_merged?: boolean,
 *   from_path?: boolean}} TaskFacts
 * @typedef {{row?: number, runs?: number, delay_ns?: string, cost_ns?: string}} Straggler
 * @typedef {{name?: string, stage_type?: string, runs?: number, ranks?: number, wall_ns?: string,
 *   share?: number, mean_ns?: string, max_ns?: string, straggler?: Straggler}} Stage
 * @typedef {{host?: string, file?: string, place?: string, message?: string,
 *   data_lost?: boolean}} Note
 * @typedef {{host?: string, rank?: number, label?: string, files?: string[], idle_ns?: string,
 *   idle_share?: number, bubble_ns?: string, bubble_share?: number, clock_offset_ns?: string,
 *   clock_uncertainty_ns?: string, cut_off?: boolean, bubble_known?: boolean}} RankFacts
 * @typedef {{framework?: string, backend?: string, stage_types?: string[], ranks?: RankFacts[],
 *   stages?: Stage[], notes?: Note[], files?: number, bytes?: string,
 *   job_time_ns?: string}} Summary
 */
/**
 * @typedef {object} PageData
 * @property {Summary} timeline Without its spans.
 * @property {string} origin_ns
 * @property {TaskFacts[]} task_kinds
 * @property {[PackedSpans, PackedSpans][]} spans Each rank's tasks and micro-batches.
 */
/**
 * In base64, the start and duration of each span as 64-bit integers; and the kind of each.
 * @typedef {[string, number[]]} PackedSpans
 */
/**
 * @typedef {object} Lane A rank's tasks or its micro-batches, by start.
 * @property {Rank} rank
 * @property {boolean} batches
 * @property {BigUint64Array} exact As in PackedSpans.
 * @property {Float64Array} starts
 * @property {Float64Array} ends
 * @property {Float64Array} reach The latest end so far, which can be searched.
 * @property {number[]} kinds An index of `taskKinds`; or FORWARD or BACKWARD.
 * @property {Int32Array} owners The task that each span is or lies in; -1 for none.
 * @property {Int32Array} types The index of that task's stage type; -1 for none.
 */
/** @typedef {TaskFacts & {stage?: Stage}} TaskKind */
/** @typedef {{lane: Lane, index: number}} Span */
/** @typedef {{name: string, ranks: Rank[], open: boolean}} Host */

export const FORWARD = 1;
export const BACKWARD = 2;
// Of the time in all stages. A straggler that was behind by less is only in the table.
const LEAST_NOTABLE_DELAY = 0.01;

export class Rank {
  /**
   * @param {RankFacts} facts
   * @param {Host} host
   * @param {[PackedSpans, PackedSpans]} packed
   * @param {number[]} typeOfKind
   */
  constructor(facts, host, packed, typeOfKind) {
    this.facts = facts;
    this.host = host;
    this.label = (facts.label ?? "") + (facts.cut_off ? " (cut off)" : "");
    this.open = false;
    /** @type {Set<Stage | undefined>} The stages whose straggler it is, if a notable one. */
    this.lateIn = new Set();
    /** @type {Lane} */
    this.tasks = unpackLane(this, false, packed[0]);
    /** @type {Lane} */
    this.batches = unpackLane(this, true, packed[1]);
    this.tasks.kinds.forEach((kind, i) => {
      this.tasks.owners[i] = i;
      this.tasks.types[i] = typeOfKind[kind];
    });
    this.batches.starts.forEach((start, i) => {
      const task = firstEndingAfter(this.tasks, start);
      const inside = this.tasks.starts[task] <= start;
      this.batches.owners[i] = inside ? task : -1;
      this.batches.types[i] = inside ? this.tasks.types[task] : -1;
    });
    this.hasWork = this.tasks.kinds.length + this.batches.kinds.length > 0;
  }
}

/**
 * @param {Rank} rank
 * @param {boolean} batches
 * @param {PackedSpans} packed
 * @returns {Lane}
 */
function unpackLane(rank, batches, [base64, kinds]) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const halves = new Uint32Array(bytes.buffer);
  const [starts, ends, reach] = [0, 1, 2].map(() => new Float64Array(kinds.length));
  for (let i = 0; i < kinds.length; i++) {
    starts[i] = halves[4 * i] + halves[4 * i + 1] * 2 ** 32;
    ends[i] = starts[i] + halves[4 * i + 2] + halves[4 * i + 3] * 2 ** 32;
    reach[i] = Math.max(ends[i], i > 0 ? reach[i - 1] : 0);
  }
  const [owners, types] = [0, 1].map(() => new Int32Array(kinds.length));
  const exact = new BigUint64Array(bytes.buffer);
  return { rank, batches, exact, starts, ends, reach, kinds, owners, types };
}

/**
 * The index of the first span that ends after `time`, or else the number of spans.
 * @param {Lane} lane
 * @param {number} time
 */
export function firstEndingAfter({ reach }, time, low = 0) {
  let high = reach.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reach[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class Model {
  /** @param {PageData} data */
  constructor({ timeline, origin_ns: origin, task_kinds: taskKinds, spans }) {
    this.summary = timeline;
    this.origin = BigInt(origin);
    this.stages = timeline.stages ?? [];
    const byName = new Map(this.stages.map((stage) => [stage.name, stage]));
    /** @type {TaskKind[]} */
    this.taskKinds = taskKinds.map((kind) => ({
      ...kind,
      // Steps have their numbers in their names.
      stage: byName.get(kind.name) ?? byName.get(kind.name?.split("#")[0]),
    }));
    this.notes = timeline.notes ?? [];
    this.types = timeline.stage_types ?? [];
    /** @type {Set<number>} The stage types that are filtered out. */
    this.hidden = new Set();

    const typeOfKind = taskKinds.map((kind) => this.typeOf(kind));
    /** @type {Map<string, Host>} */
    const hosts = new Map();
    this.ranks = (timeline.ranks ?? []).map((facts, i) => {
      const name = facts.host ?? "";
      const host = hosts.get(name) ?? { name, ranks: [], open: false };
      hosts.set(name, host);
      const rank = new Rank(facts, host, spans[i], typeOfKind);
      host.ranks.push(rank);
      return rank;
    });
    this.hosts = [...hosts.values()];
    const total = this.stages.reduce((sum, stage) => sum + Number(stage.wall_ns ?? 0), 0);
    this.heldUp = this.stages.filter(
      ({ straggler }) => Number(straggler?.delay_ns) >= LEAST_NOTABLE_DELAY * total,
    );
    for (const stage of this.heldUp) this.ranks[stage.straggler?.row ?? 0].lateIn.add(stage);
    const lanes = this.ranks.flatMap((rank) => [rank.tasks, rank.batches]);
    this.length = lanes.reduce((most, lane) => Math.max(most, lane.reach.at(-1) ?? 0), 1);
  }

  /** @param {{stage_type?: string}} stage */
  typeOf(stage) {
    return this.types.indexOf(stage.stage_type ?? "");
  }

  /**
   * What is known of the task that a span is, or lies in.
   * @param {Span} span
   * @returns {TaskKind | undefined}
   */
  kindOf({ lane, index }) {
    return this.taskKinds[lane.rank.tasks.kinds[lane.owners[index]]];
  }

  /**
   * The first span that is not filtered out, from `index` on in the direction of `step`.
   * @param {Lane} lane
   * @param {number} index
   * @param {1 | -1} step
   * @returns {Span | undefined}
   */
  nextShown(lane, index, step) {
    while (index in lane.kinds && this.hidden.has(lane.types[index])) index += step;
    return index in lane.kinds ? { lane, index } : undefined;
  }

  /**
   * The span that is shown nearest to `time`, if it is within `slack`.
   * @param {Lane} lane
   * @param {number} time
   * @param {number} slack
   */
  spanNear(lane, time, slack) {
    const index = firstEndingAfter(lane, time);
    /** @param {Span | undefined} span */
    const distance = (span) =>
      span ? Math.max(lane.starts[span.index] - time, time - lane.ends[span.index], 0) : Infinity;
    const [before, after] = [this.nextShown(lane, index - 1, -1), this.nextShown(lane, index, 1)];
    const nearest = distance(before) < distance(after) ? before : after;
    return distance(nearest) <= slack ? nearest : undefined;
  }
}
