// The skill editor. The draft lives here, and goes to the server whole with each check, run and save.

import { all, ask, on, toast } from "./console.js";

const byId = (id) => document.getElementById(id);
const { keepAs, label, version } = byId("editor").dataset;
const modes = ace.require("ace/ext/modelist");

ace.config.set("useStrictCSP", true);
const aceWords = all("#editor-words [data-message]").map((each) => [each.dataset.message, each.textContent]);
ace.config.setMessages(Object.fromEntries(aceWords));
const view = ace.edit("code", { showPrintMargin: false, enableKeyboardAccessibility: true, textInputAriaLabel: label });
view.renderer.setScrollMargin(8, 8);

let draft;
let shown;
let unkept = false;

// Files

function sessionFor(file) {
  const session = ace.createEditSession(file.text);
  session.setOptions({ useWorker: false, useSoftTabs: true, wrap: true });
  session.on("change", () => {
    Object.assign(file, { text: session.getValue(), digest: "", data: "", changed: true });
    changed();
  });
  return session;
}

/** Ace has no mode for Markdown with front matter, so a SKILL.md is coloured as whichever it mostly is. */
function modeOf({ path, text }) {
  const mostlyYaml = /(^|\/)skill\.md$/i.test(path) && (text.indexOf("\n---") > text.length / 2 || !text.startsWith("---"));
  return mostlyYaml ? "ace/mode/yaml" : modes.getModeForPath(path).mode;
}

function show(file) {
  shown = file;
  const editable = file.text !== null;
  byId("code").hidden = !editable;
  byId("not-text").hidden = editable;
  if (editable) {
    file.session ??= sessionFor(file);
    file.session.setOptions({ mode: modeOf(file), tabSize: file.path.endsWith(".py") ? 4 : 2 });
    view.setSession(file.session);
    view.resize();
  }
  annotate();
  drawTabs();
}

function drawTabs() {
  const focused = byId("files").contains(document.activeElement);
  byId("files").replaceChildren(...draft.files.map((file) => {
    const tab = Object.assign(document.createElement("button"), { type: "button", textContent: file.path, ariaPressed: file === shown });
    tab.dataset.file = file.path;
    tab.classList.toggle("changed", Boolean(file.changed));
    return tab;
  }));
  if (focused) byId("files").querySelector("[aria-pressed=true]").focus();
  byId("delete-file").disabled = draft.files.length === 1;
}

function annotate() {
  const problems = [...byId("review").querySelectorAll("[data-level]")].filter((each) => each.dataset.file === shown.path);
  shown.session?.setAnnotations(problems.map((each) => (
    { row: each.dataset.line - 1, type: each.dataset.level, text: each.querySelector("[data-reason-text]").textContent }
  )));
}

on("click", "[data-file]", ({ dataset }) => {
  const file = draft.files.find((each) => each.path === dataset.file);
  if (!file) return;
  show(file);
  if (!dataset.line || !file.session) return;
  view.gotoLine(Number(dataset.line), 0);
  view.focus();
  if (dataset.renumber) {
    const row = dataset.line - 1;
    const line = file.session.getLine(row);
    const renumbered = line.replace(/(version\D*)\d[\w.+-]*/i, (_, label) => label + dataset.renumber);
    file.session.replace(new ace.Range(row, 0, row, line.length), renumbered);
  }
});

let naming = null;
const typedPath = () => byId("file-path").value.trim().replaceAll("\\", "/").replace(/^(\.?\/)+/, "");

on("click", "[data-name-file]", (button) => {
  naming = button.dataset.nameFile === "rename" ? shown : { path: "", text: "", digest: "" };
  byId("file-path").value = naming.path;
  byId("file-path").setCustomValidity("");
  byId("file-name").showModal();
});

on("input", "#file-path", (input) => {
  const taken = draft.files.some((file) => file !== naming && file.path === typedPath());
  input.setCustomValidity(taken ? input.dataset.taken : "");
});

on("submit", "#file-name form", () => {
  if (!typedPath()) return;
  Object.assign(naming, { path: typedPath(), changed: true });
  if (!draft.files.includes(naming)) draft.files.push(naming);
  show(naming);
  changed();
  setTimeout(() => view.focus());
});

on("click", "#delete-file", async ({ dataset }) => {
  const question = dataset.question.replace("{path}", () => shown.path);
  if ((await ask({ question, consequences: [dataset.follows], label: dataset.label, danger: true })) === null) return;
  draft.files = draft.files.filter((file) => file !== shown);
  show(draft.files[0]);
  changed();
});

// Uploads

const LARGEST_TEXT = 1024 * 1024;

function textOf(bytes) {
  if (bytes.length > LARGEST_TEXT || bytes.includes(0)) return null;
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return null;
  }
}

async function uploaded(chosen, path) {
  const bytes = new Uint8Array(await chosen.arrayBuffer());
  const data = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")).replaceAll("+", "-").replaceAll("/", "_");
  const executable = draft.files.find((file) => file.path === path)?.executable;
  return { path, executable, text: textOf(bytes), digest: "", data, changed: true };
}

