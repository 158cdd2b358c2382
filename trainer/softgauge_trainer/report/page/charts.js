// The look of every chart, and the small ones. Each is drawn again when its width, theme or medium changes.
const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const contents = (element) => JSON.parse(element.querySelector("script").textContent);
// Plotly reads markup in its labels, and names and units come from the user's files.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const figure = (value, digits = 5) => String(Number(value.toPrecision(digits))).replace("-", "−");

const line = (name, width, dash) => ({ mode: "lines", line: { color: colour(name), width, dash, simplify: false } });
const dots = (name, size, opacity = 1) => ({ mode: "markers", marker: { color: colour(name), size, opacity } });
const ROLES = {
  dots: (count) => (count > 300 ? dots("line", 3.5, 0.4) : dots("line", 6, 0.8)),
  line: () => line("line", 2),
  wrong: () => line("bad", 2),
  marked: () => ({ ...line("line", 2), mode: "lines+markers" }),
  chosen: () => ({ mode: "markers", marker: { color: colour("ink"), size: 14, symbol: "circle-open" } }),
  guide: () => ({ ...line("ink", 1), hoverinfo: "skip" }),
  limit: () => ({ ...line("faint", 1, "dash"), hoverinfo: "skip" }),
  bars: () => ({ type: "bar", marker: { color: colour("line"), opacity: 0.75 } }),
};

const axis = (title, more) => ({
  title: { text: plain(title), standoff: 6, font: { size: 12 } },
  gridcolor: colour("grid"),
  linecolor: colour("rule"),
  showline: true,
  zeroline: false,
  automargin: true,
  fixedrange: true,
  exponentformat: "e",
  ...more,
});

// Plotly is given no gesture of its own, since it would take a finger's scrolling with it.
function plot(element, traces, layout, options) {
  const frame = {
    width: element.clientWidth,
    height: element.clientHeight,
    font: { family: style.fontFamily, size: 11.5, color: colour("faint") },
    margin: { l: 36, r: 8, t: 8, b: 36 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: { bgcolor: colour("paper"), bordercolor: colour("rule"), font: { color: colour("ink") } },
    showlegend: false,
    dragmode: false,
    bargap: 0.08,
    ...layout,
  };
  return Plotly.react(element, traces, frame, { displayModeBar: false, ...options });
}

function drawChart(element) {
  const chart = contents(element);
  const traces = chart.series.map(({ role, x, y }) => ({ x, y, hoverinfo: "x+y", ...ROLES[role](x.length) }));
  const zero = chart.zero && { rangemode: "tozero", zeroline: true, zerolinecolor: colour("quiet"), nticks: 5 };
  const xaxis = axis(chart.x, { range: chart.range, ...(chart.whole && { dtick: 1 }) });
  const yaxis = axis(chart.y, { type: chart.log ? "log" : "linear", ...zero });
  return plot(element, traces, { xaxis, yaxis });
}

// Printing waits for nothing, so `draw` must not either. The class gives the page the paper's width and colours.
function keepDrawn(draw) {
  const root = document.documentElement;
  let width = root.clientWidth;
  addEventListener("resize", () => {
    if (width !== root.clientWidth) draw();
    width = root.clientWidth;
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  for (const [event, printing] of [["beforeprint", true], ["afterprint", false]]) {
    addEventListener(event, () => {
      root.classList.toggle("printing", printing);
      draw();
    });
  }
  return draw();
}
