// What was typed into a form with `data-draft` outlasts the tab, until it is saved or its file changes.
// One that is `data-kept` saves nothing, and stays as it was last sent.

const key = (form) => `draft ${form.action} ${form.dataset.draft}`;
const was = (form) => form.elements.was?.value ?? "";
const controls = (form) => [...form.elements].filter((own) => own.name && !["file", "hidden", "password", "submit"].includes(own.type));

// A list of rows always ends in an empty one.
function grow(control) {
  const row = control.closest(".rows > :last-child");
  if (!row?.querySelector("input").value) return;
  const next = row.cloneNode(true);
  for (const input of next.querySelectorAll("input")) input.value = "";
  row.after(next);
}

export function restoreDrafts(within) {
  for (const form of within.querySelectorAll("form[data-draft]")) {
    const draft = JSON.parse(localStorage.getItem(key(form)));
    if (draft?.was !== was(form)) continue;
    draft.values.forEach(([name, value, checked], place) => {
      const control = controls(form)[place];
      if (control?.name !== name || (control.type === "checkbox" && control.value !== value)) return;
      Object.assign(control, { value, checked });
      grow(control);
    });
    form.querySelector(".draft")?.removeAttribute("hidden");
    form.closest("details")?.setAttribute("open", "");
  }
}

export const dropDraft = (form) => "kept" in form.dataset || localStorage.removeItem(key(form));

document.addEventListener("input", ({ target }) => {
  grow(target);
  if (!target.form?.matches("[data-draft]")) return;
  const values = controls(target.form).map((own) => [own.name, own.value, own.checked]);
  localStorage.setItem(key(target.form), JSON.stringify({ was: was(target.form), values }));
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches(".draft button")) return;
  dropDraft(target.form);
  location.reload();
});
restoreDrafts(document);
