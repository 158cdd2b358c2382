// A sensor's card, and the panels of its own view.

import { badge, breakable, element, link, prose, shape, table } from "./elements.js";
import { ago, brief, capital, clock, count, decimals, fixed, inPageWords, percent, signed, span } from "./text.js";

const HEALTH = ["References", "RMSE", "Before correction", "Inside the interval", "Good"];
const SPANS = { day: "Last day", week: "Last week", month: "Last month", signed_off: "Signed off" };
const ADVICE = { good: "Use", uncertain: "Use with care" };
const MOST_REFERENCES = 12;

const keyed = (key, look, ...children) => element("p", { class: look, "data-key": key }, ...children);
const facts = (key, parts) => keyed(key, "note facts", ...parts.filter(Boolean).map(part => element("span", "", part)));
const figures = own => [count(own.references), brief(own.rmse_after, 3), brief(own.rmse_before, 3), percent(own.inside), percent(own.good)];

// Why it is not good, or is about not to be, and what to do.
function trouble({ reason, explanation, remedy, faults, flags, quality }) {
  const [, tag] = reason.split(/:(.*)/s);
  const faulty = fault => keyed(`fault ${fault.tag}`, `why ${fault.state}`, link("tag", fault.tag), ` is ${fault.state} now (${fault.detail}). `,
    quality === "good" && !flags.some(flag => flag.endsWith(`:${fault.tag}`)) && "The next estimate will show what that costs. ", element("span", "remedy", ...prose(fault.remedy)));
  const explained = faults.some(fault => fault.tag === tag);
  return [
    keyed("why", "why", tag && link("tag", tag), tag && ": ", explanation,
      remedy && !explained && element("span", "remedy", " ", ...prose(remedy))),
    ...faults.slice(0, faults[0]?.detail === "no link" ? 1 : undefined).map(faulty),
  ];
}

// Without `live`, nothing on it says how long ago.
export function card(sensor, status, live, alone) {
  const { name, value, lower, upper, unit, reference, health: { week, signed_off: signedOff } } = sensor;
  const places = decimals(value, lower, upper);
  const correction = Object.hasOwn(status.plant.corrections, name) && status.plant.corrections[name];
  const when = time => (live ? ago((status.time - time) / 1000) : `at ${clock(time, { date: true })}`);
  const own = { "data-own": "" };
  return element("article", { class: `panel sensor ${sensor.quality}`, "data-key": name },
    element("div", "title", element("h3", "", ...(alone ? breakable(name) : [link("sensor", name)])),
      element("span", "badges", sensor.retrain && badge("uncertain", "Retrain"), badge(sensor.quality, ADVICE[sensor.quality] ?? "Fall back"))),
    keyed("reading", "reading", element("span", "value", fixed(value, places)), element("span", "unit", unit),
      lower !== null && element("span", "interval", `90 % interval ${fixed(lower, places)} to ${fixed(upper, places)}`)),
    ...trouble(sensor),
    sensor.verdict?.outcome === "fail" && keyed("verdict", "why uncertain", `Its verdict at training. ${sensor.verdict.headline}`),
    sensor.retrain && keyed("retrain", "why uncertain", sensor.retrain),
    element("p", { class: "readout", "data-key": "readout", ...own }),
    element("div", { class: "plot", "data-key": "plot", ...own }),
    facts("learning", [
      reference && `Last reference ${brief(reference.value)}, sampled ${when(reference.time)}: ${reference.meaning}`,
      live && correction && (correction.value || reference) && `Correction ${signed(fixed(correction.value, places))}\u00a0${unit}`,
      correction && correction.frozen && "Frozen",
    ]),
    !alone && week && week.good !== null && keyed("health", "note", `This week: ${percent(week.good)} good`,
      week.references > 0 && `, ${percent(week.inside)} inside the interval, RMSE ${brief(week.rmse_after, 3)}`,
      week.references > 0 && signedOff.rmse_after !== null && ` (signed off with ${brief(signedOff.rmse_after, 3)})`),
    !alone && sensor.candidate && keyed("contest", "note contest", sensor.candidate.summary),
    facts("facts", [
      sensor.time !== null && `Estimated ${when(sensor.time)}`,
      `Every ${span(sensor.period_s)}`,
      sensor.horizon_s && `${span(sensor.horizon_s)} ahead`,
      `Model ${sensor.model}`,
      alone && `Quality ${[sensor.quality, sensor.reason].filter(Boolean).join(", ")}`,
      alone && sensor.flags.length > 0 && `Flags ${sensor.flags.join(", ")}`,
      !alone && link("sensor", name, "Details"),
    ]));
}

const panel = (title, ...children) => element("div", { class: "panel", "data-key": title }, element("h3", "", title), ...children);

export function panels({ health, retrain, candidate, unit, verdict }, references) {
  const spans = Object.entries(SPANS).filter(([key]) => health[key]);
  const row = own => [
    clock(own.time, { date: true }), brief(own.value), brief(own.corrected, 4),
    own.received === null ? "—" : span(Math.max(0, Math.round((own.received - own.time) / 1000))), element("span", "words", capital(own.meaning)),
  ];
  return [
    spans.length > 0 && panel("Health",
      element("p", retrain ? "why uncertain" : "note", retrain || (health.month.references ? "Nothing calls for training it again." : "It has had no reference to be judged by.")),
      verdict && element("p", "note", `Its verdict at training. ${verdict.headline}`),
      table(["", ...HEALTH], spans.map(([key, name]) => [name, ...figures(health[key])])),
      element("p", "note", `Of the present model, against references${unit && `, in ${unit}`}.`)),
    candidate && panel("Candidate",
      element("p", "contest", candidate.summary),
      table(["", ...HEALTH], [["Model", ...figures(candidate.model_health)], ["Candidate", ...figures(candidate.health)]]),
      element("p", "note", `Candidate ${candidate.model} has run beside it since ${clock(candidate.since, { date: true })}, unpublished. `,
        ...prose("Promote it in the workbench, or with `softgauge-edge promote`."))),
    references.length > 0 && panel("References",
      table(["Sampled", "Value", "Estimate", "Came after", "It was"], references.slice(-MOST_REFERENCES).reverse().map(row)),
      references.length > MOST_REFERENCES && element("p", "note", `The last ${MOST_REFERENCES} of the trend's ${count(references.length)}.`)),
  ];
}

export function explanation({ before, after, change, parts, readings, notes, unit }) {
  const largest = Math.max(...Object.values(parts).map(Math.abs)) || 1;
  const places = Math.max(0, Math.min(8, 2 - Math.floor(Math.log10(largest))));
  const rows = Object.entries(parts).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a)).map(([name, part]) => {
    const length = (50 * Math.abs(part)) / largest;
    const bar = shape("svg", { class: "part", viewBox: "0 0 100 10", preserveAspectRatio: "none" },
      shape("rect", { x: part < 0 ? 50 - length : 50, width: length, height: 10 }), shape("line", { x1: 50, x2: 50, y2: 10 }));
    const moved = Object.hasOwn(readings, name) ? readings[name].map(value => brief(value)).join(" → ") : "";
    return [element("span", "", ...breakable(name)), moved, signed(fixed(part, places)), bar];
  });
  return [
    element("p", "", `It went from ${fixed(before, places)} to ${fixed(after, places)}: `, element("strong", "", `${signed(fixed(change, places))} ${unit}`)),
    table(["Because of", "Which went", "Part", ""], rows),
    ...notes.map(note => element("p", "note", inPageWords(note))),
  ];
}
