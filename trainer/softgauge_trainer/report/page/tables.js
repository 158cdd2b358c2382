// A table that is wider than the screen scrolls on its own, and says so.
function prepareTable(table) {
  const cue = make("p", { className: "cue" }, "Scroll sideways for more columns →");
  const scroller = make("div", { className: "scroller" }), holder = make("div", { className: "table" }, cue, scroller);
  table.replaceWith(holder);
  scroller.append(table);
  return () => (cue.hidden = scroller.scrollWidth <= scroller.clientWidth + 1);
}

const each = (selector, prepare) => Array.from(document.querySelectorAll(selector), prepare);

// `prepared` gives a function to draw each of the page's other parts.
const drawPage = (prepared) => Promise.all([...each("table", prepareTable), ...prepared])
  .then((drawings) => keepDrawn(() => Promise.all(drawings.map((draw) => draw()))))
  .then(() => document.body.classList.add("drawn"));
