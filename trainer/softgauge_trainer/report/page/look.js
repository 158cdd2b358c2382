// The page of `inspect`: a trend for each tag, an overlay of those that are ticked, and the lines that omit a stretch.
const TONES = ["line", "second", "third", "fourth", "fifth", "ink"];
const MOST_UNSEEN = 60;
const $ = (id) => document.getElementById(id);
const timeline = new Timeline(contents($("tools")));
let omitted = null;

class Tag {
  constructor(element) {
    Object.assign(this, { element, ...element.dataset, box: element.querySelector("input") });
    this.words = element.querySelector(".names").textContent.toLowerCase();
  }

  // Only when it is first drawn, which is what lets a large page open at once.
  load() {
    const packed = this.loading ? null : contents(this.element);
    return (this.loading ??= unpackColumns(packed).then((columns) => Object.assign(this, packed, columns)));
  }

  traces(tone) {
    const points = { name: plain(this.name), ...thinned(this.time, this.value, stretches(this.time, timeline)) };
    if (this.points) return [scatter(points, tone)];
    const results = this.results ? [scatter({ name: points.name, ...this.results }, tone)] : [];
    return [...curve(points, tone, 1.1, this.held ? "hv" : "linear"), ...results];
  }

  // Its value under the pointer, or its range where a pixel covers many, and what is marked there.
  reading(at, pixel) {
    const marked = this.marks.filter(({ spans }) => spans.some(([from, to]) => from - pixel <= at && at < to + pixel));
    const [start, stop] = [rowsUntil(this.time, at - pixel), rowsUntil(this.time, at + pixel)];
    const one = this.points ? closestValue(this.time, this.value, at, 8 * pixel) : this.held ? stop - 1 : closest(this.time, at);
    const rows = !this.points && stop - start > 1 ? extremes((row) => this.value[row], [start, stop]) : [one];
    const inGap = stop === start && marked.some(({ kind }) => kind === "gap");
    const values = [...new Set(rows.map((row) => this.value[row]))].filter((value) => Number.isFinite(value) && !inGap);
    const when = this.points && values.length ? ` at ${timeline.text(this.time[one])}` : "";
    const text = values.map((value) => figure(value, 8)).join(" to ") + when;
    return [text, ...marked.map(({ kind }) => kind)].filter(Boolean).join(", ") || "–";
  }
}

// Shaded stretches, none narrower than can be seen.
function shading(spans, tone) {
  const least = (2 * (timeline.to - timeline.from)) / STRETCHES, merged = [];
  for (const [from, to] of spans.filter(([from, to]) => to > timeline.from && from < timeline.to)) {
    if (merged.at(-1)?.[1] >= from) merged.at(-1)[1] = Math.max(merged.at(-1)[1], to);
    else merged.push([Math.max(from, timeline.from), Math.min(Math.max(to, from + least), timeline.to)]);
  }
  const x = merged.flatMap(([from, to]) => [from, from, to, to, null]), y = merged.flatMap(() => [0, 1, 1, 0, null]);
  return { x, y, mode: "none", fill: "toself", fillcolor: colour(tone) };
}

class Strip {
  constructor(element, tags) {
    Object.assign(this, { element, tags, stale: true, chart: element.querySelector(".trend") });
    timeline.listen(this.chart, point, (from, to) => choose(from, to, this.tags));
  }

  get seen() {
    const { top, bottom, height } = this.element.getBoundingClientRect();
    return height > 0 && bottom > 0 && top < innerHeight;
  }

  // Tags in one unit share a scale. Otherwise each has its own, and the first one's is shown.
  draw() {
    const { tags } = this, shared = tags.every((tag) => tag.unit && tag.unit === tags[0].unit);
    const edge = (x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: line("line", 1, "dash").line });
    const layout = { yaxis: { range: [0, 1], visible: false }, shapes: omitted?.span.map(edge) };
    const marks = tags.flatMap((tag) => tag.marks).map(({ kind, spans }) => shading(spans, kind === "gap" ? "gap" : "suspect"));
    const traces = tags.flatMap((tag, place) => {
      const number = shared ? 2 : place + 2, tone = TONES[place % TONES.length], group = shared ? tags : [tag];
      const usual = [Math.min(...group.map((own) => own.usual[0])), Math.max(...group.map((own) => own.usual[1]))];
      layout[`yaxis${number}`] ??= axis("", {
        overlaying: "y", visible: !place, tickmode: "auto", nticks: 5, automargin: false,
        ...($("usual").checked && { range: usual }),
        ...(tags.length > 1 && !shared && { tickfont: { color: colour(tone) } }),
      });
      return tag.traces(tone).map((trace) => ({ ...trace, yaxis: `y${number}` }));
    });
    this.stale = false;
    return timeline.plot(this.chart, [...marks, shading(omitted ? [omitted.span] : [], "chosen"), ...traces], layout);
  }
}

