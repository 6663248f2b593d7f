// Chooses the view by the address, which is "#host=NAME" for a host, and wires up the top bar.
import { byId, chip, html, pageData, setChildren } from "../shell/dom.js";
import { count, joinFilled } from "../shell/format.js";
import { hideTooltip } from "../shell/tooltip.js";
import { clusterView, findHosts } from "./cluster.js";
import { hostView } from "./host.js";
import { hostAddress, readCluster } from "./model.js";
import { makeOverlays } from "./overlays.js";

/** @param {import("./model.js").Cluster} cluster */
function start(cluster) {
  const { hosts } = cluster;
  const view = byId("view", HTMLElement);
  const search = byId("search", HTMLInputElement);
  const overlays = makeOverlays(hosts);
  /** @type {import("./host.js").Choices} */
  const choices = { overlay: overlays[0], hidden: new Set() };
  /** @type {import("./model.js").Host | undefined} */
  let shown;
  /** @type {(() => void) | undefined} */
  let updateHost;

  function draw() {
    const id = new URLSearchParams(location.hash.slice(1)).get("host");
    const host = hosts.length === 1 ? hosts[0] : hosts.find((one) => one.id === id);
    if (host !== shown) choices.selected = undefined;
    shown = host;
    const drawn = host && hostView(cluster, host, choices);
    hideTooltip();
    setChildren(view, drawn?.children ?? clusterView(cluster, choices.overlay, search.value));
    updateHost = drawn?.update;
    updateHost?.();
    document.title = joinFilled([host?.name, "coord topology"]);
  }

  // The focus goes where a keyboard user would go on from: back to the tile, or to the same link.
  window.addEventListener("hashchange", () => {
    const left = shown && hostAddress(shown);
    const focusedId = document.activeElement?.id;
    draw();
    window.scrollTo(0, 0);
    if (!shown && document.activeElement === search) return;
    const next = shown
      ? (view.querySelector(`nav [id="${focusedId}"]`) ?? view.querySelector("h2"))
      : view.querySelector(`.tile[href="${left}"]`);
    if (next instanceof HTMLElement) next.focus();
  });

  search.hidden = hosts.length < 2;
  search.addEventListener("input", () => {
    if (shown) location.hash = "";
    else draw();
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const found = findHosts(hosts, search.value);
    const best = found.find((host) => host.name === search.value.trim()) ?? found[0];
    if (best) location.hash = hostAddress(best);
  });

  document.addEventListener("keydown", (event) => {
    if (event.target === search) return;
    if (event.key === "/" && !search.hidden) {
      event.preventDefault();
      search.focus();
      search.select();
    } else if (event.key === "Escape" && choices.selected) {
      choices.selected = undefined;
      updateHost?.();
    } else if (event.key === "Escape" && shown && hosts.length > 1) {
      location.hash = "";
    }
  });

  setChildren(byId("overlays", HTMLDivElement), [
    html("span", { class: "muted" }, ["Colour by"]),
    ...overlays.map((overlay) => {
      const radio = { type: "radio", name: "overlay", value: overlay.name };
      return chip({ ...radio, checked: overlay === choices.overlay }, [overlay.name], () => {
        choices.overlay = overlay;
        draw();
      });
    }),
  ]);
  const cards = hosts.reduce((sum, host) => sum + host.cards.length, 0);
  byId("summary", HTMLElement).append(`${count(hosts.length, "host")} · ${count(cards, "card")}`);
  draw();
}

start(readCluster(/** @type {import("./model.js").PageData} */ (pageData())));
