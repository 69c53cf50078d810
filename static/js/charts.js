// Draws each `.chart` from the figure that skillapp/web/ui/charts.py put in it, in the colours of the current theme.

function resolveColor(value) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = value;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** Plotly cannot read CSS variables, so `var(--ok-fill)` under any key that names a colour is looked up here. */
function themed(value, key = "") {
  if (Array.isArray(value)) return value.map((item) => themed(item, key));
  if (value && typeof value === "object") {
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, themed(item, name)]));
  }
  return /color/.test(key) && String(value).startsWith("var(--") ? resolveColor(value) : value;
}

function template() {
  const family = getComputedStyle(document.body).fontFamily;
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "var(--line)", linecolor: "var(--line-strong)", ticklabelstandoff: 6 };
  return {
    data: { scatter: [{ line: { width: 2 }, marker: { size: 5 } }], bar: [{ marker: { line: { width: 0 } } }] },
    layout: {
      font: { family, size: 11, color: "var(--muted)" },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      colorway: [1, 2, 3, 4, 5, 6].map((number) => `var(--series-${number})`),
      margin: { t: 8, r: 8, b: 8, l: 8 },
      bargap: 0.25,
      barcornerradius: 2,
      dragmode: false,
      xaxis: { ...axis, showgrid: false, showline: true, spikecolor: "var(--control)", spikethickness: -2, spikedash: "solid" },
      yaxis: { ...axis, rangemode: "tozero", nticks: 6 },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", font: { size: 12, color: "var(--soft)" } },
      hoverlabel: { bgcolor: "var(--raised)", bordercolor: "var(--line-strong)", namelength: -1, font: { family, size: 12, color: "var(--text)" } },
    },
  };
}

/** One hover label covers every series at that place, so the link is that of the mark nearest to the pointer. */
function linkOf(chart, { points, event }) {
  const plot = chart.querySelector(".nsewdrag").getBoundingClientRect();
  const [low, high] = points[0].yaxis.range;
  const pointer = low + ((plot.bottom - (event.changedTouches?.[0] ?? event).clientY) / plot.height) * (high - low);
  let stacked = 0;
  let nearest;
  for (const { data, y, pointNumber } of points.toSorted((a, b) => a.curveNumber - b.curveNumber)) {
    const inStack = data.type === "bar" && chart.layout.barmode === "stack";
    const [bottom, top] = inStack ? [stacked, (stacked += y)] : [y, y];
    const mark = { link: data.links?.[pointNumber], distance: Math.max(bottom - pointer, pointer - top, 0) };
    // Of two marks in one place, the later is drawn on top.
    if (mark.link && !(nearest?.distance < mark.distance)) nearest = mark;
  }
  const url = nearest && new URL(nearest.link, location.href);
  return url?.origin === location.origin ? url : null;
}

const drawn = new Set();
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.offsetParent) Plotly.Plots.resize(target);
});

async function draw(element) {
  const isNew = !drawn.has(element);
  drawn.add(element);
  const { data = [], layout = {}, dates } = JSON.parse(element.dataset.figure);
  const figure = themed({ data, layout: { ...layout, template: template() } });
  const language = { locale: "page", locales: { page: { format: dates } } };
  await Plotly.react(element, figure.data, figure.layout, { displayModeBar: false, showSendToCloud: false, showTips: false, ...language });
  if (!isNew) return;
  element.on("plotly_hover", (hover) => element.classList.toggle("on-link", Boolean(linkOf(element, hover))));
  element.on("plotly_unhover", () => element.classList.remove("on-link"));
  element.on("plotly_click", (click) => linkOf(element, click) && location.assign(linkOf(element, click)));
  sizes.observe(element);
  element.dataset.drawn = "";
}

function drawNew() {
  for (const element of drawn) {
    if (element.isConnected) continue;
    drawn.delete(element);
    sizes.unobserve(element);
    Plotly.purge(element);
  }
  for (const element of document.querySelectorAll(".chart[data-figure]")) if (!drawn.has(element)) draw(element);
}

let library;
function loadAndDraw() {
  const source = document.querySelector(".chart[data-library]")?.dataset.library;
  if (source) {
    library ??= new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src: source, onload })));
  }
  if (library) library.then(drawNew);
}

const redraw = () => drawn.forEach(draw);
document.addEventListener("console:theme", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
document.addEventListener("htmx:afterSettle", loadAndDraw);
loadAndDraw();
