// Puts the page together, and wires up its controls.
import { byId, chip, html, pageData, setChildren } from "../shell/dom.js";
import { count, joinFilled } from "../shell/format.js";
import { showAnswers } from "./answers.js";
import { Chart } from "./chart.js";
import { listenToKeys, listenToPointer } from "./input.js";
import { Model } from "./model.js";
import { ORDERS } from "./rows.js";
import { formatTime, typeColor } from "./words.js";

// The page starts with micro-batches, or else ranks, open if there are no more ranks than this.
const FEW_RANKS = 8;
const SOME_RANKS = 32;

/** @param {Model} model */
function summaryLine({ summary, hosts, ranks }) {
  const named = hosts.filter((host) => host.name).length;
  return joinFilled([
    ...[summary.framework, summary.backend].filter((name) => name !== "unknown"),
    named > 0 && count(named, "host"),
    count(ranks.length, "rank"),
    summary.job_time_ns && formatTime(summary.job_time_ns),
  ]);
}

/** @param {Model} model */
function startChart(model) {
  const chart = new Chart(model);
  const search = byId("search", HTMLInputElement);

  const filters = model.types.map((name, type) => {
    const swatch = html("i", { class: "swatch", style: `--color: ${typeColor(type)}` });
    const box = { type: "checkbox", checked: true, value: name };
    return chip(box, [swatch, html("span", {}, [name])], (checked) => {
      if (checked) model.hidden.delete(type);
      else model.hidden.add(type);
      chart.refilter();
    });
  });
  setChildren(byId("filters", HTMLDivElement), filters);

  setChildren(byId("orders", HTMLDivElement), [
    html("span", { class: "muted" }, ["Order by"]),
    ...ORDERS.map((order) => {
      const radio = { type: "radio", name: "order", value: order.name };
      return chip({ ...radio, checked: order === chart.order }, [order.name], () => {
        chart.order = order;
        chart.rearrange();
        chart.goTo(0);
      });
    }),
  ]);

  ["open-hosts", "open-ranks", "open-batches"].forEach((id, i) => {
    byId(id, HTMLButtonElement).addEventListener("click", () => chart.openTo(i + 1));
  });

  search.addEventListener("input", () => {
    chart.query = search.value;
    chart.rearrange();
  });
  search.addEventListener("keydown", (event) => {
    const first = chart.rows.flatMap((row) => row.tracks)[0];
    if (event.key !== "Enter" || !first) return;
    event.preventDefault();
    chart.reveal(first.lane.rank);
  });

  showAnswers(model, (rank, stage) => {
    search.value = chart.query = "";
    chart.reveal(rank);
    const lane = rank.tasks;
    const spans = lane.kinds.map((_, index) => ({ lane, index }));
    const [longest] = spans
      .filter((span) => stage && model.kindOf(span)?.stage === stage)
      .sort((a, b) => Number(lane.exact[2 * b.index + 1] - lane.exact[2 * a.index + 1]));
    if (longest) {
      if (model.hidden.has(lane.types[longest.index])) filters[lane.types[longest.index]].click();
      chart.fit(longest, 0.5);
    }
    chart.select(longest);
    chart.scroller.focus();
  });

  listenToPointer(chart);
  listenToKeys(chart);
  const { length: size } = model.ranks;
  chart.openTo(size <= FEW_RANKS ? 3 : size <= SOME_RANKS ? 2 : 1);
}

/** @param {Model} model */
function startPage(model) {
  document.title = "coord timeline";
  byId("summary", HTMLElement).append(summaryLine(model));
  if (model.ranks.some((rank) => rank.hasWork)) {
    startChart(model);
  } else {
    showAnswers(model, () => {});
    for (const id of ["orders", "search", "chart", "keys"]) byId(id, HTMLElement).hidden = true;
  }
}

startPage(new Model(/** @type {import("./model.js").PageData} */ (pageData())));
