/**
 * Makes `items` one stop for the Tab key. The arrow keys, Home and End move among them.
 * @param {HTMLElement[]} items In reading order.
 */
export function arrowKeyGroup(items) {
  let current = 0;

  /**
   * The nearest item in the next row down (1) or up (-1).
   * @param {1 | -1} step
   */
  function inNextRow(step) {
    const from = items[current].getBoundingClientRect();
    let best = current;
    let bestDistance = Infinity;
    for (let i = current + step; i in items; i += step) {
      const box = items[i].getBoundingClientRect();
      if (Math.abs(box.top - from.top) < from.height / 2) continue;
      const distance = Math.abs(box.left - from.left);
      if (distance >= bestDistance) break;
      [best, bestDistance] = [i, distance];
    }
    return best;
  }

  /** @type {Record<string, () => number>} */
  const moves = {
    ArrowLeft: () => current - 1,
    ArrowRight: () => current + 1,
    ArrowUp: () => inNextRow(-1),
    ArrowDown: () => inNextRow(1),
    Home: () => 0,
    End: () => items.length - 1,
  };

  items.forEach((item, i) => {
    item.tabIndex = i === 0 ? 0 : -1;
    item.addEventListener("focus", () => {
      items[current].tabIndex = -1;
      item.tabIndex = 0;
      current = i;
    });
    item.addEventListener("keydown", (event) => {
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      items[moves[event.key]()]?.focus();
    });
  });
}
