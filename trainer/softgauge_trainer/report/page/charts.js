// Draws each small chart from the data inside its element.
const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const contents = (element) => JSON.parse(element.querySelector("script").textContent);
// Plotly reads markup in its labels, and names and units come from the user's files.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const line = (name, width, dash) => ({ mode: "lines", line: { color: colour(name), width, dash, simplify: false } });
const dots = (name, size, opacity = 1) => ({ mode: "markers", marker: { color: colour(name), size, opacity } });
const unlabelled = { hoverinfo: "skip", showlegend: false };
const ROLES = {
  dots: (count) => (count > 300 ? dots("line", 3.5, 0.4) : dots("line", 6, 0.8)),
  line: () => line("line", 2),
  wrong: () => line("bad", 2),
  marked: () => ({ ...line("line", 2), mode: "lines+markers" }),
  chosen: () => ({ mode: "markers", marker: { color: colour("ink"), size: 14, symbol: "circle-open" } }),
  guide: () => ({ ...line("ink", 1), ...unlabelled }),
  limit: () => ({ ...line("faint", 1, "dash"), ...unlabelled }),
  bars: () => ({ type: "bar", marker: { color: colour("line"), opacity: 0.75 } }),
};

const axis = (title, more) => ({
  title: { text: plain(title), standoff: 6, font: { size: 12 } },
  gridcolor: colour("grid"),
  linecolor: colour("rule"),
  showline: true,
  zeroline: false,
  automargin: true,
  exponentformat: "e",
  ...more,
});
const layout = (more) => ({
  font: { family: style.fontFamily, size: 11.5, color: colour("faint") },
  margin: { l: 36, r: 8, t: 8, b: 36 },
  hoverlabel: { bgcolor: "#fff", bordercolor: colour("rule"), font: { color: colour("ink") } },
  showlegend: false,
  bargap: 0.08,
  ...more,
});
// The buttons are listed, so that none which sends a chart anywhere can appear.
const controls = (...buttons) => ({
  responsive: true,
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  modeBarButtons: [buttons],
  displayModeBar: buttons.length ? "hover" : false,
});

function drawChart(element) {
  const chart = contents(element);
  const traces = chart.series.map(({ role, x, y }) => ({ x, y, hoverinfo: "x+y", ...ROLES[role](x.length) }));
  const zero = chart.zero && { rangemode: "tozero", zeroline: true, zerolinecolor: "#b9c1ca", nticks: 5 };
  const xaxis = axis(chart.x, { range: chart.range, ...(chart.whole && { dtick: 1 }) });
  const yaxis = axis(chart.y, { type: chart.log ? "log" : "linear", ...zero });
  return Plotly.newPlot(element, traces, layout({ xaxis, yaxis }), controls());
}
