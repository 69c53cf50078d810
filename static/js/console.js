// Behaviour that every page shares. Pages ask for it with these data attributes:
//
// - `data-open="id"`, `data-close`: Opens and closes a dialog. With `hx-get` too, it opens once its content is
//   fetched.
// - `data-href` on a row: The whole row is clickable, and `j` and `k` reach its first link.
// - `data-autosubmit` on a form: Sends it on any change.
// - `data-key="r"`: That key clicks or focuses the element.
// - `data-select`, `data-select-all`, `data-selection`, `data-selection-count`: Row checkboxes, their master, a bar
//   shown while any is checked, and the count.
//
// An area's script is a module, and can import `ask`, `on` and `toast` from here.

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];
export const isShown = (element) => element.getClientRects().length > 0;

/** Listen on the document, so that elements which htmx adds later are covered too. */
export function on(type, selector, handle, options) {
  document.addEventListener(type, (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(found, event);
  }, options);
}

export const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });

export function toast(text, tone = "bad") {
  const tray = one("#toasts");
  if ([...tray.children].some((shown) => shown.textContent === text)) return;
  const notice = element("div", `notice ${tone}`, text);
  tray.append(notice);
  setTimeout(() => notice.remove(), 7000);
}

// Theme. It is kept in a cookie, so that the server's first paint is already right.

on("click", "[data-set-theme]", (button) => {
  document.documentElement.dataset.theme = button.dataset.setTheme;
  document.cookie = `theme=${button.dataset.setTheme}; path=/; max-age=31536000; samesite=lax`;
  all("[data-set-theme]").forEach((other) => other.setAttribute("aria-pressed", other === button));
  document.dispatchEvent(new Event("console:theme"));
});

// Copying

async function copy(text, near) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers offer the clipboard API only on HTTPS and localhost.
  const area = Object.assign(document.createElement("textarea"), { value: text, className: "visually-hidden" });
  near.after(area);
  area.select();
  document.execCommand("copy");
  area.remove();
  near.focus();
}

on("click", "[data-copy]", async (button) => {
  await copy(button.dataset.copy || one("pre", button.parentElement).textContent.replace(/\n$/, ""), button);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});

// Dialogs and confirmation

const openDialog = (button) => document.getElementById(button.dataset.open).showModal();
on("click", "[data-open]:not([hx-get])", openDialog);
on("htmx:beforeSend", "[data-open][hx-get]", (button, { detail: { xhr } }) => {
  xhr.addEventListener("loadend", () => xhr.status === 200 && openDialog(button));
});
on("click", "dialog [data-close]", (button) => button.closest("dialog").close());

/** Asks with the words of `confirm` in confirmation.py. Resolves to the reason ("" for none), or to null for no. */
export function ask({ question, consequences = [], warnings = [], label, danger, reason = "none" }, typed = "", again = false) {
  const dialog = one("#confirm");
  const [input, accept] = [one("input", dialog), one("[value=yes]", dialog)];
  const lines = [...consequences.map((text) => element("p", "muted", text)), ...warnings.map((text) => element("p", "notice warn", text))];
  one("h2", dialog).textContent = question;
  one("[data-consequences]", dialog).replaceChildren(...lines);
  one("[data-consequences]", dialog).hidden = !lines.length;
  one("[data-again]", dialog).hidden = !again;
  one(".field", dialog).hidden = reason === "none";
  one(".help", dialog).hidden = input.required = reason === "required";
  [input.value, dialog.returnValue] = [typed, ""];
  accept.textContent = label || accept.dataset.label;
  accept.classList.toggle("danger", Boolean(danger));
  dialog.showModal();
  (reason === "none" ? accept : input).focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes" ? input.value : null), { once: true });
  });
}

// Menus, rows, selection and filters

document.addEventListener("click", ({ target }) => {
  for (const menu of all("details.menu[open]")) {
    if (!menu.contains(target) || target.closest("[data-open]")) menu.open = false;
  }
});

