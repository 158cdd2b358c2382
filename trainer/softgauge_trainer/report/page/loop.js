// The trends of a loop study: the two loops one above the other, or before and after on one axis.
const TONES = ["second", "estimate"];

async function prepareLoops(element) {
  const trend = contents(element), { time, ...columns } = await unpackColumns(trend);
  const timeline = new Timeline(trend.timeline), words = make("p", { className: "readout" });
  const loops = trend.names.map((name, place) => ({ name, tone: TONES[place], values: columns[`process${place}`] }));

  function draw() {
    const parts = stretches(time, timeline), limit = { x: [time[0], time.at(-1)], y: [trend.limit, trend.limit] };
    const traces = loops.flatMap(({ values, tone }, place) => {
      const own = [...curve(thinned(time, values, parts), tone, 1.1), { ...limit, ...line("ink", 1, "dash") }];
      return own.map((trace) => ({ ...trace, yaxis: place && trend.apart ? "y2" : "y" }));
    });
    const scale = (domain, more) => axis(element.dataset.unit, { domain, automargin: false, ...more });
    const stacked = { xaxis: { anchor: "y2" }, yaxis: scale([0.53, 1]), yaxis2: scale([0, 0.47], { matches: "y" }) };
    readOut(words, timeline, time, loops);
    return timeline.plot(element, traces, trend.apart ? stacked : { yaxis: scale([0, 1]) });
  }

  element.before(timeline.controls());
  element.after(words);
  timeline.listen(element, (at) => readOut(words, timeline, time, loops, closest(time, at)));
  timeline.addEventListener("change", draw);
  return draw;
}

drawPage([...each(".trend", prepareLoops), ...each(".chart", (chart) => () => drawChart(chart))]);
