// Values as people read them.

/**
 * "1 host", "1,000 hosts".
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * "512 B", "1.5 GiB".
 * @param {number} bytes
 */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/**
 * "0-3, 8".
 * @param {number[]} ascending
 */
export function formatIndexes(ascending) {
  /** @type {[number, number][]} */
  const ranges = [];
  for (const index of ascending) {
    const last = ranges[ranges.length - 1];
    if (last?.[1] === index - 1) last[1] = index;
    else ranges.push([index, index]);
  }
  return ranges.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(", ");
}

/**
 * Joins the parts that are there.
 * @param {(string | false | undefined)[]} parts
 */
export function joinFilled(parts, separator = " · ") {
  return parts.filter(Boolean).join(separator);
}

/** Orders names as people count: n2 before n10. */
export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