const tags = Array.from(document.querySelectorAll(".tag"), (element) => new Tag(element));
const overlay = new Strip($("overlay"), []);
const strips = [overlay, ...tags.map((tag) => new Strip(tag.element, [tag]))];
const due = () => strips.filter((strip) => strip.stale && !strip.element.hidden);

// Those on the screen first. Then the first of the others, one at a time, so that they are there to scroll to or print.
let drawing = false;
async function drawDue() {
  if (drawing) return;
  drawing = true;
  for (let strip; ; ) {
    strip = due().find((own) => own.seen);
    document.body.classList.toggle("drawn", !strip);
    strip ??= strips.filter((own) => !own.element.hidden).slice(0, MOST_UNSEEN).find((own) => own.stale);
    if (!strip) break;
    await Promise.all(strip.tags.map((tag) => tag.load()));
    if (strip.tags.every((tag) => tag.time)) await strip.draw();
    await new Promise((resume) => setTimeout(resume, strip.seen ? 0 : 30));
  }
  drawing = false;
}

function redraw() {
  for (const strip of strips) strip.stale = true;
  document.body.classList.remove("drawn");
  if (document.documentElement.matches(".printing")) {
    for (const strip of due()) if (strip.tags.every((tag) => tag.time)) strip.draw();
  } else drawDue();
}

function point(at, pixel) {
  $("pointed").textContent = timeline.text(timeline.round(at, 0.002));
  for (const strip of strips.filter((own) => own.seen)) {
    const outputs = strip.element.querySelectorAll("output");
    strip.tags.forEach((tag, place) => (outputs[place].textContent = tag.time ? tag.reading(at, pixel) : ""));
  }
}

// One drag zooms to a stretch, with room on either side to drag it more exactly, and writes its lines.
function choose(from, to, own) {
  if (timeline.timed) {
    omitted = { span: [timeline.round(from, 0.004, Math.floor), timeline.round(to, 0.004, Math.ceil)], tags: own };
    $("only").nextSibling.textContent = ` Only ${own.map((tag) => tag.name).join(", ")}`;
    writeLines();
  }
  timeline.show(from - (to - from) / 6, to + (to - from) / 6);
}

function writeLines() {
  // A JSON string is also a TOML one.
  const quoted = JSON.stringify, [from, to] = omitted.span.map((at) => quoted(timeline.text(at)));
  const only = $("only").checked ? [`tags = [${omitted.tags.map((tag) => quoted(tag.name)).join(", ")}]`] : [];
  $("lines").textContent = ["[[omit]]", `from = ${from}`, `to = ${to}`, ...only, `why = ${quoted($("why").value)}`, ""].join("\n");
  $("copy").textContent = "Copy";
  $("omit").hidden = false;
}

function search() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  for (const tag of tags) tag.element.hidden = !words.every((word) => tag.words.includes(word));
  $("none").hidden = tags.some((tag) => !tag.element.hidden);
  drawDue();
}

function setOverlay() {
  overlay.tags = tags.filter((tag) => tag.box.checked);
  overlay.element.hidden = !overlay.tags.length;
  overlay.stale = true;
  $("overlaid").replaceChildren(...overlay.tags.map((tag, place) => {
    const onclick = () => tag.box.click();
    const remove = make("button", { ariaLabel: `Take ${tag.name} off the overlay`, onclick }, "×");
    return key(TONES[place % TONES.length], "", `${tag.name} `, make("output"), remove);
  }));
  drawDue();
}

$("search").after(timeline.controls());
$("search").oninput = search;
$("usual").onchange = redraw;
$("why").oninput = $("only").onchange = writeLines;
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("lines"));
  await navigator.clipboard.writeText($("lines").textContent);
  $("copy").textContent = "Copied";
};
$("close").onclick = () => {
  [omitted, $("omit").hidden] = [null, true];
  redraw();
};
for (const tag of tags) tag.box.onchange = setOverlay;
timeline.addEventListener("change", () => {
  for (const reading of document.querySelectorAll("output, #pointed")) reading.textContent = "";
  redraw();
});
addEventListener("scroll", drawDue);
addEventListener("resize", drawDue);
keepDrawn(redraw);
