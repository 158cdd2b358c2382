// One sensor's trend as SVG: the estimate, its interval, the references, and shading where it was not good.

import { shape } from "./elements.js";
import { brief, clock, decimals, fixed, percent, span } from "./text.js";

const MARGIN = { left: 50, right: 8, top: 6, bottom: 20 };
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const DAY = 86400e3, REACH = 8;

// A refused reference may be wildly off. It is drawn hollow, at the edge if need be, and sets no scale.
export const used = ({ outcome }) => ["applied", "amended"].includes(outcome);

export class Chart {
  // It ends at `now`, and begins `seconds` before, or where the record does.
  constructor(trend, sensor, now, seconds, { width, height }) {
    Object.assign(this, trend.columns, { trend, sensor, step: trend.step });
    this.end = Math.max(now, this.time.at(-1) ?? now);
    const known = trend.references.filter(({ time }) => time <= this.end && time >= this.end - 1000 * seconds);
    const first = Math.min(this.time[0] ?? this.end, known[0]?.time ?? this.end, this.end - 20e3 * sensor.period_s);
    this.start = Math.max(first, this.end - 1000 * seconds);
    this.references = known;
    this.box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
  }

  x(time) {
    const { left, right } = this.box;
    return Math.max(left, left + ((time - this.start) / (this.end - this.start)) * (right - left));
  }

  timeAt(x) {
    const { left, right } = this.box;
    return this.start + Math.min(1, Math.max(0, (x - left) / (right - left))) * (this.end - this.start);
  }

  // The worst among the point's ticks.
  quality(row) {
    return this.good[row] === 1 ? "good" : this.good[row] + this.uncertain[row] > 0.99999 ? "uncertain" : "bad";
  }

  rowAt(time) {
    const after = this.time.findIndex(own => own >= time);
    if (after <= 0) return after && this.time.length - 1;
    return this.time[after] - time <= time - this.time[after - 1] ? after : after - 1;
  }

