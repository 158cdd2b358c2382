// Polls the gateway and fills in the page. `#sensor=NAME` is one sensor's own view, and `#tag=NAME` finds a tag.

import { chain, unknownChain } from "./chain.js";
import { badge, breakable, element, fill, link, prose } from "./elements.js";
import { card, explanation, panels } from "./sensors.js";
import { ago, brief, clock, count, counted, inPageWords, span, total } from "./text.js";
import { Trends } from "./trends.js";

const REFRESH = 1000, LIVE_FOR = 7000, PATIENCE = 20e3;
const STATES = ["good", "waiting", "uncertain", "stale", "bad"];
const find = selector => document.querySelector(selector);
const asked = kind => new URLSearchParams(location.hash.slice(1)).get(kind);

let view = null, heard = 0, refused = false, timer, turn = 0, question = 0;

// A section's search box, filter and pages. The gateway picks the items, so that a slow link carries only those.
class Listing {
  constructor(kind) {
    Object.assign(this, { kind, section: find(`#${kind}`), page: 0 });
    this.search = this.section.querySelector("[type=search]");
    this.troubled = this.section.querySelector("[type=checkbox]");
    [this.previous, this.next] = this.section.querySelectorAll("nav button");
    const turn = step => () => {
      this.page = step ? Math.max(0, this.page + step) : 0;
      refresh();
    };
    this.search.oninput = this.troubled.onchange = turn(0);
    this.previous.onclick = turn(-1);
    this.next.onclick = turn(1);
  }

  get choices() {
    return { find: this.search.value, troubled: this.troubled.checked, page: this.page };
  }

  set choices({ find, troubled, page }) {
    [this.search.value, this.troubled.checked, this.page] = [find, troubled, page];
  }

  get query() {
    return Object.entries(this.choices).filter(([, value]) => value).map(([key, value]) => [`${this.kind}_${key}`, value]);
  }

  show({ page, pages, found, states }, live, items) {
    if (!(this.kind === "sensors" && asked("sensor"))) this.page = Math.min(this.page, Math.max(0, pages - 1));
    this.previous.disabled = page === 0;
    this.next.disabled = page >= pages - 1;
    this.section.querySelector("nav").hidden = pages < 2;
    fill(this.section.querySelector("nav span"), [`Page ${page + 1} of ${pages}`]);
    const tally = STATES.filter(state => states[state]).map(state => `${count(states[state])} ${state}`).join(", ");
    fill(this.section.querySelector(".count"), [live ? tally : "state unknown", found < total(states) && ` · ${count(found)} shown`]);
    fill(this.section.querySelector(".items"), items);
  }
}

const sensorList = new Listing("sensors"), tagList = new Listing("tags"), trends = new Trends(find("#sensors"), explainBetween);

function tagRow(tag, live) {
  const cell = (look, label, ...children) => element("td", { class: look, "data-label": label }, ...children);
  return element("tr", { "data-key": `${tag.name} ${tag.source} ${tag.node}` },
    cell("name", "", ...breakable(tag.name)),
    cell("", "", live ? badge(tag.state) : badge("waiting", "Unknown"), " ", live && element("span", "note", tag.detail)),
    cell("number", "Value", brief(live ? tag.value : null)),
    cell("number", "Last sample", !live ? "—" : tag.age_s === null ? "none" : ago(tag.age_s)),
    cell("wide", "", element("code", "", ...breakable(tag.node))),
    cell("wide", "Used by", ...breakable(tag.sensors.join(", "))));
}

function headline({ status, sensors, sources, retrain }) {
  const troubled = states => total(states) - (states.good ?? 0) - (states.waiting ?? 0);
  const tags = Object.values(sources).reduce((sum, states) => sum + troubled(states), 0);
  if (status.problems.length) return ["bad", "Not healthy"];
  if (troubled(sensors.states)) return ["uncertain", `${count(troubled(sensors.states))} of ${counted(total(sensors.states), "sensor")} not good`];
  if (!sensors.states.good) return ["waiting", "No estimate yet"];
  if (tags) return ["uncertain", `${counted(tags, "tag")} not good`];
  if (retrain.count) return ["uncertain", `${counted(retrain.count, "sensor")} to retrain`];
  return status.warnings.length ? ["uncertain", counted(status.warnings.length, "warning")] : ["good", "Healthy"];
}

function notices({ status, retrain }) {
  const more = retrain.count - retrain.names.length;
  return [
    ...status.problems.map(text => element("p", "bad", ...prose(text))),
    ...status.warnings.map(text => element("p", "uncertain", ...prose(text))),
    retrain.count > 0 && element("p", "uncertain", "Due to be trained again: ",
      ...retrain.names.flatMap((name, place) => [place > 0 && ", ", link("sensor", name)]), more ? ` and ${count(more)} more.` : "."),
  ];
}

