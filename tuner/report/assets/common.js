// The report's data, and what every plot needs. A point is known by its place in `report.points`.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("payload").textContent);
const { ink, grey, pale, grid } = report.colours;
const metrics = new Map(report.metrics.map((metric) => [metric.name, metric]));
const onFront = new Set(report.series.flatMap((series) => series.front));
const baselines = new Map(report.baselines);
// `limits` holds the finder's thresholds by metric, and `within` its percentage of the best accuracy.
const state = { part: "val", chosen: report.listed[0], limits: {}, within: null };

const trialOf = (id) => report.trials[report.points[id].trial];
const valueOf = (id, key, part = state.part) => report.points[id][part][report.keys.indexOf(key)];
const intervalOf = (id, key, part = state.part) => report.points[id].bounds?.[`${part}_${key}`] ?? null;
const narrow = matchMedia("(max-width: 860px), (pointer: coarse)");

function figure(value, signDisplay = "auto") {
  if (value === null) return "–";
  const digits = Math.abs(value) < 10 ? 4 : Number.isInteger(value) ? 0 : 1;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay });
}

// Strings among the children become text nodes, so no name is ever read as HTML.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter((child) => child));
  return node;
}

// Plotly reads tags and entities in any label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// For a legend, which cuts a long name off.
const wrapped = (text) => (text.match(/.{1,30}(?=\s|$)|.{1,30}/gu) ?? []).map((line) => plain(line.trim())).join("<br>");
const legendName = (name) => (narrow.matches ? wrapped(name) : plain(name));

const axis = (title, more = {}) => ({
  title: { text: plain(title), standoff: 10 },
  gridcolor: grid,
  linecolor: pale,
  zeroline: false,
  automargin: true,
  ...more,
});

// Numbered places with labels: as categories, equal names would merge and "10" would be a number.
const places = (names) => ({
  tickvals: names.map((_, place) => place),
  ticktext: names.map(plain),
});

function plot(id, traces, layout) {
  const calm = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5d6775" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hoverlabel: { bgcolor: "white", bordercolor: pale, font: { color: ink }, namelength: -1 },
    hovermode: "closest",
    dragmode: narrow.matches ? false : "zoom", // on a phone, a drag must scroll the page
  };
  const config = {
    responsive: true,
    displaylogo: false,
    typesetMath: false,
    showSendToCloud: false,
    scrollZoom: false,
    displayModeBar: id === "front" ? "hover" : false,
    modeBarButtons: [["zoomIn2d", "zoomOut2d", "resetViews"].slice(layout.scene ? 2 : 0)],
  };
  return Plotly.react(id, traces, { ...calm, ...layout }, config);
}