/** Files go beside the open one, and replace those of their names. */
async function upload(chosen) {
  const folder = shown.path.slice(0, shown.path.lastIndexOf("/") + 1);
  const paths = chosen.map(({ name }) => folder + name.normalize());
  const others = draft.files.filter((file) => !paths.includes(file.path));
  const sizes = [...chosen.map(({ size }) => size), ...others.map(({ data = "" }) => data.length * 0.75)];
  const { most, tooLarge, replace, follows } = byId("upload").dataset;
  if (sizes.reduce((sum, size) => sum + size) > most) return toast(tooLarge);
  const replaced = draft.files.filter((file) => paths.includes(file.path)).map(({ path }) => path);
  const question = { question: `${replace} ${replaced.join(", ")}?`, consequences: [follows], label: replace };
  if (replaced.length && (await ask(question)) === null) return;
  const files = await Promise.all(chosen.map((each, at) => uploaded(each, paths[at])));
  draft.files = [...new Map([...draft.files, ...files].map((file) => [file.path, file])).values()];
  show(files[0]);
  changed();
}

on("click", "#choose-upload", () => byId("upload").click());
on("change", "#upload", (input) => {
  if (input.files.length) upload([...input.files]).catch(() => toast(input.dataset.unreadable));
  input.value = "";
});

// Keeping the draft, so that a reload, a crash or an ended session loses nothing

// The tab's own copy is for a reload, and no other tab can touch it. The browser's copy is for a tab that was closed.
// There may be several of those, each under the time of its last change.

let kept = null;
const browserCopies = () => Object.keys(localStorage).filter((key) => key.split("#")[0] === keepAs).sort();

function forget() {
  sessionStorage.removeItem(keepAs);
  browserCopies().filter((key) => localStorage.getItem(key) === kept).forEach((key) => localStorage.removeItem(key));
  [kept, unkept] = [null, false];
}

function keep(text) {
  const before = kept;
  forget();
  try {
    localStorage.setItem(`${keepAs}#${Date.now()}`, text);
    kept = text;
    sessionStorage.setItem(keepAs, text);
  } catch {
    if (!kept && before && before !== text) keep(before);
    unkept = true;
  }
}

function changed() {
  keep(JSON.stringify(draft, (key, value) => (key === "session" ? undefined : value)));
  all("[data-outdated-by-edit]").forEach((errors) => errors.remove());
  drawTabs();
  htmx.trigger("#review", "editor:changed");
}

function load(state) {
  draft = state;
  show(draft.files.find((file) => file.path === shown?.path) ?? draft.files[0]);
}

addEventListener("beforeunload", (event) => unkept && event.preventDefault());
document.addEventListener("editor:saved", forget);
// Another tab may have taken up the browser's copy meanwhile.
addEventListener("pagehide", () => kept && keep(kept));
on("click", "#keep-draft", () => (byId("other-base").hidden = true));
on("click", "[data-discard]", () => {
  forget();
  location.reload();
});

// Talking to the server

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "post") return;
  const files = draft.files.map(({ path, executable, text, digest, data }) => (
    { path, executable, ...(digest ? { digest } : data ? { data } : { text }) }
  ));
  detail.parameters.draft = JSON.stringify({ ...draft, files });
  detail.parameters.team = byId("team")?.value ?? "";
});

byId("team")?.addEventListener("change", () => htmx.trigger("#review", "editor:changed"));

let example = "";
function afterReview() {
  const { callable, example: offered } = byId("review").querySelector(".verdict").dataset;
  annotate();
  if (!callable) return;
  byId("trial").hidden = callable === "no";
  if (byId("arguments").value === example) byId("arguments").value = example = offered;
}

// A merge's reply replaces the draft, so an edit made while it is under way would be lost.
document.addEventListener("htmx:beforeSend", ({ target, detail }) => {
  if (!target.matches("[data-merge]")) return;
  const workbench = byId("editor").closest(".workbench");
  workbench.inert = true;
  detail.xhr.addEventListener("loadend", () => (workbench.inert = false));
});

function afterMerge(script) {
  byId("review").querySelectorAll(".verdict button").forEach((outdated) => outdated.remove());
  const state = JSON.parse(script.textContent);
  script.remove();
  state.files.forEach((file) => (file.changed = !file.digest));
  load({ ...state, base: draft.base });
  changed();
}

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id === "review") afterReview();
  else if (byId("merged-draft")) afterMerge(byId("merged-draft"));
  if (target.id === "saving" || target.id === "result") target.scrollIntoView({ block: "nearest" });
});

view.commands.addCommands([
  { name: "save", bindKey: { win: "Ctrl-S", mac: "Command-S" }, exec: () => byId("save").click() },
  { name: "run", bindKey: { win: "Ctrl-Enter", mac: "Command-Enter" }, exec: () => byId("run").click() },
]);

function begin() {
  kept = sessionStorage.getItem(keepAs) ?? localStorage.getItem(browserCopies().at(-1));
  load({ base: version, ...JSON.parse(kept ?? byId("draft").textContent) });
  if (!kept) return;
  keep(kept);
  byId(draft.base === version ? "restored" : "other-base").hidden = false;
  all("[data-base]").forEach((number) => (number.textContent = draft.base));
  if (draft.base !== version) byId("rolled-back")?.remove();
}

begin();
addEventListener("load", () => htmx.trigger("#review", "editor:opened"));
