// A trend for each tag, an overlay of those that are ticked, and the choice of a stretch to omit. See trends.html.
const TONES = ["line", "second", "third", "fourth", "fifth", "ink"];
const MOST_UNSEEN = 60;
const $ = (id) => document.getElementById(id);
const given = contents($("tools")), timeline = new Timeline(given);
let omitted = null, pointed = null;

class Tag {
  constructor(element) {
    Object.assign(this, { element, ...element.dataset, box: element.querySelector("input") });
    this.words = element.querySelector(".names").textContent.toLowerCase();
  }

  // Only when it is first drawn, which is what lets a large page open at once. A server is asked again for each view.
  load() {
    const view = this.source ? `&from=${Math.floor(timeline.from)}&to=${Math.ceil(timeline.to)}` : "";
    if (view !== this.view) [this.view, this.loading] = [view, this.unpack(view)];
    return this.loading;
  }

  async unpack(view) {
    const packed = this.source ? await fetch(this.source + view).then((answer) => answer.json()).catch(() => null) : contents(this.element);
    if (!packed) return (this.element.querySelector("output").textContent = "Its samples could not be fetched.");
    const columns = await unpackColumns(packed);
    if (this.source && !this.marks) {
      const badge = ({ kind, share }) => make("span", { className: `mark ${kind === "gap" ? "note" : "caution"}` }, `${kind} ${figure(100 * share, 2)} %`);
      this.element.querySelector(".names").append(...packed.marks.flatMap((mark) => [badge(mark), " "]));
    }
    if (view === this.view) Object.assign(this, packed, columns);
  }

  traces(tone) {
    const points = { name: plain(this.name), ...thinned(this.time, this.value, stretches(this.time, timeline)) };
    if (this.points) return [scatter(points, tone)];
    const results = this.results ? [scatter({ name: points.name, ...this.results }, tone)] : [];
    return [...curve(points, tone, 1.1, this.held ? "hv" : "linear"), ...results];
  }

  // Its value under the pointer, or its range where a pixel covers many, and what is marked there.
  // A sample of another time than the pointer's says so.
  reading(at, pixel) {
    const marked = this.marks.filter(({ spans }) => spans.some(([from, to]) => from - pixel <= at && at < to + pixel));
    const [start, stop] = [rowsUntil(this.time, at - pixel), rowsUntil(this.time, at + pixel)];
    const standing = this.held && this.stretch === 1, many = !this.points && stop - start > 1;
    const one = this.points ? closestValue(this.time, this.value, at, 8 * pixel) : standing ? stop - 1 : closest(this.time, at);
    const rows = many ? extremes((row) => this.value[row], [start, stop]) : [one];
    const inGap = stop === start && marked.some(({ kind }) => kind === "gap");
    const values = [...new Set(rows.map((row) => this.value[row]))].filter((value) => Number.isFinite(value) && !inGap);
    const elsewhen = values.length && !many && !standing && this.time[one] !== at;
    const text = values.map((value) => figure(value, 8)).join(" to ") + (elsewhen ? ` at ${timeline.text(this.time[one])}` : "");
    return [text, ...marked.map(({ kind }) => kind)].filter(Boolean).join(", ") || "–";
  }
}

