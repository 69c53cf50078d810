// Sends every form that changes something: once, without leaving the page, and to a result or a refusal in view.
// guard.py is the other side. Forms with `hx-post` are sent by htmx, and get the same care.
//
// `data-repeatable` lets an `hx-post` button take quick clicks. A rendered answer replaces <main>, and its first error,
// or else its `data-result`, comes into view. When the page is loaded again, what was typed is put back, apart from
// passwords, files and fields marked `data-secret`. Never name a control after a property of a form, such as `remove`:
// it hides that property from htmx.

import { all, ask, on, one, toast } from "./console.js";
import { clearErrors, fill, hasFields, keepTyped, revealError, showErrors, whileRedrawn } from "./fields.js";

const words = one("#toasts").dataset;

/** From the cookie, since signing in again in another tab outdates the token in this page. */
const csrfToken = () => document.cookie.match(/(?:^|; )skill_console_csrf=([^;]*)/)?.[1] ?? "";

// Once

const isBusy = (element) => element?.ariaBusy === "true";
const setBusy = (busy, ...elements) => elements.forEach((each) => each?.setAttribute("aria-busy", busy));

function stop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// The second click of a double click must not reach what lay under the dialog that the first one closed.
let clickedIn = null;
document.addEventListener("click", (event) => {
  if (event.detail < 2) clickedIn = event.target.closest("dialog");
  else if (clickedIn?.open === false) stop(event);
}, { capture: true });

// A quick answer can come between the two clicks of a double click, or while Enter is still held.
on("click", "form button:not([type=button]), button[hx-post]:not([data-repeatable])", (button, event) => {
  if (event.detail > 1 || isBusy(button)) stop(event);
}, { capture: true });
on("keydown", "form :is(input, button), button[hx-post]", (_, event) => event.key === "Enter" && event.repeat && stop(event), { capture: true });
on("submit", "form", (form, event) => (isBusy(form) || isBusy(event.submitter)) && stop(event), { capture: true });
addEventListener("pageshow", ({ persisted }) => persisted && setBusy(false, ...all("[aria-busy=true]")));

// Language. The server words every page, so a change loads this one again, with what was typed in it.

on("click", "[data-set-language][aria-pressed=false]", async (button) => {
  const request = { method: "POST", headers: { "X-CSRFToken": csrfToken() }, body: new URLSearchParams({ language: button.lang }) };
  const reply = await fetch(button.parentElement.dataset.url, request).catch(() => null);
  if (!reply?.ok) return toast(reply ? words.failed : words.offline);
  keepTyped();
  location.reload();
});

// Back and Forward show a page as the browser kept it, which may be from before the change.
addEventListener("pageshow", ({ persisted }) => {
  const chosen = document.cookie.match(/(?:^|; )skill_console_language=([^;]*)/)?.[1];
  const kept = persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (kept && chosen && chosen !== document.documentElement.lang) location.reload();
});

// What an answer leads to

function goTo(address, saved) {
  const to = new URL(address, location.href);
  keepTyped(saved);
  if (to.hash && to.pathname + to.search === location.pathname + location.search) {
    location.hash = to.hash;
    location.reload();
  } else location.assign(to);
}

/** The page that the server drew in answer takes this one's place, so that reloading posts nothing again. */
function showPage(page, form, address) {
  for (const asset of all("link[rel=stylesheet], script[src]", page.head)) {
    const source = asset.matches("link") ? "href" : "src";
    if (one(`head [${source}="${CSS.escape(asset.getAttribute(source))}"]`)) continue;
    const copy = document.createElement(asset.tagName);
    for (const { name, value } of asset.attributes) copy.setAttribute(name, value);
    document.head.append(copy);
  }
  if (address !== location.href.split("#")[0]) all("main form[method=post]:not([action])", page).forEach((each) => each.setAttribute("action", address));
  document.title = page.title;
  whileRedrawn(form, () => one("main").replaceWith(one("main", page)));
  window.htmx?.process(one("main"));
  if (!revealError(one("main"))) (one("main [data-result]") ?? document.body).scrollIntoView();
}

function showRefusal(form, refusal) {
  if (!form?.isConnected || !hasFields(form)) return toast(refusal.message);
  fill(form, refusal.values ?? {});
  showErrors(form, refusal);
}

/** What to say of an answer that the console's own code did not word. */
function failureOf(status, type, text) {
  if (status === 413) return words.tooLarge;
  if ([0, 502, 504].includes(status)) return words.unanswered;
  const explained = one("[data-error]", new DOMParser().parseFromString(text, "text/html"))?.textContent.trim();
  return (type.startsWith("text/plain") && text) || explained || `${words.failed} (${status})`;
}

// A reason outlasts a refusal and an ended session, for when the same question is asked again.
const REASON = "reason";

