// Elements and wording. Every string becomes a text node, so a name from the plant is never read as markup.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(child => child || child === 0));
  return made;
}

export const count = number => number.toLocaleString("en");
export const capital = word => word[0].toUpperCase() + word.slice(1);

// As many decimals as give the interval's width two digits, or else the value five.
export function decimals(value, lower, upper) {
  const width = upper - lower;
  const places = width > 0 ? 1 - Math.floor(Math.log10(width)) : 4 - Math.floor(Math.log10(Math.abs(value) || 1));
  return Math.max(0, Math.min(8, places));
}

export const fixed = (value, places) => (value === null ? "—" : value.toFixed(places));
export const brief = value => (value === null ? "—" : String(Number(value.toPrecision(5))));

export function span(seconds) {
  if (seconds > 0 && seconds < 1) return `${Number((seconds * 1000).toPrecision(2))} ms`;
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, size]) => seconds >= 2 * size || seconds === size) ?? ["s", 1];
  return `${Number((seconds / size).toFixed(1))} ${name}`;
}

export const ago = seconds => (seconds < 1 ? "just now" : `${span(Math.round(seconds)).replace(/\.\d/, "")} ago`);

export function clock(milliseconds, { seconds = true, date = false } = {}) {
  return new Date(milliseconds).toLocaleString("en-GB", {
    hour: "2-digit",
    minute: "2-digit",
    ...(seconds && { second: "2-digit" }),
    ...(date && { day: "numeric", month: "short" }),
  });
}
