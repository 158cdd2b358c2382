// Polls the gateway and fills in the page.

import { ago, brief, capital, clock, count, decimals, element, fixed, span } from "./text.js";
import { drawTrend, shape } from "./trend.js";

const REFRESH = 1000, PATIENCE = 4000;
const SEVERITY = { bad: 0, stale: 0, uncertain: 1, waiting: 2, good: 3 };
const find = selector => document.querySelector(selector);
const badge = (tone, label = capital(tone)) => element("span", `badge ${tone}`, label);

let status = null, trends = {}, pointer = null;

// A section's search box, filter and pages. What needs attention comes first, so it is on the first page.
class Listing {
  constructor(section, pageSize, state, words) {
    Object.assign(this, { section, pageSize, state, words, page: 0 });
    this.search = section.querySelector("[type=search]");
    this.troubled = section.querySelector("[type=checkbox]");
    [this.previous, this.next] = section.querySelectorAll("nav button");
    const turn = step => () => {
      this.page = step ? this.page + step : 0;
      refresh();
    };
    this.search.oninput = this.troubled.onchange = turn(0);
    this.previous.onclick = turn(-1);
    this.next.onclick = turn(1);
  }

  choose(items) {
    const wanted = this.search.value.trim().toLowerCase();
    const matches = items
      .filter(item => !this.troubled.checked || this.state(item) !== "good")
      .filter(item => this.words(item).some(word => word.toLowerCase().includes(wanted)));
    const pages = Math.ceil(matches.length / this.pageSize);
    // Where all fit on one page they keep their places, which is easier on the eye.
    if (pages > 1) matches.sort((a, b) => SEVERITY[this.state(a)] - SEVERITY[this.state(b)]);
    this.page = Math.max(0, Math.min(this.page, pages - 1));
    this.previous.disabled = this.page === 0;
    this.next.disabled = this.page >= pages - 1;
    this.section.querySelector("nav").hidden = pages < 2;
    this.section.querySelector("nav span").textContent = `Page ${this.page + 1} of ${pages}`;
    const shown = matches.length < items.length ? ` · ${count(matches.length)} shown` : "";
    this.section.querySelector(".count").textContent = tally(items.map(this.state)) + shown;
    return matches.slice(this.page * this.pageSize, (this.page + 1) * this.pageSize);
  }

  fill(children) {
    this.section.querySelector(".items").replaceChildren(...children);
  }
}

const sensorList = new Listing(find("#sensors"), 12, sensor => sensor.quality, sensor => [sensor.name, sensor.reason]);
const tagList = new Listing(find("#tags"), 25, tag => tag.state, tag => [tag.name, tag.node, tag.source, ...tag.sensors]);

function tally(states) {
  const totals = Object.keys(SEVERITY).reverse().map(state => [states.filter(s => s === state).length, state]);
  return totals.filter(([total]) => total).map(([total, state]) => `${count(total)} ${state}`).join(", ");
}

function stage(name, [tone, label], note, figures) {
  const entries = figures.map(([term, value, warn]) =>
    element("div", warn && "uncertain", element("dt", "", term), element("dd", "", value)));
  const title = element("div", "title", element("h3", "", name), badge(tone, label));
  return element("div", `panel ${tone}`, title, element("p", "note", note), element("dl", "", ...entries));
}

function outputStages(output) {
  const { outbox, backlog, problem } = output;
  const working = problem ? ["bad", "Refusing"] : ["good", output.clients === null ? "Connected" : "Listening"];
  const figures = ["clients", "requests", "delivered", "refused", "reconnects"].filter(key => output[key] !== null)
    .map(key => [capital(key), count(output[key]), key === "refused" && output[key] > 0]);
  const note = [output.url, output.format].filter(Boolean).join(" · ");
  const link = stage(output.title, output.connected ? working : ["bad", "Down"], note, figures);
  if (!outbox) return [link];
  const megabytes = bytes => Number((bytes / 1e6).toFixed(1));
  const storing = backlog ? ["uncertain", problem ? "Storing" : "Catching up"] : ["good", "Clear"];
  return [
    stage("Outbox", outbox.problem ? ["bad", "Disk fault"] : storing, "Holds estimates until they are delivered", [
      ["Waiting", count(backlog)],
      ["Size", `${megabytes(outbox.size)} / ${megabytes(outbox.capacity)} MB`],
      ["Dropped", count(outbox.dropped), outbox.dropped > 0],
    ]),
    link,
  ];
}

function sourceStage(source, allTags) {
  const tags = allTags.filter(tag => tag.source === source.name);
  const good = tags.filter(tag => tag.state === "good").length;
  const paired = source.servers.length > 1;
  const role = server => `${server.endpoint}: ${server.state}${server.service_level === null ? "" : `, level ${server.service_level}`}`;
  const addresses = paired ? source.servers.map(role) : [source.endpoint];
  const working = source.servers.some(server => server.state === "down") ? ["uncertain", "No standby"] : ["good", "Connected"];
  return stage(source.title, source.connected ? working : ["bad", "Down"],
    [...addresses, source.security && `Security: ${source.security}`].filter(Boolean).join("\n"), [
      ["Tags good", `${count(good)} / ${count(tags.length)}`, good < tags.length],
      ["Samples", count(source.samples)],
      paired ? ["Failovers", count(source.failovers)] : ["Reconnects", count(source.reconnects)],
    ]);
}

function chain({ plant, outputs, sensors }) {
  return [
    ...plant.sources.map(source => sourceStage(source, plant.tags)),
    stage("Models", plant.ticking ? ["good", "Running"] : ["bad", "Stopped"],
      `${count(sensors.length)} sensor${sensors.length === 1 ? "" : "s"}`, [
        ["Ticks", count(plant.ticks)],
        ["Missed", count(plant.missed_ticks), plant.missed_ticks > 0],
        ["Last took", span(plant.tick_seconds)],
      ]),
    ...Object.values(outputs).flatMap(outputStages),
  ];
}

