// One sensor's trend as SVG: the estimate, its interval, the references, and shading where it was not good.

import { clock, decimals, fixed } from "./text.js";

const MARGIN = { left: 50, right: 8, top: 20, bottom: 20 };
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const DAY = 86400e3;

export function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// `pointer` is the x of the mouse in the window, if it is over this trend.
export function drawTrend(svg, trend, sensor, now, pointer) {
  const { width, height } = svg.getBoundingClientRect();
  const period = sensor.period_s * 1000;
  const end = Math.max(now, trend.time.at(-1) ?? now);
  const start = Math.min(trend.time[0] ?? end, end - 20 * period);
  const references = trend.references.filter(({ time }) => time >= start && time <= end);
  // A rejected reference may be wildly off. It is drawn hollow, at the edge if need be, and sets no scale.
  const used = ({ outcome }) => ["applied", "amended"].includes(outcome);
  const [low, high] = extent([...trend.value, ...trend.lower, ...trend.upper, ...references.filter(used).map(r => r.value)]);
  const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
  const x = time => Math.max(box.left, box.left + ((time - start) / (end - start)) * (box.right - box.left));
  const y = value => box.bottom - ((value - low) / (high - low)) * (box.bottom - box.top);
  const points = (rows, values) => rows.map(row => `${x(trend.time[row]).toFixed(1)},${y(values[row]).toFixed(1)}`);

  const shades = [], bands = [], lines = [];
  for (const { quality, rows, next } of stretches(trend, period)) {
    if (quality !== "good") {
      const from = x(trend.time[rows[0]]), to = x(Math.min(end, trend.time[rows.at(-1)] + period));
      const size = { x: from, y: box.top, width: Math.max(1, to - from), height: box.bottom - box.top };
      shades.push(shape("rect", { class: `shade ${quality}`, ...size }));
    }
    if (quality === "bad") continue;
    // Joined to the stretch that follows. A lone estimate is doubled, which draws it as a dot.
    const drawn = [...rows, next ?? rows.at(-1)].filter(row => trend.value[row] !== null);
    const bounded = drawn.filter(row => trend.lower[row] !== null && trend.upper[row] !== null);
    const outline = [...points(bounded, trend.upper), ...points(bounded, trend.lower).reverse()];
    bands.push(shape("polygon", { class: "band", points: outline.join(" ") }));
    lines.push(shape("polyline", { class: `line ${quality}`, points: points(drawn, trend.value).join(" ") }));
  }
  const size = references.length > 30 ? 2.5 : 5;
  const marks = references.map(reference => {
    const top = y(Math.min(high, Math.max(low, reference.value))) - size;
    const d = `M${x(reference.time)},${top}l${size},${size}l${-size},${size}l${-size},${-size}z`;
    return shape("path", { class: used(reference) ? "reference" : "reference rejected", d });
  });
  const axes = [...(lines.length || marks.length ? valueAxis(low, high, y, box) : []), ...timeAxis(start, end, x, box)];
  const readout = pointer === null ? [] : cursor(trend, sensor, pointer - svg.getBoundingClientRect().left, x, box);
  svg.replaceChildren(...shades, ...axes, ...bands, ...lines, ...marks, ...readout);
}

// Runs of consecutive ticks with one quality. No line may bridge missing ticks or bad ones.
function stretches(trend, period) {
  const found = [];
  trend.time.forEach((time, row) => {
    const last = found.at(-1), quality = trend.quality[row];
    const follows = last && Math.abs(time - trend.time[row - 1] - period) < period / 2;
    if (follows && last.quality === quality) return last.rows.push(row);
    if (follows && quality !== "bad") last.next = row;
    found.push({ quality, rows: [row] });
  });
  return found;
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
  const rough = (end - start) / Math.max(1, (box.right - box.left) / (date ? 110 : 75));
  const step = SECONDS.find(seconds => seconds * 1000 >= rough) * 1000 || Math.ceil(rough / DAY) * DAY;
  const offset = new Date(end).getTimezoneOffset() * 60e3;
  yield shape("line", { class: "grid", x1: box.left, x2: box.right, y1: box.bottom + 0.5, y2: box.bottom + 0.5 });
  for (let time = Math.ceil((start - offset) / step) * step + offset; time <= end; time += step) {
    if (x(time) > box.right - (date ? 34 : 18)) break;
    yield shape("line", { class: "grid", x1: x(time), x2: x(time), y1: box.bottom, y2: box.bottom + 4 });
    const label = clock(time, { seconds: step < 60e3, date });
    yield shape("text", { x: x(time), y: box.bottom + 16, "text-anchor": "middle" }, label);
  }
}

function cursor(trend, sensor, pointer, x, box) {
  if (!trend.time.length) return [];
  const distances = trend.time.map(time => Math.abs(x(time) - pointer));
  const row = distances.indexOf(Math.min(...distances));
  const [time, value, lower, upper] = [trend.time, trend.value, trend.lower, trend.upper].map(list => list[row]);
  const places = decimals(value, lower, upper);
  const reading = value === null ? "" : `${fixed(value, places)} ${sensor.unit} (${fixed(lower, places)} to ${fixed(upper, places)})`;
  return [
    shape("line", { class: "cursor", x1: x(time), x2: x(time), y1: box.top, y2: box.bottom }),
    shape("text", { class: "readout", x: box.right, y: 12, "text-anchor": "end" },
      [clock(time), reading, trend.quality[row]].filter(Boolean).join(" · ")),
  ];
}
