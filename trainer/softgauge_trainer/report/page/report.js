// The report's trends.
const QUALITIES = { good: "calm", uncertain: "uncertain", bad: "bad" };

function traces(trend, columns, timeline) {
  const { time, estimate, below, above, reason } = columns;
  const parts = stretches(time, timeline);

  function series(name, label, tone, width, more) {
    const points = { name: label, ...thinned(time, columns[name], parts) };
    const drawn = trend.dots.includes(name) ? [scatter(points, tone)] : curve(points, tone, width);
    return drawn.map((trace) => ({ ...trace, ...more }));
  }

  // One closed outline for each run of estimates, so that the band stops where they are bad.
  function band() {
    const lower = (row) => estimate[row] - below[row], upper = (row) => estimate[row] + above[row];
    const runs = [[]];
    for (const part of parts) {
      const [low, high] = [lower(extremes(lower, part)[0]), upper(extremes(upper, part)[1])];
      if (Number.isNaN(low)) runs.push([]);
      else runs.at(-1).push({ x: time[(part[0] + part[1] - 1) >> 1], low, high });
    }
    const outline = runs.filter((run) => run.length).flatMap((run) => [
      ...run.map(({ x, high }) => [x, high]), ...run.reverse().map(({ x, low }) => [x, low]), [null, null],
    ]);
    return { x: outline.map(([x]) => x), y: outline.map(([, y]) => y), mode: "none", fill: "toself", fillcolor: colour("band") };
  }

  function qualities() {
    const worst = parts.map((part) => trend.reasons[reason[extremes((row) => reason[row], part)[1]]].quality);
    return Object.entries(QUALITIES).map(([quality, tone]) => {
      const x = [];
      parts.forEach(([start, stop], place) => {
        if (worst[place] !== quality) return;
        const end = Math.max(time[Math.min(stop, time.length - 1)], time[start] + (timeline.to - timeline.from) / STRETCHES);
        if (worst[place - 1] === quality) x[x.length - 2] = end;
        else x.push(time[start], end, null);
      });
      return { x, y: x.map((end) => (end === null ? null : 0)), yaxis: "y3", ...line(tone, 12) };
    });
  }

  // A composite result is scored against the estimates' mean over its window, so both are drawn across that.
  function means() {
    const rows = [...time.keys()].filter((row) => Number.isFinite(columns.scored[row]) && time[row] >= timeline.from && time[row] - trend.window <= timeline.to);
    if (rows.length > STRETCHES) return [];
    const x = rows.flatMap((row) => [time[row] - trend.window, time[row], null]);
    const across = (name, tone) => ({ x, y: rows.flatMap((row) => [columns[name][row], columns[name][row], null]), ...line(tone, 2) });
    return [across("scored", "ink"), across("measured", "measured")];
  }

  const main = [series("measured", "Measured", "measured", 1.1), series("estimate", "Estimate", "estimate", 1.3)];
  if (trend.dots.includes("measured")) main.reverse();
  if (!reason) return main.flat();
  return [band(), ...main.flat(), ...(columns.scored ? means() : []), ...series("error", "Error", "line", 1, { yaxis: "y2" }), ...qualities()];
}

function trendLayout(trend, unit, full) {
  const yaxis = axis(unit, { domain: [full ? 0.33 : 0, 1], automargin: false });
  if (!full) return { yaxis };
  const level = (y, look) => ({ type: "line", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: y, y1: y, line: look.line });
  const limits = trend.tolerance ? [-trend.tolerance, trend.tolerance] : [];
  return {
    xaxis: { anchor: "y3" },
    yaxis,
    yaxis2: axis("Error", { domain: [0.08, 0.28], nticks: 5, automargin: false }),
    yaxis3: { domain: [0, 0.05], range: [-1, 1], showgrid: false, zeroline: false, tickvals: [0], ticktext: ["Quality "] },
    shapes: [level(0, line("ink", 0.7)), ...limits.map((y) => level(y, line("faint", 1, "dash")))],
  };
}

// Of the rows under the pointer, the one that the chart shows: a lone measurement, the worst quality, the largest error.
function pointedRow(trend, { time, measured, error, reason }, at, pixel) {
  const dot = trend.dots.includes("measured") ? closestValue(time, measured, at, 5 * pixel) : undefined;
  const under = [rowsUntil(time, at - pixel), rowsUntil(time, at + pixel)];
  if (dot !== undefined || !reason || under[1] - under[0] < 2) return dot ?? closest(time, at);
  const [best, worst] = extremes((row) => reason[row], under);
  return reason[worst] > reason[best] ? worst : extremes((row) => Math.abs(error[row]), under)[1];
}

function readout(trend, columns, timeline, row) {
  const own = Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[row]]));
  const said = (...values) => (row === undefined ? "" : values.every(Number.isFinite) ? values.map((v) => figure(v, 8)).join(" to ") : "–");
  const entry = (tone, shape, name, ...values) => key(tone, shape, `${name} `, make("b", {}, said(...values)));
  const parts = [
    entry("measured", trend.dots.includes("measured") ? "dot" : "", "Measured", own.measured),
    entry("estimate", "", "Estimate", own.estimate),
  ];
  if (columns.scored) parts.push(entry("ink", "", "Its mean over the sample", own.scored));
  if (columns.reason) parts.push(entry("band", "area", "90 % interval", own.estimate - own.below, own.estimate + own.above));
  if (row === undefined) {
    return [...parts, ...Object.entries(columns.reason ? QUALITIES : {}).map(([name, tone]) => key(tone, "area", name))];
  }
  if (columns.reason) {
    const { quality, text } = trend.reasons[own.reason];
    parts.push(key(QUALITIES[quality], "area", make("b", {}, quality), ` ${text}`));
  }
  return [make("b", {}, timeline.text(own.time)), ...parts];
}

async function prepareTrend(element) {
  const trend = contents(element), columns = await unpackColumns(trend);
  const timeline = new Timeline(trend.timeline), words = make("p", { className: "readout" });
  const say = (row) => words.replaceChildren(...readout(trend, columns, timeline, row));
  const draw = () => {
    say();
    return timeline.plot(element, traces(trend, columns, timeline), trendLayout(trend, element.dataset.unit, "reason" in columns));
  };
  element.before(timeline.controls());
  element.after(words);
  timeline.listen(element, (at, pixel) => say(pointedRow(trend, columns, at, pixel)));
  timeline.addEventListener("change", draw);
  return draw;
}

drawPage([...each(".trend", prepareTrend), ...each(".chart", (chart) => () => drawChart(chart))]);
