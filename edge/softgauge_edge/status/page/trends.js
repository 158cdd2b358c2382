// Fetches the trends of the cards on the page, draws them, and lets a mouse, a finger or the arrow keys read them.

import { fill } from "./elements.js";
import { Chart } from "./trend.js";

const SPANS = [3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400];
const PATIENCE = 30e3, LEAST_DRAG = 6;

export class Trends {
  // `chosen` is told of two times, between which someone asks why the estimate changed.
  constructor(section, chosen) {
    Object.assign(this, { section, chosen, sensors: [], kept: new Map(), seconds: 0, pointed: null });
    for (const kind of ["pointerdown", "pointermove", "pointerup", "pointercancel", "pointerout", "keydown"]) {
      section.addEventListener(kind, event => event.target.closest(".trend") && this.handle(event));
    }
    addEventListener("resize", () => this.draw());
    this.keepFresh();
  }

  show(sensors, now, alone) {
    Object.assign(this, { sensors, now, alone });
    for (const name of this.kept.keys()) if (!sensors.some(sensor => sensor.name === name)) this.kept.delete(name);
    this.draw();
  }

  references(name) {
    return this.kept.get(name)?.trend?.references ?? [];
  }

  // Unless a span is chosen, the shortest that holds some tens of ticks and the last reference.
  wanted(sensor) {
    const least = Math.max(30 * sensor.period_s, sensor.reference ? (this.now - sensor.reference.time) / 900 : 0);
    const seconds = this.seconds || (SPANS.find(own => own >= least) ?? SPANS.at(-1));
    return { seconds, points: this.alone ? 600 : 200 };
  }

  // One at a time, and resting for longer than it took, which leaves a slow link to the latest values.
  async keepFresh() {
    for (;;) {
      const began = performance.now(), query = sensor => `${new URLSearchParams({ sensor: sensor.name, ...this.wanted(sensor) })}`;
      const due = sensor => (this.kept.get(sensor.name)?.query === query(sensor) ? this.kept.get(sensor.name).due : 0);
      const [sensor] = this.sensors.filter(own => due(own) <= began).sort((a, b) => due(a) - due(b));
      if (!sensor || document.hidden) {
        await new Promise(resume => setTimeout(resume, 200));
        continue;
      }
      const entry = { query: query(sensor), ...this.wanted(sensor) }, earlier = this.kept.get(sensor.name);
      try {
        const answer = await fetch(`trends.json?${entry.query}`, { signal: AbortSignal.timeout(PATIENCE) });
        if (answer.ok) entry.trend = Object.values(await answer.json())[0];
        else entry.problem = await answer.text();
      } catch {
        entry.trend = earlier?.trend; // The page's heading says so if contact is lost.
      }
      const took = performance.now() - began;
      entry.due = performance.now() + Math.max(Math.min(entry.trend?.step ?? 0, 15e3), 1e3, 4 * took * this.sensors.length);
      this.kept.set(sensor.name, entry);
      this.draw(sensor.name);
    }
  }

  draw(only) {
    for (const card of this.section.querySelectorAll(".sensor")) {
      const name = card.dataset.key, svg = card.querySelector(".trend"), { trend, seconds, problem } = this.kept.get(name) ?? {};
      if (only !== undefined && name !== only) continue;
      const sensor = this.sensors.find(own => own.name === name);
      svg.chart = trend && sensor && new Chart(trend, sensor, this.now, seconds, svg.getBoundingClientRect());
      svg.setAttribute("viewBox", svg.chart ? `0 0 ${svg.clientWidth} ${svg.clientHeight}` : "0 0 1 1"); // For paper, of another width.
      const pointed = svg.chart && this.pointed?.name === name ? this.pointed : null;
      const [at, words] = pointed ? svg.chart.read(pointed.at) : [];
      fill(svg, svg.chart ? [...svg.chart.shapes(this.alone), pointed && svg.chart.cursor(pointed.from ?? at, at)] : []);
      const empty = trend && !trend.columns.time.length && "The record has no estimate from this time.";
      fill(card.querySelector(".readout"), [words ?? problem ?? empty]);
    }
  }

  handle(event) {
    const svg = event.target.closest(".trend"), name = svg.closest(".sensor").dataset.key, { chart } = svg;
    if (!chart) return;
    const earlier = this.pointed, own = earlier?.name === name ? earlier : {};
    const at = chart.timeAt(event.clientX - svg.getBoundingClientRect().left);
    if (event.type === "keydown") {
      const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key], row = chart.rowAt(own.at ?? chart.end);
      if (side) this.pointed = { name, at: chart.time[row + side * (event.shiftKey ? 10 : 1)] ?? own.at ?? chart.end };
      else if (event.key === "Enter") this.choose(chart, own.at ?? chart.end);
    } else if (event.type === "pointerdown") {
      svg.setPointerCapture(event.pointerId);
      this.pointed = { name, at, from: this.alone ? at : undefined };
    } else if (event.type === "pointermove") {
      this.pointed = { ...own, name, at };
    } else if (event.type === "pointerup") {
      this.pointed = { name, at };
      if (own.from) this.choose(chart, at, Math.abs(chart.x(own.from) - chart.x(at)) >= LEAST_DRAG ? own.from : undefined);
    } else if (event.type === "pointercancel" || (event.pointerType === "mouse" && !svg.contains(event.relatedTarget) && !event.buttons)) {
      this.pointed = null;
    }
    for (const touched of new Set([name, earlier?.name ?? name])) this.draw(touched);
  }

  // A tap asks about one point's change from the one before it, and a drag about the change from end to end.
  choose(chart, one, other) {
    const rows = [chart.rowAt(one), other ? chart.rowAt(other) : chart.rowAt(one) - 1].sort((a, b) => a - b);
    if (this.alone && rows[0] >= 0 && rows[0] < rows[1]) this.chosen(...rows.map(row => chart.time[row]));
  }
}