/** Puts the person's yes and reason into `data`, and says whether there was one. */
async function agreed(question, data) {
  const [asked, reason] = JSON.parse(sessionStorage.getItem(REASON)) ?? [];
  const answer = await ask(question, data.get("reason") || (asked === question.question ? reason : ""), data.has("confirmed"));
  sessionStorage.setItem(REASON, JSON.stringify(answer === null ? null : [question.question, answer]));
  if (answer === null) return false;
  data.set("confirmed", question.digest);
  if (question.reason !== "none") data.set("reason", answer);
  return true;
}

/**
 * Shows an answer that is a redirect, a question, a refusal or a failure. `again` sends `data` once more.
 * Resolves to "leaving", "shown", or undefined for an answer that the sender must show.
 */
export async function settle({ status, header, text }, form, data, again) {
  const type = header("Content-Type") ?? "";
  const { confirm, refusal } = status >= 400 && type === "application/json" ? JSON.parse(text) : {};
  const succeeded = status >= 200 && status < 300;
  if (succeeded && data.has("confirmed")) sessionStorage.removeItem(REASON);
  if (header("HX-Redirect") || refusal?.reload) {
    goTo(header("HX-Redirect") ?? location.href, succeeded ? form : null);
    return "leaving";
  }
  if (confirm) return (await agreed(confirm, data)) ? again() : "shown";
  if (succeeded) return undefined;
  showRefusal(form, refusal ?? { message: failureOf(status, type, text) });
  return "shown";
}

// Plain forms

/** The headers that tell the server how the answer will be shown. */
export const formHeaders = (form) => ({ "X-Form": hasFields(form) ? "fields" : "buttons", "X-CSRFToken": csrfToken() });

async function post(address, data, form) {
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  let answer = { status: 0, header: () => null, text: "" };
  try {
    const reply = await fetch(address, { method: "POST", body, headers: formHeaders(form) });
    answer = { status: reply.status, header: (name) => reply.headers.get(name), text: await reply.text() };
  } catch {
    // The status 0 says it.
  }
  const page = new DOMParser().parseFromString(answer.text, "text/html");
  const drawn = answer.status < 500 && one("main", page) && !one("[data-error]", page);
  return drawn ? showPage(page, form, address) : settle(answer, form, data, () => post(address, data, form));
}

/** It works from the form as it was, so a live refresh that replaces the form under a dialog loses nothing. */
async function send(form, submitter, data = new FormData(form, submitter)) {
  const address = new URL(submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", location.href).href;
  data.delete("csrfmiddlewaretoken");
  clearErrors(form);
  setBusy(true, form, submitter);
  if ((await post(address, data, form)) !== "leaving") setBusy(false, form, submitter);
}

// On the window, so that a page's own script and htmx have had their turn.
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

// Requests that htmx sends

/** The button or form that a person pressed. A page's own requests, such as a live refresh, have none. */
function pressedFor({ verb, elt, triggeringEvent }) {
  return verb === "post" && ["click", "submit"].includes(triggeringEvent?.type) ? triggeringEvent.submitter ?? elt : null;
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "post") return;
  detail.formData.delete("csrfmiddlewaretoken");
  Object.assign(detail.headers, { "X-CSRFToken": csrfToken() }, pressedFor(detail) && { "X-Form": "fields" });
});

document.addEventListener("htmx:beforeSend", ({ detail: { requestConfig, xhr } }) => {
  const pressed = pressedFor(requestConfig);
  if (!pressed) return;
  if (pressed.closest("form")) clearErrors(pressed.closest("form"));
  setBusy(true, pressed);
  xhr.addEventListener("loadend", () => setBusy(xhr.getResponseHeader("HX-Redirect") !== null, pressed));
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr, requestConfig } }) => {
  const { elt, path, formData, triggeringEvent } = requestConfig;
  const form = pressedFor(requestConfig) && elt.closest("form");
  if (formData.has("confirmed") && xhr.status < 400) sessionStorage.removeItem(REASON);
  // htmx itself follows a redirect, and swaps in a success.
  if (xhr.getResponseHeader("HX-Redirect")) return keepTyped(xhr.status < 400 ? form : null);
  if (xhr.status < 400) return;
  const again = () => (elt.isConnected ? htmx.ajax("post", path, { source: elt, event: triggeringEvent, values: formData }) : send(form, null, formData));
  settle({ status: xhr.status, header: (name) => xhr.getResponseHeader(name), text: xhr.responseText }, form, formData, again);
});

document.addEventListener("htmx:sendError", ({ detail: { requestConfig } }) => {
  if (pressedFor(requestConfig)) showRefusal(requestConfig.elt.closest("form"), { message: words.unanswered });
  else toast(words.offline);
});

// A page that is loaded again keeps its scroll position, which may be far below its messages.
addEventListener("load", () => setTimeout(() => {
  for (const message of all("#messages > .notice")) {
    if (message.getBoundingClientRect().top < 0) toast(message.textContent, message.classList[1]);
  }
}));
