// The playground's form, which the server draws again whenever its structure changes.

import { all, on, one } from "./console.js";
import { clearErrors, showErrors } from "./fields.js";

const form = one("#call");
const source = one("#redraw");

// Drawing the form again. Changes take turns, since each starts from the form that the last one left.

let lastRedraw = Promise.resolve();
const waiting = [];
let typedMeanwhile = false;

async function draw(values) {
  const before = one("#request");
  do {
    typedMeanwhile = false;
    await htmx.ajax("post", source.dataset.url, { source, target: "#request", swap: "outerHTML", values });
  } while (typedMeanwhile);
  if (before.isConnected) return;
  // A zone without a date is in no argument, so the server cannot send it back.
  for (const { id, value } of values.drop ? [] : all(".date-and-zone > select", before)) {
    const zone = document.getElementById(id);
    if (zone && !zone.previousElementSibling.value) zone.value = value;
  }
  markSecrets();
  keep();
}

function redraw(values = {}) {
  waiting.push(values);
  // actions.js reports a request that fails.
  lastRedraw = lastRedraw.then(() => draw(values)).catch(() => {}).then(() => waiting.shift());
  return lastRedraw;
}

// An answer that lacks the latest typing is dropped, and asked for again.
on("htmx:beforeSwap", "#request", (_, { detail }) => typedMeanwhile && (detail.shouldSwap = false));

on("change", "select[data-redraw]", () => redraw());
on("click", "button[data-redraw]", ({ name, value }, { detail }) => {
  // A removal renumbers the items, so until it is drawn a button may name the wrong one.
  if (waiting.some((change) => change.drop) || (name === "drop" && detail > 1)) return;
  redraw({ [name]: value });
});

// Running

on("htmx:confirm", "#call", (_, event) => {
  if (event.detail.elt !== form) return;
  const incomplete = all("input", form).filter((input) => input.validity.badInput);
  if (!incomplete.length && !waiting.length) return;
  event.preventDefault();
  if (!incomplete.length) return lastRedraw.then(() => event.detail.issueRequest(true));
  clearErrors(form);
  showErrors(form, { fields: incomplete.map(({ name }) => ({ field: name, message: form.dataset.incomplete })) });
});

function fieldErrors(result) {
  const errors = JSON.parse(one("[data-field-errors]", result)?.dataset.fieldErrors ?? "[]");
  const fieldOf = (ids) => ids.map((id) => document.getElementById(id)).find(Boolean)?.name;
  return errors.map(({ ids, message }) => ({ field: fieldOf(ids), message })).filter(({ field }) => field);
}

one("#result").addEventListener("htmx:afterSwap", async ({ currentTarget: result, detail }) => {
  if (detail.target !== result) return; // A call that is being followed must not move the page.
  if (one("[data-stable-changed]", result)) await redraw();
  one("#answers").scrollTop = 0;
  const fields = fieldErrors(result);
  if (fields.length) return showErrors(form, { fields });
  const { top } = result.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) result.scrollIntoView();
});

// Text. A one-line field is a textarea, so that pasted lines stay lines.

on("keydown", "#call textarea.line", (field, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing || field.value.includes("\n")) return;
  event.preventDefault();
  if (!event.repeat) form.requestSubmit(one("button.primary", form));
});

// For browsers without `field-sizing`.
on("input", "#call textarea.line", (field) => (field.rows = Math.min(field.value.split("\n").length, 12)));

// Secrets

on("click", "[data-reveal]", (button) => {
  const field = document.getElementById(button.dataset.reveal);
  const shown = button.ariaPressed !== "true";
  button.ariaPressed = shown;
  if (field.matches("input")) field.type = shown ? "text" : "password";
  else field.classList.toggle("concealed", !shown);
});

// A password input would join the lines of a private key. A token that was copied with its line's end is one line.
on("paste", "#call input[data-secret]", (input, event) => {
  const pasted = event.clipboardData.getData("text");
  if (!pasted.trim().includes("\n")) return;
  event.preventDefault();
  const { id, name, value, selectionStart, selectionEnd } = input;
  const area = Object.assign(document.createElement("textarea"), { id, name, value, spellcheck: false });
  area.classList.toggle("concealed", input.type === "password");
  area.dataset.secret = "";
  area.setRangeText(pasted, selectionStart, selectionEnd, "end");
  input.replaceWith(area);
  area.focus();
  area.dispatchEvent(new Event("input", { bubbles: true }));
});

/** JSON that names a secret parameter may hold its value, and so counts as secret. */
function markSecrets() {
  const letters = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  const names = all("[name=secret]", form).map(({ value }) => letters(value));
  for (const field of all("#id_raw, #id_context")) {
    field.toggleAttribute("data-secret", names.some((name) => letters(field.value).includes(name)));
  }
}

// What was typed. fields.js can only refill fields that exist, and this form's items exist only once they are added.

const KEPT = `playground/${form.dataset.user}/${location.search}`;

function keep() {
  const secret = new Set(all("[data-secret]", form).map(({ name }) => name));
  // A secret's field is kept empty, so that an item of a list holds its place.
  const entries = [...new FormData(form)].map(([name, value]) => [name, secret.has(name) ? "" : value]);
  try {
    sessionStorage.setItem(KEPT, JSON.stringify(entries));
  } catch {
    sessionStorage.removeItem(KEPT);
  }
}

form.addEventListener("input", () => {
  typedMeanwhile = true;
  markSecrets();
  keep();
});

/** Sends the kept form in place of the one on the page, which takes no typing meanwhile. */
function restore(entries) {
  source.addEventListener("htmx:configRequest", ({ detail: { formData } }) => {
    [...formData.keys()].forEach((name) => formData.delete(name));
    entries.forEach(([name, value]) => formData.append(name, value));
  }, { once: true });
  form.inert = true;
  redraw().then(() => (form.inert = false));
}

const cameBack = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
const signedInAgain = document.referrer.startsWith(location.origin + form.dataset.signIn);
const kept = JSON.parse(sessionStorage.getItem(KEPT));
if (kept && (cameBack || signedInAgain)) restore(kept);
else sessionStorage.removeItem(KEPT);
