// The time axis of `axis.js`, drawn with Plotly.
class Timeline extends TimeAxis {
  // Draws traces over the view. Every trend has the same margins, so that their times line up.
  plot(element, traces, { xaxis, margin, ...layout }) {
    const ticks = this.timed && this.ticks((element.clientWidth - MARGIN.l - MARGIN.r) / LABEL_WIDTH);
    const time = axis("", { type: "linear", range: [this.from, this.to], automargin: false, ...ticks, ...xaxis });
    const frame = { ...layout, xaxis: time, margin: { ...MARGIN, t: 4, b: 34, ...margin } };
    return plot(element, traces, frame, { staticPlot: true });
  }
}
