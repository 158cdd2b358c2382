// The trend of a comparison: the measurements and each sensor's estimates, with the errors below.
const TONES = ["second", "estimate", "third", "fourth", "fifth"];

async function prepareComparison(element) {
  const trend = contents(element), { time, measured, ...columns } = await unpackColumns(trend);
  const timeline = new Timeline(trend.timeline), words = make("p", { className: "readout" });
  const sensors = trend.names.map((name, place) => {
    const error = columns[`error${place}`];
    return { name, tone: TONES[place], error, values: error.map((own, row) => own + measured[row]) };
  });
  const all = [{ name: "Measured", tone: "measured", values: measured }, ...sensors];

  const say = (row) => readOut(words, timeline, time, all, row);

  function draw() {
    const parts = stretches(time, timeline), few = parts.length < 150;
    const drawn = (values, tone) => {
      const points = thinned(time, values, parts);
      return few && tone === "measured" ? [scatter(points, tone)] : curve(points, tone, 1.1);
    };
    const errors = sensors.flatMap(({ error, tone }) => drawn(error, tone)).map((trace) => ({ ...trace, yaxis: "y2" }));
    say();
    return timeline.plot(element, [...all.flatMap(({ values, tone }) => drawn(values, tone)), ...errors], {
      xaxis: { anchor: "y2" },
      yaxis: axis(element.dataset.unit, { domain: [0.42, 1], automargin: false }),
      yaxis2: axis("Error", { domain: [0, 0.36], nticks: 5, automargin: false, zeroline: true, zerolinecolor: colour("faint") }),
    });
  }

  element.before(timeline.controls());
  element.after(words);
  timeline.listen(element, (at) => say(closest(time, at)));
  timeline.addEventListener("change", draw);
  return draw;
}

drawPage(each(".trend", prepareComparison));
