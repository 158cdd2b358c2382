// The time axis of every trend, on the gateway's page and on the workstation's: its view, labels, gestures and keys.
// Times are UTC milliseconds and only their labels are plant time, so the hour that repeats when clocks go back has a
// place of its own. Samples without times have row numbers.
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MONTH = 30 * DAY;
const STEPS = [
  [1, [1, 10, 100, 500]], [SECOND, [1, 2, 5, 10, 30]], [MINUTE, [1, 2, 5, 10, 30]],
  [HOUR, [1, 2, 3, 6, 12]], [DAY, [1, 2, 4, 7, 14]], [MONTH, [1, 2, 3, 6, 12, 24, 60, 120, 600]],
].flatMap(([unit, counts]) => counts.map((count) => count * unit));
const MARGIN = { l: 58, r: 12 };
const LABEL_WIDTH = 90, LEAST_DRAG = 6, SHORTEST_VIEW = 10;
const KEYS = "The arrow keys read it, Space marks each end of a stretch, and + and − zoom.";

const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

class TimeAxis extends EventTarget {
  // Each of `offsets` is a time, and what the plant's clock adds to UTC from then on. Without a `zone`, the times
  // are as the file had them, and their offset is not known.
  constructor({ start, end, timed, offsets, zone }) {
    super();
    Object.assign(this, { start, end: Math.max(end, start + 1), timed, offsets, zone });
    [this.from, this.to] = [this.start, this.end];
  }

  get zoomed() {
    return this.from > this.start || this.to < this.end;
  }

  // For a live trend. A view that is zoomed in stays where it is.
  reach(start, end) {
    if (!this.zoomed) [this.from, this.to] = [start, end];
    [this.start, this.end] = [Math.min(start, this.from), end];
    this.dispatchEvent(new Event("reach"));
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), this.end - this.start);
    this.from = Math.min(Math.max(from, this.start), this.end - length);
    this.to = length < this.end - this.start ? this.from + length : this.end;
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

  // A time that comes twice has its offset, as ISO 8601 writes it. So has any time that is to be read elsewhere.
  text(at, withOffset = false) {
    if (!this.timed) return `row ${Math.round(at)}`;
    const offset = this.offset(at), wall = Math.round(at) + offset;
    const text = new Date(wall).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
    if (!(withOffset && this.zone) && this.instants(wall).length < 2) return text;
    return text + (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  }

  // The reverse of `text`, in which the time of day may be left out. NaN for anything else.
  parse(text) {
    if (!this.timed) return Number(text.match(/^\s*(?:row)?\s*(\d+)\s*$/)?.[1]);
    const form = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)?(Z|[+-]\d\d:\d\d)?$/;
    const [, day, clock = "00:00", seconds = "", offset] = text.trim().match(form) ?? [];
    if (!day || new Date(day).getUTCDate() !== Number(day.slice(8))) return NaN;
    const written = Date.parse(`${day}T${clock.padStart(5, "0")}${seconds}${offset ?? "Z"}`);
    return offset ? written : (this.instants(written)[0] ?? NaN);
  }

  // The stretch that two fields hold. Where they hold none, the field that was `edited` says why.
  typed(fields, edited) {
    const [from, to] = fields.map((field) => this.parse(field.value));
    const problem = Number.isNaN(from + to) ? `Write it like ${this.text(this.start)}.` : from >= to ? "The end must be after the start." : "";
    for (const field of fields) field.setCustomValidity(field === edited ? problem : "");
    return edited.reportValidity() ? [from, to] : null;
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

  // Lets a mouse, a finger or the keys point at a time, `tap` it, and `drag` over a stretch.
  // `point` is given the time, and the time that one pixel covers.
  listen(element, point, drag = (from, to) => this.show(from, to), tap = () => {}) {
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
    const release = () => {
      const ends = [anchor ?? last, last].sort((a, b) => a - b);
      anchor = null;
      if (ends[1] - ends[0] >= LEAST_DRAG) drag(...ends.map(time));
      else tap(time(last));
    };
    element.append(cursor);
    Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: `Trend. ${KEYS}` });
    element.onpointermove = (event) => move(place(event));
    element.onpointerdown = (event) => {
      if (event.button) return;
      element.setPointerCapture(event.pointerId);
      move((anchor = place(event)));
    };
    element.onpointerup = (event) => {
      last = place(event);
      if (anchor !== null) release();
    };
    element.onpointercancel = element.onblur = () => ([anchor, cursor.hidden] = [null, true]);
    element.onpointerleave = (event) => (cursor.hidden = event.pointerType === "mouse");
    element.ondblclick = () => this.show(this.start, this.end);
    element.onkeydown = (event) => {
      const stride = event.shiftKey ? 40 : 4, mark = () => (anchor === null ? move((anchor = last)) : release());
      const action = {
        ArrowLeft: () => move(within(last - stride)), ArrowRight: () => move(within(last + stride)),
        Home: () => move(0), End: () => move(width()), " ": mark, Enter: release,
        "+": () => this.zoom(0.4, time(last)), "-": () => this.zoom(2.5, time(last)),
        Escape: () => (anchor === null ? this.show(this.start, this.end) : element.onblur()),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    this.addEventListener("change", () => (cursor.hidden = true));
  }

  // Buttons that move the view, and its ends, which can be typed.
  controls() {
    const button = (text, title, onclick) => make("button", { type: "button", title, ariaLabel: title, onclick }, text);
    const pan = (share) => () => this.show(...[this.from, this.to].map((at) => at + share * (this.to - this.from)));
    const ends = ["Show from", "Show up to"].map((ariaLabel) => make("input", { ariaLabel, className: "end" }));
    const say = () => [this.from, this.to].forEach((at, place) => {
      if (ends[place] === document.activeElement) return;
      ends[place].value = this.text(this.round(at, this.to - this.from < 10 * MINUTE ? 0.02 : 0.002));
      ends[place].setCustomValidity("");
    });
    for (const end of ends) {
      end.onchange = () => {
        const stretch = this.typed(ends, end);
        if (stretch) this.show(...stretch);
      };
    }
    this.addEventListener("change", say);
    this.addEventListener("reach", say);
    say();
    return make(
      "div", { className: "controls" },
      button("‹", "Earlier", pan(-0.5)), button("›", "Later", pan(0.5)),
      button("+", "Zoom in", () => this.zoom(0.4)), button("−", "Zoom out", () => this.zoom(2.5)),
      button("All", "Show all", () => this.show(this.start, this.end)),
      make("span", { className: "faint ends" }, ends[0], " to ", ends[1], ` ${this.zone ?? ""}`),
    );
  }
}
