// Long series. The page keeps every packed row, and gives Plotly only the extremes of those in view.
const STRETCHES = 900;

// The reverse of `pack` in packing.py.
async function unpack({ data, decimals, exact }, rows) {
  const text = atob(data);
  const packed = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Float64Array(rows);
  const scale = 10 ** Math.abs(decimals);
  for (let row = 0, whole = 0; row < rows; row++) {
    let code = 0;
    for (let place = bytes.length - rows + row; place >= 0; place -= rows) code = code * 256 + bytes[place];
    whole += code % 2 ? (code - 1) / 2 : -code / 2;
    values[row] = !code ? NaN : decimals < 0 ? whole * scale : whole / scale;
  }
  for (const [row, value] of exact) values[row] = value;
  return values;
}

async function unpackColumns({ columns, rows }) {
  const unpacked = Object.entries(columns).map(async ([name, packed]) => [name, await unpack(packed, rows)]);
  return Object.fromEntries(await Promise.all(unpacked));
}

// The number of rows up to a time.
function rowsUntil(time, at) {
  let [low, high] = [0, time.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (time[middle] <= at) low = middle + 1;
    else high = middle;
  }
  return low;
}

// [start, stop) for each stretch of the rows in view, with one more row on either side.
function stretches(time, { from, to }) {
  const edges = Array.from({ length: STRETCHES + 1 }, (_, n) => rowsUntil(time, from + ((to - from) * n) / STRETCHES));
  const starts = [...new Set([Math.max(edges[0] - 1, 0), ...edges, Math.min(edges.at(-1) + 1, time.length)])];
  return starts.slice(1).map((stop, place) => [starts[place], stop]);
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

// A trace's points: each stretch's extremes, and its last row, from which a gap or a held value goes on.
function thinned(time, values, parts) {
  const ends = parts.flatMap((part) => [...extremes((row) => values[row], part), part[1] - 1]);
  const rows = [...new Set(ends)].sort((a, b) => a - b);
  return { x: rows.map((row) => time[row]), y: rows.map((row) => values[row]) };
}

// A line, with a dot for each value that has no neighbour to draw one to.
function curve(points, tone, width, shape) {
  const missing = (place) => !Number.isFinite(points.y[place]);
  const alone = (_, place) => !missing(place) && missing(place - 1) && missing(place + 1);
  const look = line(tone, width);
  look.line.shape = shape;
  return [{ ...points, ...look }, { x: points.x.filter(alone), y: points.y.filter(alone), ...dots(tone, 4), name: "" }];
}

function scatter(points, tone) {
  return { ...points, ...dots(tone, points.y.filter(Number.isFinite).length < 300 ? 6.5 : 3) };
}

function closest(time, at) {
  const after = Math.min(rowsUntil(time, at), time.length - 1);
  return at - time[after - 1] < time[after] - at ? after - 1 : after;
}

// Of the rows that have a value within `reach` of a time, the closest.
function closestValue(time, values, at, reach) {
  let best;
  for (let row = rowsUntil(time, at - reach); time[row] <= at + reach; row++) {
    if (!Number.isNaN(values[row]) && !(Math.abs(time[best] - at) <= Math.abs(time[row] - at))) best = row;
  }
  return best;
}

const key = (tone, shape, ...text) => make("span", { className: `key ${shape}`, style: `--tone: var(--${tone})` }, ...text);

// Writes the key of some series into `words`, with their values at a row if one is pointed at.
function readOut(words, timeline, time, series, row) {
  const said = (values) => (row === undefined ? "" : Number.isFinite(values[row]) ? figure(values[row], 8) : "–");
  const entries = series.map(({ name, tone, values }) => key(tone, "", `${name} `, make("b", {}, said(values))));
  words.replaceChildren(...(row === undefined ? [] : [make("b", {}, timeline.text(time[row]))]), ...entries);
}
