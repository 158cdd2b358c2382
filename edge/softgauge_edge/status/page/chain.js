// The top row: from the plant, through the models, to the outputs.

import { badge, breakable, element } from "./elements.js";
import { capital, count, counted, span, total } from "./text.js";

function stage(name, [tone, label], note, figures) {
  const entries = figures.map(([term, value, warn]) =>
    element("div", warn && "uncertain", element("dt", "", term), element("dd", "", value)));
  const title = element("div", "title", element("h3", "", name), badge(tone, label));
  return element("div", { class: `panel ${tone}`, "data-key": name }, title, element("p", "note", ...breakable(note)), element("dl", "", ...entries));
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

function sourceStage(source, states) {
  const [good, tags] = [states.good ?? 0, total(states)];
  const paired = source.servers.length > 1;
  const role = server => `${server.endpoint}: ${server.state}${server.service_level === null ? "" : `, level ${server.service_level}`}`;
  const addresses = paired ? source.servers.map(role) : [source.endpoint];
  const working = source.servers.some(server => server.state === "down") ? ["uncertain", "No standby"] : ["good", "Connected"];
  return stage(source.title, source.connected ? working : ["bad", "Down"],
    [...addresses, source.security && `Security: ${source.security}`].filter(Boolean).join("\n"), [
      ["Tags good", `${count(good)} / ${count(tags)}`, good < tags],
      ["Samples", count(source.samples)],
      paired ? ["Failovers", count(source.failovers)] : ["Reconnects", count(source.reconnects)],
    ]);
}

export function chain({ status: { plant, outputs }, sensors, sources }) {
  return [
    ...plant.sources.map(source => sourceStage(source, sources[source.name])),
    stage("Models", plant.ticking ? ["good", "Running"] : ["bad", "Stopped"],
      counted(total(sensors.states), "sensor"), [
        ["Ticks", count(plant.ticks)],
        ["Missed", count(plant.missed_ticks), plant.missed_ticks > 0],
        ["Last took", span(plant.tick_seconds)],
      ]),
    ...Object.values(outputs).flatMap(outputStages),
  ];
}

// With no contact, only the stages' names are still true.
export const unknownChain = view =>
  chain(view).map(own => stage(own.querySelector("h3").textContent, ["waiting", "Unknown"], "", []));