function sensorCard(sensor) {
  const { value, lower, upper, unit, reference } = sensor;
  const places = decimals(value, lower, upper);
  const correction = Object.hasOwn(status.plant.corrections, sensor.name) && status.plant.corrections[sensor.name];
  const since = time => ago((status.time - time) / 1000);
  const learning = [
    reference && `Last reference ${brief(reference.value)}, sampled ${since(reference.time)}: ${reference.outcome}`,
    correction && `Correction\u00a0${correction.value > 0 ? "+" : ""}${fixed(correction.value, places)}\u00a0${unit}`,
    correction && correction.frozen && "Frozen",
  ];
  const facts = [
    sensor.time !== null && `Estimated ${since(sensor.time)}`,
    `Every ${span(sensor.period_s)}`,
    sensor.horizon_s && `${span(sensor.horizon_s)} ahead`,
    `Model ${sensor.model}`,
  ];
  const card = element("article", `panel sensor ${sensor.quality}`,
    element("div", "title", element("h3", "", sensor.name), badge(sensor.quality)),
    element("p", "reading", element("span", "value", fixed(value, places)), element("span", "unit", unit),
      lower !== null && element("span", "interval", `90 % interval ${fixed(lower, places)} to ${fixed(upper, places)}`)),
    element("p", "why", sensor.reason && element("code", "", sensor.reason), sensor.explanation),
    shape("svg", { class: "trend", role: "img", "aria-label": `Trend of ${sensor.name}` }),
    ...[learning, facts].map(parts => element("p", "note", parts.filter(Boolean).join(" · "))));
  card.sensor = sensor;
  return card;
}

function tagRow(tag) {
  const users = tag.sensors.slice(0, 3).join(", ") + (tag.sensors.length > 3 ? ` and ${tag.sensors.length - 3} more` : "");
  return element("tr", "",
    element("td", "", tag.name),
    element("td", "", badge(tag.state), element("span", "note", tag.detail)),
    element("td", "number", brief(tag.value)),
    element("td", "number", tag.age_s === null ? "never" : ago(tag.age_s)),
    element("td", "", element("code", "", tag.node), element("span", "note", tag.source === "opcua" ? "" : ` at ${tag.source}`)),
    element("td", "", users));
}

function drawTrends() {
  for (const card of document.querySelectorAll(".sensor")) {
    const svg = card.querySelector(".trend"), box = svg.getBoundingClientRect();
    const over = pointer && pointer.x >= box.left && pointer.x <= box.right && pointer.y >= box.top && pointer.y <= box.bottom;
    if (Object.hasOwn(trends, card.sensor.name)) {
      drawTrend(svg, trends[card.sensor.name], card.sensor, status.time, over ? pointer.x : null);
    }
  }
}

function headline(tone, label, problems, warnings = []) {
  Object.assign(find("#health"), { className: `badge ${tone}`, textContent: label });
  document.title = `${label} · softgauge`;
  const notices = [...problems.map(text => element("p", "bad", text)), ...warnings.map(text => element("p", "uncertain", text))];
  // Left alone while unchanged, so that a message can be selected, and is read aloud only once.
  if (find("#notices").textContent !== [...problems, ...warnings].join("")) find("#notices").replaceChildren(...notices);
}

function show(sensors) {
  const { problems, warnings, plant } = status;
  const doubtful = status.sensors.filter(sensor => !["good", "waiting"].includes(sensor.quality)).length;
  if (problems.length) headline("bad", "Not healthy", problems, warnings);
  else if (doubtful) headline("uncertain", `${count(doubtful)} of ${count(status.sensors.length)} sensors not good`, [], warnings);
  else headline("good", "Healthy", [], warnings);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  find("#about").textContent = `${clock(status.time, { date: true })} ${zone} · up ${span(Math.round(status.uptime_s))} · version ${status.version}`;
  find("#chain").replaceChildren(...chain(status));
  sensorList.fill(sensors.map(sensorCard));
  tagList.fill(tagList.choose(plant.tags).map(tagRow));
  drawTrends();
}

async function get(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  return response.json();
}

let timer, turn = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  let latest, sensors, theirs;
  try {
    latest = await get("status.json");
    sensors = sensorList.choose(latest.sensors);
    theirs = await get(`trends.json?${new URLSearchParams(sensors.map(({ name }) => ["sensor", name]))}`);
  } catch {
    // A gateway that cannot be reached is shown as such below.
  }
  if (mine !== turn) return;
  timer = setTimeout(refresh, document.hidden ? 15 * REFRESH : REFRESH);
  document.body.classList.toggle("lost", !theirs);
  if (theirs) {
    [status, trends] = [latest, theirs];
    show(sensors);
  } else {
    // The last numbers must not pass for live ones.
    if (status) sensorList.fill(sensorList.choose(status.sensors.map(outdated)).map(sensorCard));
    const since = status ? ` What is shown dates from ${clock(status.time)}.` : "";
    headline("bad", "No contact", [`The gateway does not answer.${since}`]);
    drawTrends();
  }
}

const outdated = sensor => ({ ...sensor, quality: "stale", value: null, lower: null, upper: null, reason: "", explanation: "" });

function point(event) {
  const before = pointer;
  pointer = event.target.closest?.(".trend") ? { x: event.clientX, y: event.clientY } : null;
  if (pointer || before) drawTrends();
}

addEventListener("pointermove", point);
addEventListener("resize", drawTrends);
document.addEventListener("visibilitychange", refresh);
refresh();