  // `detailed` adds the model's own value and the candidate's.
  shapes(detailed) {
    const { box, time } = this, rival = detailed && this.trend.candidate;
    const corrected = detailed && this.uncorrected.some((own, row) => own !== this.value[row]);
    const scaled = [this.lowest, this.highest, this.lower, this.upper, this.references.filter(used).map(own => own.value)];
    const [low, high] = extent([...scaled, corrected ? this.uncorrected : [], rival ? rival.value : []].flat());
    const x = at => this.x(at);
    const y = value => box.bottom - ((Math.min(high, Math.max(low, value)) - low) / (high - low)) * (box.bottom - box.top);
    const point = (at, value) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`;
    // A lone point is doubled, which draws it as a dot.
    const line = (kind, times, values) => this.runs(times, row => values[row] !== null).map(rows =>
      shape("polyline", { class: kind, points: [...rows, rows.at(-1)].map(row => point(times[row], values[row])).join(" ") }));
    const band = (kind, lower, upper) => this.runs(time, row => lower[row] !== null && upper[row] !== null).map(rows => {
      const outline = [...rows.map(row => point(time[row], upper[row])), ...rows.reverse().map(row => point(time[row], lower[row]))];
      return shape("polygon", { class: kind, points: outline.join(" ") });
    });
    const shades = ["uncertain", "bad"].flatMap(quality => this.runs(time, row => this.quality(row) === quality).map(rows => {
      const period = this.sensor.period_s * 1000;
      const [from, to] = [x(time[rows[0]] - this.step + period), x(Math.min(this.end, time[rows.at(-1)] + period))];
      return shape("rect", { class: `shade ${quality}`, x: from, y: box.top, width: Math.max(1, to - from), height: box.bottom - box.top });
    }));
    const size = this.references.length > 40 ? 3 : 5;
    const marks = this.references.map(own => {
      const d = `M${x(own.time)},${y(own.value) - size}l${size},${size}l${-size},${size}l${-size},${-size}z`;
      return shape("path", { class: used(own) ? "reference" : "reference rejected", d });
    });
    const estimates = line("line", time, this.value);
    return [
      ...shades, ...(estimates.length || marks.length ? valueAxis(low, high, y, box) : []), ...timeAxis(this.start, this.end, x, box),
      ...band("band", this.lower, this.upper), ...band("range", this.lowest, this.highest),
      ...line("measured", time, this.measured), ...(corrected ? line("uncorrected", time, this.uncorrected) : []),
      ...(rival ? line("candidate", rival.time, rival.value) : []), ...estimates, ...marks,
    ];
  }

  // Rows that are wanted and follow one another. No line may bridge missing ticks or bad ones.
  runs(times, wanted) {
    const found = [];
    times.forEach((time, row) => {
      if (!wanted(row)) return;
      if (found.at(-1)?.at(-1) === row - 1 && time - times[row - 1] < 1.99 * this.step) found.at(-1).push(row);
      else found.push([row]);
    });
    return found;
  }

  // The reference or the point at a time: where it is, and what it says.
  read(at) {
    const distance = own => Math.abs(this.x(own.time) - this.x(at));
    const [reference] = this.references.filter(own => distance(own) <= REACH / 2).sort((a, b) => distance(a) - distance(b));
    const when = time => clock(time, { date: this.end - time > DAY / 2, seconds: this.step < 60e3 });
    if (reference) return [reference.time, `${when(reference.time)} · reference ${brief(reference.value)}: ${reference.meaning}`];
    const row = this.rowAt(at);
    if (row < 0 || Math.abs(this.time[row] - at) > Math.max(2 * this.step, this.timeAt(this.box.left + REACH) - this.start)) {
      return [at, `${when(at)} · no estimate`];
    }
    const [value, lower, upper] = [this.value[row], this.lower[row], this.upper[row]], places = decimals(value, lower, upper);
    const many = this.step > this.sensor.period_s * 1000, quality = this.quality(row);
    const share = quality === "bad" ? 1 - this.good[row] - this.uncertain[row] : this.uncertain[row];
    return [this.time[row], [
      when(this.time[row]),
      value !== null && `${fixed(value, places)} ${this.sensor.unit} (${fixed(lower, places)} to ${fixed(upper, places)})`,
      quality !== "good" && share < 1 ? `${percent(Math.max(share, 0.01))} ${quality}` : quality,
      this.measured[row] !== null && `measured ${fixed(this.measured[row], places)}`,
      many && `mean of ${span(this.step / 1000)}`,
    ].filter(Boolean).join(" · ")];
  }

  cursor(from, to = from) {
    const [left, right] = [this.x(from), this.x(to)].sort((a, b) => a - b);
    return shape("rect", { class: "cursor", x: left, y: this.box.top, width: right - left + 1, height: this.box.bottom - this.box.top });
  }
}

function extent(values) {
  const known = values.filter(value => value !== null);
  if (!known.length) return [0, 1];
  const low = Math.min(...known), high = Math.max(...known);
  const margin = (high - low) * 0.08 || Math.abs(high) * 0.05 || 1;
  return [low - margin, high + margin];
}

function* valueAxis(low, high, y, box) {
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const places = Math.max(0, Math.min(10, -Math.floor(Math.log10(step))));
  for (let n = Math.ceil(low / step); n * step <= high; n++) {
    const at = Math.round(y(n * step)) + 0.5;
    const label = Math.abs(n * step) >= 1e6 ? (n * step).toPrecision(3).replace("+", "") : (n * step).toFixed(places);
    yield shape("line", { class: "grid", x1: box.left, x2: box.right, y1: at, y2: at });
    yield shape("text", { x: box.left - 6, y: at + 4, "text-anchor": "end" }, label);
  }
}

function* timeAxis(start, end, x, box) {
  const date = end - start > DAY;
  const rough = (end - start) / Math.max(1, (box.right - box.left) / (date ? 105 : 70));
  const step = SECONDS.find(seconds => seconds * 1000 >= rough) * 1000 || Math.ceil(rough / DAY) * DAY;
  const offset = new Date(end).getTimezoneOffset() * 60e3;
  yield shape("line", { class: "grid", x1: box.left, x2: box.right, y1: box.bottom + 0.5, y2: box.bottom + 0.5 });
  for (let time = Math.ceil((start - offset) / step) * step + offset; time <= end; time += step) {
    if (x(time) > box.right - (date ? 34 : 18)) break;
    yield shape("line", { class: "grid", x1: x(time), x2: x(time), y1: box.bottom, y2: box.bottom + 4 });
    const label = clock(time, { seconds: step < 60e3, date }).replace(step < DAY ? "" : /,.*/, "");
    yield shape("text", { x: x(time), y: box.bottom + 16, "text-anchor": "middle" }, label);
  }
}
