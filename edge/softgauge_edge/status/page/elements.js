// Making elements, and bringing the page into line with them. Every string becomes a text node, so a name from the
// plant is never read as markup.

import { capital } from "./text.js";

function made(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(child => child || child === 0));
  return node;
}

// `look` is its class, or all its attributes.
export const element = (tag, look, ...children) =>
  made(document.createElement(tag), typeof look === "object" ? look : look ? { class: look } : {}, children);
export const shape = (tag, attributes, ...children) =>
  made(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const badge = (tone, label = capital(tone)) => element("span", `badge ${tone}`, label);
export const link = (kind, name, text = name) =>
  element("a", { href: `#${new URLSearchParams({ [kind]: name })}` }, ...breakable(text));

// A long name or address may break after its punctuation, so that it need not in the middle of a word.
export const breakable = text => text.split(/(?<=[_;/\\=]|\D\.)(?=[^/\s])/).flatMap(part => [part, element("wbr")]);
// Commands come between backticks.
export const prose = text => text.split("`").map((part, place) => (place % 2 ? element("code", "", part) : part));

export function table(headings, rows) {
  const head = element("tr", "", ...headings.map(text => element("th", "", text)));
  const body = rows.map(([first, ...cells]) => element("tr", "", element("th", "", first), ...cells.map(cell => element("td", "", cell))));
  return element("div", "figures", element("table", "", element("thead", "", head), element("tbody", "", ...body)));
}

// Changes only what differs, so that a selection, the focus and a finger's place outlive each refresh.
export function fill(parent, children) {
  const selection = getSelection(), ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const before = selection.isCollapsed ? null : ends();
  patch(parent, children.filter(Boolean).map(child => (typeof child === "string" ? new Text(child) : child)));
  if (before?.[0].isConnected && before[2].isConnected && ends().some((end, place) => end !== before[place])) {
    const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
    selection.setBaseAndExtent(...within(before[0], before[1]), ...within(before[2], before[3]));
  }
}

// A node is taken up again by one of the same kind and `data-key`. One that is `data-own` is filled by other code.
function patch(parent, wanted) {
  const identity = node => `${node.nodeName} ${node.dataset?.key}`, spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const nodes = wanted.map(fresh => {
    const old = spare.get(identity(fresh))?.shift();
    if (!old) return fresh;
    if (old instanceof Text) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else if (!old.hasAttribute("data-own") && !old.isEqualNode(fresh)) {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, [...fresh.childNodes]);
    }
    return old;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, place) => parent.childNodes[place] === node || parent.insertBefore(node, parent.childNodes[place] ?? null));
}
