// One sensor's trend as SVG: the estimate, its interval, the references, and shading where it was not good.
// Its time axis, with the names in capitals that are not defined here, is that of `axis.js`.

import { shape } from "./elements.js";
import { brief, clock, decimals, fixed, percent, span } from "./text.js";

const TOP = 6, BOTTOM = 34, REACH = 8;

// A refused reference may be wildly off. It is drawn hollow, at the edge if need be, and sets no scale.
export const used = ({ outcome }) => ["applied", "amended"].includes(outcome);

// Where a trend begins: `seconds` before its end, or where the record does.
export function beginning({ columns, references }, sensor, end, seconds) {
  const sampled = references.map(own => own.time).filter(time => time >= end - 1000 * seconds);
  return Math.max(Math.min(columns.time[0] ?? end, ...sampled, end - 20e3 * sensor.period_s), end - 1000 * seconds);
}

export class Chart {
  // Of what `axis` has in view.
  constructor(trend, sensor, axis, { width, height }) {
    Object.assign(this, trend.columns, { trend, sensor, axis, step: trend.step, start: axis.from, end: axis.to });
    this.references = trend.references.filter(({ time }) => time >= this.start && time <= this.end);
    this.box = { left: MARGIN.l, right: width - MARGIN.r, top: TOP, bottom: height - BOTTOM };
  }

  get averaged() {
    return this.step > this.sensor.period_s * 1000;
  }

  inView(time) {
    return time > this.start - this.step && time < this.end + this.step;
  }

  x(time) {
    const { left, right } = this.box;
    return Math.min(right, Math.max(left, left + ((time - this.start) / (this.end - this.start)) * (right - left)));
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
    const shown = (times, values) => values.filter((_, row) => this.inView(times[row]));
    const scaled = [this.lowest, this.highest, this.lower, this.upper, corrected ? this.uncorrected : []].map(own => shown(time, own));
    const [low, high] = extent([...scaled, this.references.filter(used).map(own => own.value), rival ? shown(rival.time, rival.value) : []].flat());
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
      ...shades, ...(estimates.length || marks.length ? valueAxis(low, high, y, box) : []), ...timeAxis(this.axis, x, box),
      ...band("band", this.lower, this.upper), ...band("range", this.lowest, this.highest),
      ...line("measured", time, this.measured), ...(corrected ? line("uncorrected", time, this.uncorrected) : []),
      ...(rival ? line("candidate", rival.time, rival.value) : []), ...estimates, ...marks,
    ];
  }

  // Rows that are wanted and follow one another. No line may bridge missing ticks or bad ones.
  runs(times, wanted) {
    const found = [];
    times.forEach((time, row) => {
      if (!wanted(row) || !this.inView(time)) return;
      if (found.at(-1)?.at(-1) === row - 1 && time - times[row - 1] < 1.99 * this.step) found.at(-1).push(row);
      else found.push([row]);
    });
    return found;
  }

  // The reference or the point at a time, in words.
  read(at) {
    const distance = own => Math.abs(this.x(own.time) - this.x(at));
    const [reference] = this.references.filter(own => distance(own) <= REACH / 2).sort((a, b) => distance(a) - distance(b));
    const when = time => clock(time, { date: this.axis.end - time > DAY / 2, seconds: this.step < 60e3 });
    if (reference) return `${when(reference.time)} · reference ${brief(reference.value)}: ${reference.meaning}`;
    const row = this.rowAt(at);
    if (row < 0 || Math.abs(this.time[row] - at) > Math.max(2 * this.step, this.timeAt(this.box.left + REACH) - this.start)) {
      return `${when(at)} · no estimate`;
    }
    const [value, lower, upper] = [this.value[row], this.lower[row], this.upper[row]], places = decimals(value, lower, upper);
    const quality = this.quality(row);
    const share = quality === "bad" ? 1 - this.good[row] - this.uncertain[row] : this.uncertain[row];
    return [
      when(this.time[row]),
      value !== null && `${fixed(value, places)} ${this.sensor.unit} (${fixed(lower, places)} to ${fixed(upper, places)})`,
      quality !== "good" && share < 1 ? `${percent(Math.max(share, 0.01))} ${quality}` : quality,
      this.measured[row] !== null && `measured ${fixed(this.measured[row], places)}`,
      this.averaged && `mean of ${span(this.step / 1000)}`,
    ].filter(Boolean).join(" · ");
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

function* timeAxis(axis, x, box) {
  const { tickvals, ticktext } = axis.ticks((box.right - box.left) / LABEL_WIDTH);
  yield shape("line", { class: "grid", x1: box.left, x2: box.right, y1: box.bottom + 0.5, y2: box.bottom + 0.5 });
  for (const [place, time] of tickvals.entries()) {
    if (x(time) > box.right - 20) break;
    yield shape("line", { class: "grid", x1: x(time), x2: x(time), y1: box.bottom, y2: box.bottom + 4 });
    for (const [row, label] of ticktext[place].split("<br>").entries()) {
      yield shape("text", { x: x(time), y: box.bottom + 16 + 13 * row, "text-anchor": "middle" }, label);
    }
  }
}
