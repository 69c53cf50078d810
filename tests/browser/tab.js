// Runs in every page that tab.py opens. It finds controls and says what is in view; pressing is left to the mouse.

const shown = (element) => element.checkVisibility();
const everything = (selector, root = document) => [...root.querySelectorAll(selector)];
const NOT_TYPED = "[type=hidden], [data-select], [data-select-all], :disabled, [readonly]";
const BUSY = "[aria-busy=true], .htmx-request, .htmx-settling";
const PATIENCE_MS = 30_000;
const ERRORS = "[aria-invalid=true], .errorlist, [data-refusal], form [role=alert]";

// Without live refreshes a page stays as stale as the test left it. A page on hold sends only what is pressed.
document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt, triggeringEvent } = event.detail.requestConfig;
  const held = probe.onHold && !["click", "submit"].includes(triggeringEvent?.type);
  if (held || elt.matches("[hx-trigger^=every]")) event.preventDefault();
});

// Drawing charts would take most of the time.
new MutationObserver(() => everything(".chart").forEach((chart) => chart.remove())).observe(document, { childList: true, subtree: true });

// So would the blur behind a dialog, without a graphics card.
const plain = new CSSStyleSheet();
plain.replaceSync("dialog::backdrop { backdrop-filter: none; }");
document.adoptedStyleSheets = [plain];

// A dialog tells of its closing only with the next frame, and the answer to a question is sent after that.
let closing = false;
addEventListener("submit", ({ target }) => (closing ||= Boolean(target.closest("#confirm"))), { capture: true });
addEventListener("close", () => (closing = false), { capture: true });

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const isAtRest = () => document.readyState === "complete" && !closing && (probe.isAsking() || !document.querySelector(BUSY));

function inView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const dialog = document.querySelector("dialog:modal");
  return shown(element) && height > 0 && bottom > 0 && top < innerHeight && (!dialog || dialog.contains(element));
}

function targetOf(button) {
  const form = button.type === "submit" ? button.form : null;
  const given = [[button, "hx-post"], [form, "hx-post"], [button, "formaction"], [form, "action"]];
  const address = given.map(([element, name]) => element?.getAttribute(name)).find(Boolean);
  return new URL(address ?? "", location.href).pathname;
}

function fieldsOf(button) {
  const beside = (field) => field.closest("dialog") === button.closest("dialog");
  const controls = button.type === "submit" ? [...button.form.elements] : [];
  return controls.filter((each) => each.matches("input, select, textarea") && each.name && !each.matches(NOT_TYPED) && shown(each) && beside(each));
}

const valueOf = (field) => (field.matches("[type=checkbox], [type=radio]") ? field.checked : field.value);
const keyOf = (field) => (field.matches("[type=checkbox], [type=radio]") ? `${field.name}=${field.value}` : field.name);

window.probe = {
  /** A new conversation's address differs at each visit, so the target only decides between equals. */
  button({ target, name, value, text, checked }) {
    const reads = (each) => each.textContent.trim().replace(/\s+/g, " ") === text && (each.ariaChecked ?? "") === checked;
    const alike = everything("button").filter((each) => each.name === name && each.value === value && reads(each));
    return alike.find((each) => targetOf(each) === target.split("?")[0]) ?? alike[0];
  },

  opener: (fragment) => everything("[data-open][hx-get]").find((each) => each.getAttribute("hx-get") === fragment),
  signIn: () => document.querySelector("button.primary"),
  isAsking: () => Boolean(document.querySelector("#confirm[open]")),

  giveReason(reason) {
    const input = document.querySelector("#confirm-reason");
    return shown(input) ? (input.value = reason) : "";
  },

  /** Resolves once nothing is on its way, and what the page put off until after loading has run. */
  async rest() {
    const deadline = performance.now() + PATIENCE_MS;
    for (let calm = 0; calm < 2; calm = isAtRest() ? calm + 1 : 0) {
      if (performance.now() > deadline) throw new Error("the page stays busy");
      await pause(calm ? 0 : 15);
    }
  },

  /** The point at which the mouse hits the element, which is scrolled to if need be. */
  async aim(element) {
    await new Promise(requestAnimationFrame);
    for (const block of ["nearest", "center"]) {
      element.scrollIntoView({ block, behavior: "instant" });
      const { x, y, width, height } = element.getBoundingClientRect();
      const point = [x + width / 2, y + height / 2];
      if (element.contains(document.elementFromPoint(...point))) return point;
    }
    throw new Error(`the mouse cannot reach ${element.cloneNode().outerHTML}`);
  },

  /** What a person must click next to get at the element: the element itself, once nothing hides it. */
  wayTo(element) {
    const closed = element.parentElement.closest("dialog:not([open]), details:not([open]), [data-selection][hidden]");
    if (!closed) return element;
    if (closed.matches("dialog")) return this.wayTo(document.querySelector(`[data-open="${closed.id}"]`));
    // The scene's first row is one of a source's skills, which cannot be handed over alone.
    if (!closed.matches("details")) return [...document.querySelectorAll("[data-select]")].at(-1);
    if (!element.matches("summary") || element.parentElement !== closed) return this.wayTo(closed.querySelector("summary"));
    const outer = this.wayTo(closed);
    return outer === closed ? element : outer;
  },

  /** Whether it is the button that saves its form, and not one beside that, such as Delete. */
  saves(button) {
    if (!fieldsOf(button).length) return false;
    const buttons = [...button.form.elements].filter((each) => each.type === "submit" && shown(each));
    return button === (buttons.find((each) => each.matches(".primary")) ?? buttons.at(-1));
  },

  fields: (button) => fieldsOf(button).map((field) => {
    const { name, type, required, accept, step } = field;
    return { key: keyOf(field), value: valueOf(field), name, type, required, accept, step };
  }),

  field: (button, key) => fieldsOf(button).find((each) => keyOf(each) === key),

  /** The browser's own checks are turned off, so that wrong input reaches the server. */
  enter(button, values) {
    for (const field of fieldsOf(button).filter((each) => keyOf(each) in values)) {
      field[typeof values[keyOf(field)] === "boolean" ? "checked" : "value"] = values[keyOf(field)];
      field.dispatchEvent(new Event("input", { bubbles: true }));
      field.form.noValidate = true;
    }
  },

  remember() {
    this.before = new WeakSet(everything("*"));
  },

  outcome() {
    const isNew = (element) => !this.before?.has(element);
    const said = everything("#messages > .notice, #toasts > .notice").filter(isNew);
    const errors = everything(ERRORS).filter(shown);
    return {
      loaded: !this.before,
      said: said.filter(inView).map((each) => each.textContent.trim()).join(" "),
      drawn: everything("main *, dialog *").some((each) => isNew(each) && inView(each)),
      refusal: [...said.filter((each) => each.matches(".bad")), ...errors].map((each) => each.textContent.trim() || each.name).join(" "),
      marked: everything("[aria-invalid=true]").map((each) => each.name),
      error_in_view: errors.some(inView),
      error_page: !document.querySelector(".shell") || Boolean(document.querySelector("[data-error]")),
    };
  },
};
