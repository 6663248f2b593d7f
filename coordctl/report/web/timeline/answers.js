// Where the time went, in words and in a table.
import { byId, html, setChildren } from "../shell/dom.js";
import { count, joinFilled } from "../shell/format.js";
import { formatTime, meanShare, percent, rankName, typeColor } from "./words.js";

/**
 * Takes the chart to a rank, and there to its longest task of a stage.
 * @typedef {(rank: import("./model.js").Rank, stage?: import("./model.js").Stage) => void} Show
 */

const MOST_STRAGGLERS_NAMED = 3;
const MOST_NOTES_LISTED = 2000;

/**
 * @param {string} text
 * @param {() => void} act
 */
function linkButton(text, act) {
  const button = html("button", { class: "link" }, [text]);
  button.addEventListener("click", act);
  return button;
}

/**
 * @param {"bad" | "warning" | "muted"} level
 * @param {import("../shell/dom.js").Child[]} children
 */
function bullet(level, children) {
  return html("li", { "data-level": level }, [html("i", { class: "swatch" }), ...children]);
}

/**
 * @param {import("./model.js").Model} model
 * @param {Show} show
 */
function stragglerFindings({ heldUp, ranks }, show) {
  if (!ranks.some((rank) => rank.hasWork)) {
    return [bullet("warning", ["No stage, step or pass is marked; --markers FILE adds names."])];
  }
  const found = heldUp.map((stage) => ({ stage, ...stage.straggler }));
  found.sort((a, b) => Number(b.cost_ns ?? 0) - Number(a.cost_ns ?? 0));
  if (found.length === 0 && ranks.length > 1) {
    return [bullet("muted", ["No rank held the others up for long."])];
  }
  return found.slice(0, MOST_STRAGGLERS_NAMED).map((one) => {
    const rank = ranks[one.row ?? 0];
    return bullet("bad", [
      html("strong", {}, [rankName(rank)]),
      " held up ",
      html("strong", {}, [one.stage.name]),
      ` in ${one.runs} of ${count(one.stage.runs ?? 0, "run")},`,
      ` by ${formatTime(one.delay_ns)} in all.`,
      ` Together the others waited ${formatTime(one.cost_ns)}. `,
      linkButton("Show", () => show(rank, one.stage)),
    ]);
  });
}

/**
 * @param {import("./model.js").Rank[]} ranks
 * @param {Show} show
 */
function shareFinding(ranks, show) {
  /**
   * @param {"idle_share" | "bubble_share"} share
   * @param {string} words
   */
  function sentence(share, words) {
    const mean = meanShare(ranks, share);
    if (mean === undefined) return [];
    const worst = ranks.reduce((a, b) => ((b.facts[share] ?? 0) > (a.facts[share] ?? 0) ? b : a));
    const most = ranks.length > 1 && mean > 0;
    return [
      `${words}: ${percent(mean)}`,
      most && `, and at most ${percent(worst.facts[share])} for `,
      most && linkButton(rankName(worst), () => show(worst)),
      ". ",
    ];
  }
  const parts = [
    ...sentence("idle_share", "Idle between stages"),
    ...sentence("bubble_share", "Bubble between micro-batches"),
  ];
  return parts.length > 0 && bullet("muted", parts);
}

/** @param {import("./model.js").Model} model */
function limitFindings({ notes, taskKinds }) {
  const lost = notes.filter((note) => note.data_lost).length;
  const merged = new Set(
    taskKinds.flatMap((kind) => (kind.micro_batches_merged ? (kind.stage ?? kind).name : [])),
  );
  const names = joinFilled([...[...merged].slice(0, 4), merged.size > 4 && "others"], ", ");
  return [
    merged.size > 0 &&
      bullet("warning", [
        `Micro-batches cannot be told apart in ${names}: each hatched bar may be several.`,
      ]),
    notes.length > 0 &&
      bullet(lost > 0 ? "warning" : "muted", [
        lost > 0 ? `Input was skipped in ${count(lost, "place")}. ` : "No trace was lost. ",
        linkButton(count(notes.length, "note"), () => byId("note-panel", HTMLElement).focus()),
      ]),
  ];
}

/**
 * @param {import("./model.js").Model} model
 * @param {Show} show
 */
function stageTable(model, show) {
  const heads = ["Stage", "Share", "Time", "Runs", "Ranks", "Mean", "Longest"];
  const rows = model.stages.map((stage) => {
    const { name, straggler } = stage;
    const late = straggler && model.ranks[straggler.row ?? 0];
    /** @param {import("../shell/dom.js").Child[]} children */
    const cell = (...children) => html("td", {}, children);
    const type = html("span", { class: "muted" }, [stage.stage_type]);
    const meter = html("i", { class: "meter", style: `--share: ${percent(stage.share)}` });
    return html("tr", { style: `--color: ${typeColor(model.typeOf(stage))}` }, [
      cell(html("i", { class: "swatch" }), name, type),
      cell(percent(stage.share), meter),
      cell(formatTime(stage.wall_ns)),
      ...[stage.runs, stage.ranks].map((number) => cell(String(number ?? 0))),
      ...[stage.mean_ns, stage.max_ns].map((ns) => cell(formatTime(ns))),
      html("td", { class: "words" }, [late && linkButton(rankName(late), () => show(late, stage))]),
      ...[straggler?.delay_ns, straggler?.cost_ns].map((ns) => cell(straggler && formatTime(ns))),
    ]);
  });
  const head = html("tr", {}, [
    ...heads.map((text) => html("th", {}, [text])),
    html("th", { class: "words" }, ["Straggler"]),
    ...["Behind by", "Others waited"].map((text) => html("th", {}, [text])),
  ]);
  return [html("thead", {}, [head]), html("tbody", {}, rows)];
}

/** @param {import("./model.js").Note[]} notes */
function noteList(notes) {
  const worstFirst = [...notes].sort((a, b) => Number(!!b.data_lost) - Number(!!a.data_lost));
  const items = worstFirst.slice(0, MOST_NOTES_LISTED).map((note) => {
    const where = joinFilled([note.host, note.file, note.place]);
    const place = where && html("span", { class: "muted" }, [`${where}: `]);
    return bullet(note.data_lost ? "warning" : "muted", [place, note.message]);
  });
  const more = notes.length - items.length;
  return [...items, more > 0 && bullet("muted", [`${count(more, "more note")}: see -o json`])];
}

/**
 * @param {import("./model.js").Model} model
 * @param {Show} show
 */
export function showAnswers(model, show) {
  const findings = byId("findings", HTMLElement);
  setChildren(findings, [
    ...stragglerFindings(model, show),
    shareFinding(model.ranks, show),
    ...limitFindings(model),
  ]);
  findings.hidden = findings.childElementCount === 0;
  setChildren(byId("stages", HTMLTableElement), stageTable(model, show));
  byId("stage-panel", HTMLElement).hidden = model.stages.length === 0;
  setChildren(byId("notes", HTMLElement), noteList(model.notes));
  byId("note-panel", HTMLElement).hidden = model.notes.length === 0;
}
