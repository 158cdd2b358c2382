// The slow parts of a page are fetched after it. `data-part` is a part's address, and `data-every` the seconds after
// which it is fetched again. A part that has not been heard of for long is `lost`, which hides its values.

import { restoreDrafts } from "./drafts.js";

const LOST_AFTER = 35e3, WHILE_BUSY = 700;
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const heard = new Map();

export async function load(part) {
  const began = Date.now(), answer = await fetch(part.dataset.part, { headers: { "X-Part": "1" } }).catch(() => null);
  const text = answer ? await answer.text() : "The workbench has stopped. Start it again, and open the address that it prints.";
  if (answer?.ok) swap(part, text);
  else if (!heard.has(part) || !part.dataset.every) part.replaceChildren(Object.assign(document.createElement("p"), { className: "problem", textContent: text }));
  if (part.dataset.every) heard.set(part, answer?.ok ? began : 0);
  markLost();
}

// What was ticked, opened or focused stays so.
function swap(part, html) {
  if (part.shown === html) return;
  const state = (selector) => new Set([...part.querySelectorAll(selector)].map((own) => own.id));
  const [ticked, unticked, opened] = [":checked", "[type=checkbox]:not(:checked)", "details[open]"].map(state);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.innerHTML = part.shown = html;
  for (const own of part.querySelectorAll("[id]")) {
    if (ticked.has(own.id) || unticked.has(own.id)) own.checked = ticked.has(own.id);
    if (opened.has(own.id)) own.open = true;
    if (own.id === focused) own.focus({ preventScroll: true });
  }
  restoreDrafts(part);
  part.dispatchEvent(new Event("swapped", { bubbles: true }));
}

function markLost() {
  for (const [part, time] of heard) part.classList.toggle("lost", Date.now() - time > LOST_AFTER);
}

// When the last job that a part shows has ended, the page is loaded again for what the job made.
async function follow(part, busy) {
  for (;;) {
    const still = part.querySelector("[data-busy]");
    if (busy && !still) return location.reload();
    busy = Boolean(still);
    if (!busy && !part.dataset.every) return;
    await pause(busy ? WHILE_BUSY : 1000 * part.dataset.every);
    while (document.hidden && !busy) await pause(300);
    await load(part);
  }
}

// Those that take turns leave the browser its few connections for the next click.
let turn = Promise.resolve();
for (const part of document.querySelectorAll("[data-part]")) {
  const busy = Boolean(part.querySelector("[data-busy]"));
  const loaded = "turn" in part.dataset ? (turn = turn.then(() => load(part))) : load(part);
  loaded.then(() => follow(part, busy));
}
setInterval(markLost, 1000);
document.addEventListener("visibilitychange", markLost);