const outdated = sensor =>
  ({ ...sensor, quality: "stale", value: null, lower: null, upper: null, reason: "", explanation: "", remedy: "", flags: [], faults: [] });

// What the gateway said is live for a few seconds. After that, no part of the page shows a value or a state.
function show() {
  const live = view !== null && !refused && Date.now() - heard < LIVE_FOR;
  const [tone, label] = live ? headline(view) : ["bad", "No contact"];
  document.body.classList.toggle("lost", !live);
  document.title = `${label} · softgauge`;
  find("#health").className = `badge ${tone}`;
  fill(find("#health"), [label]);
  const since = view ? ` It was last heard from at ${clock(view.status.time, { date: true })}.` : "";
  fill(find("#lost"), [!live && `The gateway does not answer, so nothing here is live.${since}`]);
  if (!view) return;
  const { status, only } = view, zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const about = [`${clock(status.time, { date: true })} ${zone}`, `up ${span(Math.round(status.uptime_s))}`];
  fill(find("#about"), [...(live ? about : []), `version ${status.version}`].map(text => element("span", "", text)));
  document.body.classList.toggle("alone", only !== null);
  fill(find("#notices"), live ? notices(view) : []);
  fill(find("#chain"), live ? chain(view) : unknownChain(view));
  const sensors = live ? status.sensors : status.sensors.map(outdated);
  const absent = !sensors.length && element("p", "note", only === null ? "No sensor matches." : `There is no sensor ${only}.`);
  sensorList.show(view.sensors, live, [...sensors.map(sensor => card(sensor, status, live, only !== null)), absent]);
  tagList.show(view.tags, live, status.plant.tags.map(tag => tagRow(tag, live)));
  fill(find("#panels"), only !== null && sensors.length ? panels(sensors[0], trends.references(only)) : []);
  trends.show(sensors, status.time, only !== null);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn, began = Date.now(), only = asked("sensor");
  const query = new URLSearchParams([...sensorList.query, ...tagList.query, ...(only === null ? [] : [["only", only]])]);
  const answer = await fetch(`page.json?${query}`, { signal: AbortSignal.timeout(PATIENCE) }).then(own => own.json()).catch(() => null);
  if (mine !== turn) return;
  refused = !answer?.status;
  if (!refused) [view, heard] = [{ ...answer, only }, began];
  timer = setTimeout(refresh, document.hidden ? 4 * REFRESH : REFRESH);
  show();
}

async function explainBetween(since, at) {
  const local = time => new Date(time - new Date(time).getTimezoneOffset() * 60e3).toISOString().slice(0, 19);
  [find("#since").value, find("#at").value] = [since ? local(since) : "", local(at)];
  fill(find("#explained"), [element("p", "note", "Working it out…")]);
  const query = new URLSearchParams({ sensor: view.only, at, ...(since && { since }) });
  const mine = ++question, answer = await fetch(`explain.json?${query}`).catch(() => null);
  const problem = text => [element("p", "why uncertain", ...prose(inPageWords(text)))];
  const said = answer?.ok ? explanation(await answer.json()) : problem((await answer?.text()) ?? "The gateway does not answer.");
  // A slow answer may come after another question, or under another sensor.
  if (mine === question) fill(find("#explained"), said);
}

// Each view that is left keeps its filters and its place, for Back to return to.
const left = new Map();
history.scrollRestoration = "manual";

async function follow(event) {
  if (event) left.set(new URL(event.oldURL).hash, { tags: tagList.choices, place: scrollY });
  const earlier = left.get(location.hash);
  tagList.choices = earlier?.tags ?? { find: asked("tag") ?? "", troubled: false, page: 0 };
  question++;
  fill(find("#explained"), []);
  await refresh();
  if (asked("tag") === null) scrollTo(0, earlier?.place ?? 0);
  else find("#tags").scrollIntoView();
}

find("#explain button").onclick = () => {
  const [since, at] = ["#since", "#at"].map(field => new Date(find(field).value).getTime());
  explainBetween(since, at || view.status.time);
};
find("#span").onchange = event => trends.showLast(Number(event.target.value));
addEventListener("hashchange", follow);
// A request that hangs, or a page that was asleep, must not leave old values standing.
const checkContact = () => Date.now() - (heard || performance.timeOrigin) >= LIVE_FOR && show();
setInterval(checkContact, REFRESH);
document.addEventListener("visibilitychange", () => {
  checkContact();
  refresh();
});
follow();
