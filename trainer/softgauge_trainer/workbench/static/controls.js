// The few controls that a plain form lacks.

const each = (selector) => document.querySelectorAll(selector);

// Files may be dropped anywhere on the page that takes them.
const picker = document.getElementById("files");
if (picker) {
  picker.onchange = () => picker.files.length && picker.form.requestSubmit();
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    picker.files = event.dataTransfer.files;
    picker.onchange();
  };
}

for (const input of each("[data-own-zone]")) input.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;

// A search box leaves the elements of its `data-filter` that have all its words.
function filter() {
  for (const box of each("[data-filter]")) {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const own of each(box.dataset.filter)) own.hidden = !words.every((word) => `${own.textContent} ${own.dataset.words ?? ""}`.toLowerCase().includes(word));
  }
}
document.addEventListener("swapped", filter);

// A node that is picked brings its source and its description with it.
let lastNode = null;
function describe(input, { source, about } = {}) {
  const row = input.closest("tr"), sources = row.querySelector(".source");
  if (source) sources.value = source;
  row.querySelector(".about").textContent = about ?? "";
}

// Each node of a map is read from the server when the map is shown, and whenever a row is changed.
let observations = 0;
async function observe(form) {
  const number = ++observations, body = new FormData(form);
  const answer = await fetch(form.dataset.observe, { method: "POST", body }).then((own) => own.json()).catch(() => ({}));
  if (number !== observations) return;
  for (const line of each(".live")) {
    const [text, doubted] = answer.rows?.[line.id.replace("live-", "")] ?? ["", false];
    // The older reading in the description gives way.
    const about = line.previousElementSibling;
    if (text) about.textContent = about.textContent.replace(/: [^:]*$/, "");
    line.textContent = text;
    line.classList.toggle("doubted", doubted);
  }
}
document.addEventListener("swapped", () => each("[data-observe]").forEach(observe));
document.addEventListener("change", ({ target }) => target.form?.dataset.observe && observe(target.form));

document.addEventListener("input", ({ target }) => {
  if (target.dataset.filter) filter();
  if (target.matches(".node")) describe(target, [...target.list.options].find((own) => own.value === target.value)?.dataset);
  if (target.matches("#target")) {
    const file = target.selectedOptions[0].parentNode.label;
    for (const box of target.form.querySelectorAll("[name=data]")) box.checked ||= box.value === file;
    target.form.elements.name.placeholder = target.value;
  }
});
document.addEventListener("focusin", ({ target }) => target.matches?.(".node") && (lastNode = target));
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-node]")) return;
  const input = target.closest("tr")?.querySelector(".node") ?? lastNode ?? [...each(".node")].find((own) => !own.value);
  if (!input) return;
  input.value = target.dataset.node;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  describe(input, target.dataset);
  observe(input.form);
  input.scrollIntoView({ block: "nearest" });
  lastNode = null;
});
