// Turns a host's links into a few lines, as on a metro map. Sixteen cards have 120 links, which no
// one can read drawn one by one, but cards that all reach each other alike can share one line.

/** @typedef {import("./model.js").Card} Card */

/**
 * @typedef {object} LinkClass Links that are alike in type and width.
 * @property {string} label "NV18".
 * @property {string} style The CSS class that gives its colour and dashes.
 * @property {import("./model.js").LinkKind} kind
 * @property {import("./model.js").Link} sample
 * @property {[Card, Card][]} pairs
 *
 * @typedef {object} Links
 * @property {LinkClass[]} classes Fastest first.
 * @property {(a: Card, b: Card) => LinkClass | undefined} between Undefined for a card and itself.
 */

/**
 * @param {import("./model.js").Host} host
 * @param {import("./model.js").LinkKind[]} kinds
 * @returns {Links}
 */
export function classifyLinks(host, kinds) {
  /** @type {(a: number | undefined, b: number | undefined) => string} */
  const pairKey = (a = 0, b = 0) => `${Math.min(a, b)}-${Math.max(a, b)}`;
  const listed = new Map(host.group.hardware.links?.map((link) => [pairKey(link.a, link.b), link]));
  /** @type {Map<string, LinkClass>} */
  const byLabel = new Map();
  /** @type {Map<string, LinkClass>} */
  const byPair = new Map();
  host.cards.forEach((a, i) => {
    for (const b of host.cards.slice(i + 1)) {
      const sample = listed.get(pairKey(a.index, b.index)) ?? {};
      const kind = kinds.find(({ type }) => type === sample.type) ?? kinds[kinds.length - 1];
      const label = kind.label + (kind.type === "LINK_TYPE_NVLINK" ? (sample.lanes ?? "") : "");
      const key = [label, sample.switched, sample.megabytes_per_second].join();
      const style = kind.type.replace("LINK_TYPE_", "link-").toLowerCase();
      const linkClass = byLabel.get(key) ?? { label, style, kind, sample, pairs: [] };
      linkClass.pairs.push([a, b]);
      byLabel.set(key, linkClass);
      byPair.set(pairKey(a.index, b.index), linkClass);
    }
  });
  const classes = [...byLabel.values()].sort(
    (x, y) =>
      kinds.indexOf(x.kind) - kinds.indexOf(y.kind) ||
      (y.sample.lanes ?? 0) - (x.sample.lanes ?? 0) ||
      (y.sample.megabytes_per_second ?? 0) - (x.sample.megabytes_per_second ?? 0),
  );
  classes.forEach((linkClass, i) => {
    if (classes[i - 1]?.kind === linkClass.kind) linkClass.style += " narrower";
  });
  return { classes, between: (a, b) => byPair.get(pairKey(a.index, b.index)) };
}

/**
 * Whether the link runs through a switch or a bus, where others may have a way as well.
 * @param {LinkClass} linkClass
 */
function isSharedPath({ kind, sample }) {
  return Boolean(sample.switched) || /_(HCCS_SW|PIX|PXB|PHB|NODE|SYS)$/.test(kind.type);
}

/**
 * Covers the links of one class with lines. Any two cards on a line have a link of that class or,
 * on a shared path only, a faster one. Direct links are never merged with others.
 * @param {LinkClass} linkClass
 * @param {Links} links
 * @returns {Card[][]}
 */
export function railsOf(linkClass, links) {
  const rank = links.classes.indexOf(linkClass);
  /** @type {Set<LinkClass | undefined>} */
  const allowed = new Set(links.classes.slice(isSharedPath(linkClass) ? 0 : rank, rank + 1));
  const candidates = [...new Set(linkClass.pairs.flat())];
  /** @type {Card[][]} */
  const rails = [];
  for (const [a, b] of linkClass.pairs) {
    if (rails.some((rail) => rail.includes(a) && rail.includes(b))) continue;
    const rail = [a, b];
    // A card joins through a link of this class, which may be to one that joined after its turn.
    for (let before = 0; before < rail.length; ) {
      before = rail.length;
      for (const card of candidates) {
        const ways = rail.map((member) => links.between(card, member));
        if (ways.includes(linkClass) && ways.every((way) => allowed.has(way))) rail.push(card);
      }
    }
    rails.push(rail);
  }
  return rails;
}

/**
 * Gives each span the first track on which it touches no other. Short spans get the first tracks.
 * @param {{from: number, to: number}[]} spans
 * @returns {number[]} The track of each span.
 */
export function packTracks(spans) {
  /** @type {(typeof spans)[]} */
  const tracks = [];
  const shortestFirst = [...spans].sort((x, y) => x.to - x.from - (y.to - y.from));
  for (const span of shortestFirst) {
    const free = tracks.find((track) => track.every((t) => t.to < span.from || span.to < t.from));
    if (free) free.push(span);
    else tracks.push([span]);
  }
  return spans.map((span) => tracks.findIndex((track) => track.includes(span)));
}
