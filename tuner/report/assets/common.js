// The report's data, and what every plot needs. A point is known by its place in `report.points`.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("payload").textContent);
const { ink, grey, pale, grid } = report.colours;
const metrics = new Map(report.metrics.map((metric) => [metric.name, metric]));
const onFront = new Set(report.series.flatMap((series) => series.front));
const state = { part: "val", chosen: report.listed[0] };

const trialOf = (id) => report.trials[report.points[id].trial];
const valueOf = (id, key, part = state.part) => report.points[id][part][report.keys.indexOf(key)];
const boundOf = (id, kind, name, part = state.part) =>
  report.points[id].bounds?.[`${kind}_${part}_${name}`] ?? null;

function figure(value) {
  if (value === null) return "–";
  const digits = Math.abs(value) < 10 ? 4 : 1;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

// Strings among the children become text nodes, so no name is ever read as HTML.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter((child) => child));
  return node;
}

// Plotly reads tags and entities in any label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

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

// A line breaks between flags, never within one.
function exportCommand(id) {
  const { run, number } = trialOf(id);
  const { place } = report.points[id];
  const out = number < 0 ? "model-baseline" : `model-${number}-${place}`;
  const flags = [`--trial ${number}`, `--point ${place}`, `--out ${out}`];
  const whole = flags.flatMap((flag) => [" ", element("span", "", flag)]);
  return element("code", "", `tuner export ${report.runs[run].folder}`, ...whole);
}

// A point's values, settings and command; `fully` adds its intervals.
function describe(id, fully) {
  const point = report.points[id];
  const trial = trialOf(id);
  const parts = Object.keys(report.parts);
  const standing =
    id === report.baseline ? "the baseline"
    : onFront.has(id) ? "on the front"
    : point.misses ? `misses ${point.misses.join(" and ")}`
    : "not on the front";
  const where = [
    report.several && report.runs[trial.run].name,
    trial.number >= 0 && `trial ${trial.number}`,
    standing,
  ];
  const cell = (name, part) => {
    const [low, high] = ["low", "high"].map((end) => boundOf(id, end, name, part));
    const interval = fully && low !== null && element("small", "", `${figure(low)} to ${figure(high)}`);
    return element("td", "number", figure(valueOf(id, name, part)), interval);
  };
  const rows = report.metrics.map(({ name, title }) =>
    element("tr", "", element("td", "", title), ...parts.map((part) => cell(name, part))),
  );
  const titles = parts.map((part) => element("th", "number", report.parts[part]));
  // What a fit found, such as the λ it used, replaces what it was given.
  const settings = new Map([...point.used, ...trial.settings, ...(point.facts ?? [])]);
  const spelt = [...settings].map(([key, text]) => element("span", "", `${key} `, element("b", "", text)));
  const noise = report.metrics.flatMap(({ name, title }) => {
    const floor = fully ? boundOf(id, "noise", name) : null;
    return floor === null ? [] : element("p", "", `${title} under ${figure(floor)} could be chance alone.`);
  });
  return [
    element("h3", "", trial.model),
    element("p", "", where.filter(Boolean).join(" · ")),
    element("table", "", element("tr", "", element("th", ""), ...titles), ...rows),
    ...noise,
    element("p", "settings", ...spelt),
    exportCommand(id),
  ];
}