on("click", "[data-expand]", (button) => button.setAttribute("aria-expanded", button.ariaExpanded !== "true"));

on("click", "[data-href]", (row, event) => {
  if (event.target.closest("a, button, input, label, select, summary, dialog") || String(getSelection())) return;
  if (event.metaKey || event.ctrlKey) window.open(row.dataset.href);
  else location.assign(row.dataset.href);
});

on("change", "[data-select], [data-select-all]", (box) => {
  const boxes = all("[data-select]");
  if ("selectAll" in box.dataset) boxes.forEach((each) => (each.checked = box.checked));
  const count = boxes.filter((each) => each.checked).length;
  for (const master of all("[data-select-all]")) {
    master.checked = count === boxes.length;
    master.indeterminate = count > 0 && count < boxes.length;
  }
  all("[data-selection]").forEach((bar) => (bar.hidden = count === 0));
  all("[data-selection-count]").forEach((label) => (label.textContent = count));
});

on("change", "form[data-autosubmit]", (form) => form.requestSubmit());

// Keyboard

function moveFocus(items, step) {
  const at = items.findIndex((item) => item.contains(document.activeElement));
  const item = items[Math.max(0, Math.min(items.length - 1, at + step))];
  (item?.matches("a, button, input") ? item : item && one("a", item))?.focus();
}

function pressShortcut(keys) {
  const target = all(`[data-key="${CSS.escape(keys)}"]`).findLast((each) => keys.startsWith("g ") || keys === "?" || isShown(each));
  if (target?.matches("input:not([type=radio], [type=checkbox]), textarea")) target.focus();
  else target?.click();
  return Boolean(target);
}

function handleAnywhere(event) {
  const popup = event.target.closest("details.menu[open], .search:has(.suggestions a)");
  if (event.key === "Escape" && popup) {
    popup.open = false;
    if (popup.matches(".menu")) one("summary", popup).focus();
    else event.target.blur();
  } else if (popup && ["ArrowDown", "ArrowUp"].includes(event.key)) {
    moveFocus(all("a, button, input", popup).filter(isShown), event.key === "ArrowDown" ? 1 : -1);
  } else if ((event.metaKey || event.ctrlKey) && event.key === "Enter" && event.target.form) {
    const { form } = event.target;
    form.requestSubmit(one("button.primary", form));
  } else if ((event.metaKey || event.ctrlKey) && event.key === "k") {
    one("#site-search")?.focus();
  } else return false;
  return true;
}

let goPressedAt = -Infinity;
function handleOutsideFields(event) {
  const typing = event.target.closest("input:not([type=checkbox], [type=radio]), textarea, select, [contenteditable], dialog");
  if (typing || event.metaKey || event.ctrlKey || event.altKey) return false;
  const keys = event.timeStamp - goPressedAt < 1200 ? `g ${event.key}` : event.key;
  goPressedAt = keys === "g" ? event.timeStamp : -Infinity;
  if (pressShortcut(keys)) return true;
  if (keys !== "j" && keys !== "k") return false;
  moveFocus(all("main [data-href]"), keys === "j" ? 1 : -1);
  return true;
}

document.addEventListener("keydown", (event) => {
  if (!event.isComposing && (handleAnywhere(event) || handleOutsideFields(event))) event.preventDefault();
});

// A live refresh waits for its next turn while it would take something from under the person's hands.

let pressed = null;
on("pointerdown", "body", (_, { target }) => (pressed = target));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(() => (pressed = null)));

on("htmx:beforeSwap", "body", (_, { detail }) => {
  const { target, requestConfig, xhr } = detail;
  if (!requestConfig.elt.matches("[hx-trigger^=every]") || xhr.status !== 200) return;
  const inUse = one("dialog[open], details.menu[open], :is(input, select, textarea):focus", target);
  if (inUse || target.contains(pressed) || pressed?.closest("button")) detail.shouldSwap = false;
});

one(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
