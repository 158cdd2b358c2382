// Posts each form in the background, and acts on the answers of pages/answers.py.

import { dropDraft } from "./drafts.js";
import { load } from "./parts.js";

const dialog = document.getElementById("question"), said = document.getElementById("said");

function beneath(form, kind) {
  const own = form.querySelector(`:scope > .${kind}`) ?? form.appendChild(Object.assign(document.createElement("div"), { className: kind }));
  own.role = kind === "problem" ? "alert" : "status";
  return own;
}

function agree(html) {
  dialog.innerHTML = html;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function post(form, body) {
  const answer = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (!answer) return { problem: "The workbench has stopped, so nothing was done. Start it again." };
  return answer.ok ? answer.json() : { problem: await answer.text() };
}

async function submit(form, body) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  beneath(form, "problem").textContent = said.textContent = "";
  form.querySelector(":scope > .answer")?.remove();
  let answer = await post(form, body);
  if (answer.ask && (await agree(answer.ask))) {
    for (const [name, value] of Object.entries({ ...answer.carried, agreed: "yes" })) body.set(name, value);
    answer = await post(form, body);
  }
  if (answer.go) {
    dropDraft(form);
    sessionStorage.setItem("said", answer.said);
    const here = answer.go === location.pathname + location.search;
    return here ? location.reload() : location.assign(answer.go);
  }
  form.ariaBusy = null;
  if (form.dataset.renews && body.has("agreed")) load(document.getElementById(form.dataset.renews));
  if (!answer.problem && !answer.show) return;
  const place = answer.show ? (document.getElementById(form.dataset.show) ?? beneath(form, "answer")) : beneath(form, "problem");
  if (answer.show) place.innerHTML = answer.show;
  else place.textContent = answer.problem;
  place.scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  submit(event.target, new FormData(event.target, event.submitter));
});

said.textContent = sessionStorage.getItem("said") ?? "";
sessionStorage.removeItem("said");
said.onclick = () => (said.textContent = "");
setTimeout(said.onclick, 4000 + 60 * said.textContent.length);
// A page that Back returns to must not look as if its form were still being sent.
addEventListener("pageshow", (event) => event.persisted && location.reload());
