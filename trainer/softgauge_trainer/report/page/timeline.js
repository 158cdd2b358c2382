// The time axis that trends share. Times are UTC milliseconds and only their labels are plant time, so the hour
// that repeats when clocks go back has a place of its own. Samples without times have row numbers.
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MONTH = 30 * DAY;
const STEPS = [
  [1, [1, 10, 100, 500]], [SECOND, [1, 2, 5, 10, 30]], [MINUTE, [1, 2, 5, 10, 30]],
  [HOUR, [1, 2, 3, 6, 12]], [DAY, [1, 2, 4, 7, 14]], [MONTH, [1, 2, 3, 6, 12, 24, 60, 120, 600]],
].flatMap(([unit, counts]) => counts.map((count) => count * unit));
const MARGIN = { l: 58, r: 12 };
const LABEL_WIDTH = 90, LEAST_DRAG = 6, SHORTEST_VIEW = 10;

class Timeline extends EventTarget {
  // Each of `offsets` is a time, and what the plant's clock adds to UTC from then on.
  constructor({ start, end, timed, offsets }) {
    super();
    Object.assign(this, { start, end: Math.max(end, start + 1), timed, offsets });
    [this.from, this.to] = [this.start, this.end];
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), this.end - this.start);
    this.from = Math.min(Math.max(from, this.start), this.end - length);
    this.to = this.from + length;
    this.dispatchEvent(new Event("change"));
  }

  offset(at) {
    return (this.offsets.findLast(([since]) => since <= at) ?? this.offsets[0])[1];
  }

  // When the plant's clock shows this: never, once, or twice.
  instants(wall) {
    const offsets = new Set(this.offsets.map(([, offset]) => offset));
    return [...offsets].map((offset) => wall - offset).filter((at) => at + this.offset(at) === wall);
  }

  // A time that comes twice has its offset, as ISO 8601 writes it.
  text(at) {
    if (!this.timed) return `row ${Math.round(at)}`;
    const offset = this.offset(at), wall = Math.round(at) + offset;
    const text = new Date(wall).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
    if (this.instants(wall).length < 2) return text;
    return text + (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  }

  // To the round time that a share of the view can tell apart.
  round(at, share, towards = Math.round) {
    const step = (this.timed && STEPS.findLast((step) => step <= Math.min(share * (this.to - this.from), HOUR))) || 1;
    return towards((at + this.offset(at)) / step) * step - this.offset(at);
  }

  ticks(count) {
    const step = STEPS.find((step) => step * count >= this.to - this.from) ?? STEPS.at(-1);
    const walls = [];
    if (step >= MONTH) {
      const month = (n) => Date.UTC(new Date(this.from).getUTCFullYear(), n);
      for (let n = 0; month(n) <= this.to + DAY; n += step / MONTH) walls.push(month(n));
    } else {
      for (const [, offset] of this.offsets) {
        for (let n = Math.ceil((this.from + offset) / step); n * step <= this.to + offset; n++) walls.push(n * step);
      }
    }
    const times = [...new Set(walls)].flatMap((wall) => this.instants(wall));
    const tickvals = times.filter((at) => at >= this.from && at <= this.to).sort((a, b) => a - b);
    const parts = tickvals.map((at) => this.text(at).match(/(\S+) ([\d:.]+)(.*)/).slice(1));
    const ticktext = parts.map(([day, clock, offset], place) => {
      if (step >= DAY) return day;
      const under = day === parts[place - 1]?.[0] ? offset : day;
      return `${step >= MINUTE ? clock.slice(0, 5) : clock}<br>${under}`;
    });
    return { tickvals, ticktext, tickangle: 0 };
  }

  // Draws traces over the view. Every trend has the same margins, so that their times line up.
  plot(element, traces, { xaxis, margin, ...layout }) {
    const ticks = this.timed && this.ticks((element.clientWidth - MARGIN.l - MARGIN.r) / LABEL_WIDTH);
    const time = axis("", { type: "linear", range: [this.from, this.to], automargin: false, ...ticks, ...xaxis });
    const frame = { ...layout, xaxis: time, margin: { ...MARGIN, t: 4, b: 34, ...margin } };
    return plot(element, traces, frame, { staticPlot: true });
  }

  // Lets a mouse, a finger or the arrow keys point at a time, and the first two drag over a stretch.
  // `point` is given the time, and the time that one pixel covers.
  listen(element, point, drag = (from, to) => this.show(from, to)) {
    const cursor = make("div", { className: "cursor", hidden: true });
    const width = () => element.clientWidth - MARGIN.l - MARGIN.r;
    const time = (x) => this.from + ((this.to - this.from) * x) / width();
    const within = (x) => Math.min(Math.max(x, 0), width());
    const place = (event) => within(event.clientX - element.getBoundingClientRect().left - MARGIN.l);
    let anchor = null, last = 0;
    const move = (x) => {
      last = x;
      cursor.hidden = false;
      cursor.style.left = `${MARGIN.l + Math.min(x, anchor ?? x)}px`;
      cursor.style.width = `${Math.abs(x - (anchor ?? x)) + 1}px`;
      point(time(x), (this.to - this.from) / width());
    };
    element.append(cursor);
    element.tabIndex = 0;
    element.onpointermove = (event) => move(place(event));
    element.onpointerdown = (event) => {
      if (event.button) return;
      element.setPointerCapture(event.pointerId);
      move((anchor = place(event)));
    };
    element.onpointerup = (event) => {
      const ends = [anchor ?? place(event), place(event)].sort((a, b) => a - b);
      anchor = null;
      if (ends[1] - ends[0] >= LEAST_DRAG) drag(...ends.map(time));
    };
    element.onpointercancel = element.onblur = () => ([anchor, cursor.hidden] = [null, true]);
    element.onpointerleave = (event) => (cursor.hidden = event.pointerType === "mouse");
    element.ondblclick = () => this.show(this.start, this.end);
    element.onkeydown = (event) => {
      const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (side) move(within(last + side * (event.shiftKey ? 40 : 4)));
    };
    this.addEventListener("change", () => (cursor.hidden = true));
  }

  // Buttons that move the view, and its ends in words.
  controls() {
    const button = (text, title, from, to) => {
      const at = (share) => this.from + share * (this.to - this.from);
      const onclick = () => (from === undefined ? this.show(this.start, this.end) : this.show(at(from), at(to)));
      return make("button", { title, ariaLabel: title, onclick }, text);
    };
    const ends = make("span", { className: "faint ends" });
    const say = () => (ends.textContent = [this.from, this.to].map((at) => this.text(this.round(at, 0.001))).join(" to "));
    this.addEventListener("change", say);
    say();
    return make(
      "div", { className: "controls" },
      button("‹", "Earlier", -0.5, 0.5), button("›", "Later", 0.5, 1.5),
      button("+", "Zoom in", 0.3, 0.7), button("−", "Zoom out", -0.75, 1.75), button("All", "Show all"), ends,
    );
  }
}