// Stretches that are wide enough to see are shaded. The others are ticks along the foot, so they cover no good data.
function shading({ spans, scattered = [] }, tone) {
  const least = (2 * (timeline.to - timeline.from)) / STRETCHES;
  const boxes = (own, top) => {
    const merged = [];
    for (const [from, to] of own.filter(([from, to]) => to >= timeline.from && from <= timeline.to).sort(([a], [b]) => a - b)) {
      if (merged.at(-1)?.[1] >= from) merged.at(-1)[1] = Math.max(merged.at(-1)[1], to);
      else merged.push([Math.max(from, timeline.from), Math.min(Math.max(to, from + least), timeline.to)]);
    }
    return merged.flatMap(([from, to]) => [[from, 0], [from, top], [to, top], [to, 0], [null, null]]);
  };
  const wide = ([from, to]) => to - from >= least;
  const outline = [...boxes(spans.filter(wide), 1), ...boxes([...spans.filter((span) => !wide(span)), ...scattered], 0.12)];
  return { x: outline.map(([x]) => x), y: outline.map(([, y]) => y), mode: "none", fill: "toself", fillcolor: colour(tone) };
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

  // Tags in one unit share a scale, and the first one's is shown.
  draw() {
    const { tags } = this, alike = (tag) => tags.filter((own) => own === tag || (own.unit && own.unit === tag.unit));
    const edge = (x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: line("line", 1, "dash").line });
    const layout = { yaxis: { range: [0, 1], visible: false }, shapes: omitted?.span.map(edge) };
    const left = (given.omitted ?? []).filter((one) => !one.tags.length || tags.some((tag) => one.tags.includes(tag.name)));
    const marks = [
      ...tags.flatMap((tag) => tag.marks).map((mark) => shading(mark, mark.kind === "gap" ? "gap" : "suspect")),
      shading({ spans: left.map(({ span }) => span) }, "omitted"), shading({ spans: omitted ? [omitted.span] : [] }, "chosen"),
    ];
    const traces = tags.flatMap((tag, place) => {
      const group = alike(tag), number = tags.indexOf(group[0]) + 2, tone = TONES[place % TONES.length];
      const usual = [Math.min(...group.map((own) => own.usual[0])), Math.max(...group.map((own) => own.usual[1]))];
      layout[`yaxis${number}`] ??= axis("", {
        overlaying: "y", visible: !place, tickmode: "auto", nticks: 5, automargin: false,
        ...($("usual").checked && { range: usual }),
        ...(group.length < tags.length && { tickfont: { color: colour(tone) } }),
      });
      return tag.traces(tone).map((trace) => ({ ...trace, yaxis: `y${number}` }));
    });
    return timeline.plot(this.chart, [...marks, ...traces], layout);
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
    strip ??= strips.filter((own) => !own.element.hidden).slice(0, tags[0].source ? 0 : MOST_UNSEEN).find((own) => own.stale);
    if (!strip) break;
    strip.stale = false;
    await Promise.all(strip.tags.map((tag) => tag.load()));
    if (strip.tags.every((tag) => tag.time)) await strip.draw();
    if (pointed && strip.seen) point(...pointed);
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

// Those out of sight are blank, so that none is scrolled to with the value of another time.
function point(exact, pixel) {
  const at = timeline.round(exact, 0.002);
  pointed = [exact, pixel];
  $("pointed").textContent = timeline.text(at);
  for (const strip of strips) {
    const outputs = strip.element.querySelectorAll("output"), seen = strip.seen && !strip.stale;
    strip.tags.forEach((tag, place) => tag.time && (outputs[place].textContent = seen ? tag.reading(at, pixel) : ""));
  }
}

// One drag zooms to a stretch, with room on either side to drag it more exactly. Each stretch starts afresh.
function choose(from, to, own) {
  if (timeline.timed) {
    // The end of a stretch is itself kept, so one that reaches the last row ends after it.
    const end = to >= timeline.end - 1 ? timeline.end + 1 : to;
    omitted = { span: [timeline.round(from, 0.004, Math.floor), timeline.round(end, 0.004, Math.ceil)], tags: own };
    $("omit").reset();
    [$("from"), $("to")].forEach((field, place) => {
      field.value = timeline.text(omitted.span[place]);
      field.setCustomValidity("");
    });
    $("only").nextSibling.textContent = ` Only ${own.map((tag) => tag.name).join(", ")}`;
    $("only").parentNode.hidden = !own.length;
    writeLines();
  }
  timeline.show(from - (to - from) / 6, to + (to - from) / 6);
}

function retype(event) {
  omitted.span = timeline.typed([$("from"), $("to")], event.target) ?? omitted.span;
  writeLines();
  timeline.show(Math.min(timeline.from, omitted.span[0]), Math.max(timeline.to, omitted.span[1]));
}

// Each time has its offset, so it means the same under any zone. A JSON string is also a TOML one.
function writeLines() {
  const [from, to] = omitted.span.map((at) => timeline.text(at, true));
  const tags = $("only").checked ? omitted.tags.map((tag) => tag.name) : [], quoted = JSON.stringify;
  $("stretch").value = quoted({ from, to, tags });
  $("omit").hidden = false;
  if (!$("lines")) return;
  const only = tags.length ? [`tags = [${tags.map((name) => quoted(name)).join(", ")}]`] : [];
  $("lines").textContent = ["[[omit]]", `from = "${from}"`, `to = "${to}"`, ...only, `why = ${quoted($("why").value)}`, ""].join("\n");
  $("copy").textContent = "Copy";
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
$("from").onchange = $("to").onchange = retype;
$("omit").onsubmit = () => $("omit").hasAttribute("action");
$("choose")?.addEventListener("click", () => {
  const third = (timeline.to - timeline.from) / 3;
  choose(timeline.from + third, timeline.to - third, overlay.tags);
  $("from").select();
});
$("search").oninput = search;
$("usual").onchange = redraw;
$("why").oninput = $("only").onchange = writeLines;
$("copy")?.addEventListener("click", async () => {
  getSelection().selectAllChildren($("lines"));
  await navigator.clipboard.writeText($("lines").textContent);
  $("copy").textContent = "Copied";
});
$("close").onclick = () => {
  [omitted, $("omit").hidden] = [null, true];
  redraw();
};
for (const tag of tags) tag.box.onchange = setOverlay;
timeline.addEventListener("change", () => {
  pointed = null;
  for (const reading of document.querySelectorAll("output, #pointed")) reading.textContent = "";
  redraw();
});
addEventListener("scroll", () => {
  if (pointed) point(...pointed);
  drawDue();
});
addEventListener("resize", drawDue);
keepDrawn(redraw);
