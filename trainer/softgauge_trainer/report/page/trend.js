// Draws each trend. It keeps every packed row, and gives Plotly only the extremes of those in view.
const STRETCHES = 900;
const QUALITY_COLOURS = { good: "calm", uncertain: "uncertain", bad: "bad" };
const DATE_FORMATS = [
  { dtickrange: [null, 999], value: "%H:%M:%S.%L\n%Y-%m-%d" },
  { dtickrange: [1000, 59999], value: "%H:%M:%S\n%Y-%m-%d" },
  { dtickrange: [60000, 86399999], value: "%H:%M\n%Y-%m-%d" },
  { dtickrange: [86400000, null], value: "%Y-%m-%d" },
];

// The reverse of `pack` in trend.py.
async function unpack({ data, decimals }, rows) {
  const text = atob(data);
  const packed = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Float64Array(rows);
  const scale = 10 ** decimals;
  for (let row = 0, whole = 0; row < rows; row++) {
    let code = 0;
    for (let place = bytes.length - rows + row; place >= 0; place -= rows) code = code * 256 + bytes[place];
    whole += code % 2 ? (code - 1) / 2 : -code / 2;
    values[row] = code ? whole / scale : NaN;
  }
  return values;
}

// [start, stop) for each stretch of the rows between two times, with one more row on either side.
function stretches(time, from, to) {
  const first = Math.max(time.findIndex((at) => at >= from) - 1, 0);
  const stop = Math.min(time.findLastIndex((at) => at <= to) + 2, time.length);
  const length = (Math.min(to, time.at(-1)) - Math.max(from, time[0])) / STRETCHES;
  const starts = [first];
  for (let row = first + 1; row < stop; row++) {
    if (Math.abs(time[row] - time[starts.at(-1)]) >= length) starts.push(row);
  }
  return starts.map((start, place) => [start, starts[place + 1] ?? stop]);
}

// The rows of the least and the greatest value. With no value at all, both are the first row, which draws a gap.
function extremes(value, [start, stop]) {
  let least = start, greatest = start;
  for (let row = start; row < stop; row++) {
    if (Number.isNaN(value(row))) continue;
    if (!(value(least) <= value(row))) least = row;
    if (!(value(greatest) >= value(row))) greatest = row;
  }
  return [least, greatest];
}

function traces(trend, columns, parts) {
  const { time, estimate, below, above, reason } = columns;
  // Times are the plant's wall clock already. As text, Plotly leaves them out of the viewer's own zone.
  const at = (row) => (trend.timed ? new Date(time[row]).toISOString().slice(0, -1) : time[row]);

  function series(name, label, tone, width, more) {
    const values = columns[name];
    const ends = parts.flatMap((part) => extremes((row) => values[row], part));
    const rows = [...new Set(ends)].sort((a, b) => a - b);
    const few = rows.filter((row) => !Number.isNaN(values[row])).length < 300;
    const look = trend.dots.includes(name) ? dots(tone, few ? 6.5 : 3) : line(tone, width);
    return { name: label, x: rows.map(at), y: rows.map((row) => values[row]), ...look, ...more };
  }

  // One closed outline for each run of estimates, so that the band stops where they are bad.
  function band() {
    const lower = (row) => estimate[row] - below[row], upper = (row) => estimate[row] + above[row];
    const runs = [[]];
    for (const part of parts) {
      const [low, high] = [lower(extremes(lower, part)[0]), upper(extremes(upper, part)[1])];
      if (Number.isNaN(low)) runs.push([]);
      else runs.at(-1).push({ x: at((part[0] + part[1] - 1) >> 1), low, high });
    }
    const outline = runs.filter((run) => run.length).flatMap((run) => [
      ...run.map(({ x, high }) => [x, high]), ...run.reverse().map(({ x, low }) => [x, low]), [null, null],
    ]);
    const look = { mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
    return { name: "90 % interval", x: outline.map(([x]) => x), y: outline.map(([, y]) => y), legendrank: 1001, ...look };
  }

  function qualities() {
    const worst = parts.map((part) => trend.reasons[reason[extremes((row) => reason[row], part)[1]]]);
    const strip = Object.entries(QUALITY_COLOURS).map(([name, tone], quality) => {
      const x = [];
      parts.forEach(([start, stop], place) => {
        if (worst[place].quality !== quality) return;
        const end = at(Math.min(stop, time.length - 1));
        if (worst[place - 1]?.quality === quality) x[x.length - 2] = end;
        else x.push(at(start), end, null);
      });
      const y = x.map((end) => (end === null ? null : 0));
      return { name, x, y, yaxis: "y3", hoverinfo: "skip", legendrank: 1002, ...line(tone, 12) };
    });
    const text = worst.map((own) => plain(own.text) || "good");
    const unseen = { mode: "none", showlegend: false, hoverinfo: "text" };
    return [...strip, { x: parts.map(([start]) => at(start)), y: text.map(() => 0), text, yaxis: "y3", ...unseen }];
  }

  const main = [series("measured", "Measured", "measured", 1.1), series("estimate", "Estimate", "estimate", 1.3)];
  if (trend.dots.includes("measured")) main.reverse();
  if (!reason) return main;
  return [band(), ...main, series("error", "Error", "line", 1, { yaxis: "y2", showlegend: false }), ...qualities()];
}

function trendLayout(trend, unit, full) {
  const dates = { type: "date", tickformatstops: DATE_FORMATS, hoverformat: "%Y-%m-%d %H:%M:%S" };
  const level = (y, look) => ({ type: "line", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: y, y1: y, line: look.line });
  const limits = trend.tolerance ? [-trend.tolerance, trend.tolerance] : [];
  const strips = {
    yaxis2: axis("Error", { domain: [0.08, 0.28], fixedrange: true, nticks: 5 }),
    yaxis3: { domain: [0, 0.05], range: [-1, 1], fixedrange: true, showgrid: false, zeroline: false, tickvals: [0], ticktext: ["Quality "] },
    shapes: [level(0, line("ink", 0.7)), ...limits.map((y) => level(y, line("faint", 1, "dash")))],
  };
  return layout({
    xaxis: axis(trend.timed ? "" : "Row", { anchor: full ? "y3" : "y", ...(trend.timed && dates) }),
    yaxis: axis(unit, { domain: [full ? 0.33 : 0, 1] }),
    ...(full && strips),
    margin: { l: 56, r: 8, t: 30, b: 40 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    hoversubplots: "axis",
    uirevision: "kept",
  });
}

async function drawTrend(element) {
  const trend = contents(element);
  const columns = {};
  for (const [name, packed] of Object.entries(trend.columns)) columns[name] = await unpack(packed, trend.rows);
  const between = (from, to) => traces(trend, columns, stretches(columns.time, from, to));
  const frame = trendLayout(trend, element.dataset.unit, "reason" in columns);
  const config = controls("zoom2d", "pan2d", "zoomOut2d", "autoScale2d");
  await Plotly.newPlot(element, between(-Infinity, Infinity), frame, config);
  element.on("plotly_relayout", () => {
    const { autorange, range, r2l } = element._fullLayout.xaxis;
    const [from, to] = autorange ? [-Infinity, Infinity] : range.map((end) => r2l(end));
    Plotly.react(element, between(from, to), element.layout, config);
  });
}

const drawn = [
  ...Array.from(document.querySelectorAll(".trend"), drawTrend),
  ...Array.from(document.querySelectorAll(".chart"), drawChart),
];
Promise.all(drawn).then(() => document.body.classList.add("drawn"));
