// Fetches the trends of the cards on the page, and draws each on a time axis of its own.

import { fill, shape } from "./elements.js";
import { beginning, Chart } from "./trend.js";

const SPANS = [3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400];
const PATIENCE = 30e3, TICKS_AROUND = 30;

// Each change of this computer's clock, from the longest trend's start until a year on.
const OFFSETS = Array.from({ length: 48 * 400 }, (_, n) => (Math.floor(Date.now() / DAY - 35) * 48 + n) * 30 * MINUTE)
  .map(at => [at, -MINUTE * new Date(at).getTimezoneOffset()])
  .filter(([, offset], place, all) => offset !== all[place - 1]?.[1]);

export class Trends {
  // `chosen` is told of two times, between which someone asks why the estimate changed.
  constructor(section, chosen) {
    Object.assign(this, { section, chosen, sensors: [], kept: new Map(), plots: new Map(), seconds: 0 });
    addEventListener("resize", () => this.draw());
    this.keepFresh();
  }

  show(sensors, now, alone) {
    Object.assign(this, { sensors, now, alone });
    for (const held of [this.kept, this.plots]) {
      for (const name of held.keys()) if (!sensors.some(sensor => sensor.name === name)) held.delete(name);
    }
    this.draw();
  }

  showLast(seconds) {
    this.seconds = seconds;
    for (const { axis } of this.plots.values()) axis.show(axis.start, axis.end);
  }

  references(name) {
    return this.kept.get(name)?.trend?.references ?? [];
  }

  // Unless a span is chosen, the shortest that holds some tens of ticks and the last reference.
  span(sensor) {
    const least = Math.max(30 * sensor.period_s, sensor.reference ? (this.now - sensor.reference.time) / 900 : 0);
    return this.seconds || (SPANS.find(own => own >= least) ?? SPANS.at(-1));
  }

  // A view that is zoomed in is fetched afresh, down to single ticks.
  wanted(sensor) {
    const axis = this.plots.get(sensor.name)?.axis, points = this.alone ? 600 : 200;
    if (!axis?.zoomed) return { seconds: this.span(sensor), points };
    return { seconds: Math.ceil((axis.to - axis.from) / 1000), until: Math.ceil(axis.to), points };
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
      const entry = { query: query(sensor), whole: !this.plots.get(sensor.name)?.axis.zoomed }, earlier = this.kept.get(sensor.name);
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
      const name = card.dataset.key, { trend, whole, problem } = this.kept.get(name) ?? {};
      const sensor = this.sensors.find(own => own.name === name);
      if (!sensor || (only !== undefined && name !== only)) continue;
      if (!this.plots.get(name)?.svg.isConnected) this.plots.set(name, this.plot(card));
      const plot = this.plots.get(name), { axis, svg } = plot, end = Math.max(this.now, trend?.columns.time.at(-1) ?? 0);
      axis.reach(trend && whole ? beginning(trend, sensor, end, this.span(sensor)) : axis.start, end);
      plot.controls.hidden = !this.alone && !axis.zoomed;
      plot.chart = trend && new Chart(trend, sensor, axis, svg.getBoundingClientRect());
      svg.setAttribute("viewBox", `0 0 ${svg.clientWidth} ${svg.clientHeight}`); // For paper, of another width.
      fill(svg, plot.chart?.shapes(this.alone) ?? []);
      const empty = trend && !trend.columns.time.length && "The record has no estimate from this time.";
      plot.idle = problem ?? empty;
      plot.say();
    }
  }

  plot(card) {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone, svg = shape("svg", {}), frame = make("div", { className: "trend" }, svg);
    const axis = new TimeAxis({ start: this.now - HOUR, end: this.now, timed: true, offsets: OFFSETS, zone });
    const plot = { axis, svg, controls: axis.controls() };
    plot.say = () => {
      const pointing = plot.chart && !frame.querySelector(".cursor").hidden;
      fill(card.querySelector(".readout"), [pointing ? plot.chart.read(plot.at) : plot.idle]);
    };
    const point = at => {
      plot.at = at;
      plot.say();
    };
    const drag = (from, to) => {
      if (plot.chart) this.choose(plot.chart, plot.chart.rowAt(from), plot.chart.rowAt(to));
      axis.show(from, to);
    };
    axis.listen(frame, point, drag, at => plot.chart && this.tap(plot.chart, at));
    axis.addEventListener("change", () => this.draw(card.dataset.key));
    card.querySelector(".plot").replaceChildren(frame, plot.controls);
    return plot;
  }

  // A tap asks about one tick's change from the one before it. A mean is first opened up into its ticks.
  tap(chart, at) {
    const reach = TICKS_AROUND * chart.sensor.period_s * 1000;
    if (!chart.averaged) this.choose(chart, chart.rowAt(at) - 1, chart.rowAt(at));
    else if (this.alone) chart.axis.show(at - reach, at + reach);
  }

  choose(chart, first, last) {
    if (this.alone && first >= 0 && first < last) this.chosen(chart.time[first], chart.time[last]);
  }
}
