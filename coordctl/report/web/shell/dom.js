// Builds elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | false | undefined} Child False and undefined are left out. */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */
/** @typedef {[string, Child]} Fact A name and its value. */

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function setChildren(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes True sets an attribute without a value; false leaves it out.
 * @param {Child[]} children
 * @returns {E}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  setChildren(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, children = []) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, children = []) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An element of the page's own HTML.
 * @template {HTMLElement} E
 * @param {string} id
 * @param {new () => E} type
 * @returns {E}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * What PageWithData() put into the page.
 * @returns {unknown}
 */
export function pageData() {
  return JSON.parse(byId("data", HTMLScriptElement).text);
}

/**
 * Names and values in two columns. A fact without a value is left out.
 * @param {Fact[]} facts
 */
export function factList(facts) {
  const rows = facts.flatMap(([name, value]) =>
    value ? [html("dt", {}, [name]), html("dd", {}, [value])] : [],
  );
  return html("dl", { class: "facts" }, rows);
}

/**
 * A checkbox or a radio button that looks like a pill.
 * @param {Attributes} attributes Those of the input.
 * @param {Child[]} label
 * @param {(checked: boolean) => void} onChange
 */
export function chip(attributes, label, onChange) {
  const input = html("input", attributes);
  input.addEventListener("change", () => onChange(input.checked));
  return html("label", { class: "chip" }, [input, ...label]);
}
