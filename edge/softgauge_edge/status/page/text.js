// Numbers and times in words.

export const count = number => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const total = states => Object.values(states).reduce((sum, own) => sum + own, 0);
export const percent = share => (share === null ? "—" : `${Math.round(100 * share)}\u00a0%`);
export const capital = word => word[0].toUpperCase() + word.slice(1);

// As many decimals as give the interval's width two digits, or else the value five.
export function decimals(value, lower, upper) {
  const width = upper - lower;
  const places = width > 0 ? 1 - Math.floor(Math.log10(width)) : 4 - Math.floor(Math.log10(Math.abs(value) || 1));
  return Math.max(0, Math.min(8, places));
}

export const fixed = (value, places) => (value === null ? "—" : value.toFixed(places));
export const brief = (value, digits = 5) => (value === null ? "—" : String(Number(value.toPrecision(digits))));
export const signed = text => (text.startsWith("-") ? text : `+${text}`);

export function span(seconds) {
  if (seconds > 0 && seconds < 1) return `${Number((seconds * 1000).toPrecision(2))} ms`;
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, size]) => seconds >= 2 * size || seconds === size) ?? ["s", 1];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${name}`;
}

export function ago(seconds) {
  if (seconds > -2 && seconds < 1) return "just now";
  return `${span(Math.round(Math.abs(seconds)))} ${seconds > 0 ? "ago" : "in the future"}`;
}

export function clock(milliseconds, { seconds = true, date = false } = {}) {
  return new Date(milliseconds).toLocaleString("en-GB", {
    hour: "2-digit",
    minute: "2-digit",
    ...(seconds && { second: "2-digit" }),
    ...(date && { day: "numeric", month: "short" }),
  });
}

// The gateway writes for a terminal: times in ISO 8601, and the two ends of a change by their options.
export const inPageWords = text => text
  .replace(/\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]+)?(Z|[+-]\d\d:\d\d)/g, time => clock(Date.parse(time), { date: true }))
  .replace("--since", "The start").replace("--at", "the end");
