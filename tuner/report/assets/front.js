// The plot of the front, in two dimensions or three.
"use strict";

const ROWS = ""; // in place of a metric: a row for each model or run
const SYMBOLS = ["circle", "square", "diamond", "cross"]; // those that 3-D has too
const BASELINE_SYMBOLS = ["star", "pentagon", "triangle-left", "triangle-right", "hexagon", "diamond-tall"];
const SOLID_BASELINE_SYMBOLS = ["diamond", "square", "circle", "diamond-open", "square-open"];
const rowNames = report.series.map((series) => series.name);

function coordinate(id, key) {
  if (key !== ROWS) return valueOf(id, key);
  const trial = trialOf(id);
  const row = rowNames.indexOf(report.several ? report.runs[trial.run].name : trial.model);
  return trial.number < 0 || row < 0 ? null : row;
}

const shownAxes = () => (state.view === "3" ? ["x", "y", "z"] : ["x", "y"]);

function marks(ids, style) {
  const solid = state.view === "3";
  const trace = { type: solid ? "scatter3d" : "scatter", mode: "markers", hoverinfo: "none", ...style };
  for (const key of shownAxes()) trace[key] = ids.map((id) => coordinate(id, state[key]));
  if (solid && trace.marker) trace.marker = { ...trace.marker, size: trace.marker.size * 0.6 };
  return { customdata: [...ids], showlegend: false, ...trace };
}

// As broken lines, since plotly's own error bars break hovering in 3-D.
function whiskers(ids, colour) {
  const hoverinfo = state.view === "3" ? "none" : "skip"; // there a whisker can cover its point
  const trace = marks([], { mode: "lines", line: { color: colour, width: 1.3 }, opacity: 0.5, hoverinfo });
  for (const id of ids) {
    for (const along of shownAxes()) {
      const ends = intervalOf(id, state[along]);
      if (!ends) continue;
      trace.customdata.push(id, id, id);
      for (const key of shownAxes()) {
        const middle = coordinate(id, state[key]);
        trace[key].push(...(key === along ? ends : [middle, middle]), null);
      }
    }
  }
  return trace;
}

function seriesTraces(series, place, found) {
  const { colour, front, lines } = series;
  const symbol = SYMBOLS[place % SYMBOLS.length];
  const pair = lines.find(([names]) => names.includes(state.x) && names.includes(state.y));
  const line = state.view === "2" && pair?.[0].length === 2 && state.x !== state.y && pair[1];
  const own = marks(line || [...new Set(lines.flatMap(([, ids]) => ids))], {
    mode: line ? "lines+markers" : "markers",
    marker: { size: state.y === ROWS ? 8 : 4.5, color: colour, symbol },
    line: { color: colour, width: front.length ? 1.6 : 1 },
    opacity: front.length || !onFront.size ? 0.8 : 0.5,
  });
  const size = state.y === ROWS ? 12 : onFront.size > 150 ? 7 : 9;
  // Points that miss the finder's thresholds are faint. In 3-D only a colour can say so.
  const color = front.map((id) => (found.has(id) ? colour : `${colour}40`));
  const marker = { size, color: found.size < onFront.size && front.length ? color : colour, symbol };
  const best = marks(front, { marker: { ...marker, line: { color: "white", width: 1 } } });
  // Whiskers on every point of a long front would hide it.
  const measured = front.filter((id) => id === state.chosen || report.listed.includes(id));
  const spread = whiskers(state.intervals ? measured : [], colour);
  Object.assign(front.length ? best : own, { showlegend: state.y !== ROWS, legendrank: place });
  const tucked = series.minor && state.y !== ROWS && trialOf(state.chosen).model !== series.name;
  const shared = { name: legendName(series.label), legendgroup: `series ${place}`, visible: tucked ? "legendonly" : true };
  return [own, spread, best].map((trace) => ({ ...trace, ...shared }));
}

// A line across the plot where one axis has this value.
function across(key, value, dash) {
  const other = key === "x" ? "y" : "x";
  const ends = { [`${key}0`]: value, [`${key}1`]: value, [`${other}0`]: 0, [`${other}1`]: 1 };
  return { type: "line", [`${other}ref`]: "paper", ...ends, line: { color: grey, width: 1, dash } };
}

// Constraints, and a baseline that has only one of the two values, such as no sparsity.
function levels() {
  const [shapes, annotations] = [[], []];
  for (const [key, other] of [["x", "y"], ["y", "x"]]) {
    const level = (value, text, dash) => {
      shapes.push(across(key, value, dash));
      // A long label lies along its line, and lines take turns at the two ends.
      const end = annotations.length % 2;
      const at = { [key]: value, [other]: end, [`${other}ref`]: "paper" };
      const anchors =
        key === "x" ? { textangle: -90, xanchor: "left", yanchor: end ? "top" : "bottom" }
        : { xanchor: end ? "right" : "left", yanchor: "bottom" };
      annotations.push({ ...at, ...anchors, text: plain(text), showarrow: false, font: { size: 11 }, bgcolor: "#ffffffcc" });
    };
    for (const [metric, value, text] of report.limits[state.part]) {
      if (metric === state[key] && value !== null) level(value, text, "dash");
    }
    for (const [id, name] of baselines) {
      const value = coordinate(id, state[key]);
      if (value !== null && coordinate(id, state[other]) === null) level(value, name, "dot");
    }
  }
  return { shapes, annotations };
}

function drawFront() {
  const solid = state.view === "3";
  const found = new Set(matching());
  const layers = report.series.map((series, place) => seriesTraces(series, place, found)).reverse();
  const background = (missing, name, marker) => {
    const ids = report.others.filter((id) => Boolean(report.points[id].misses) === missing);
    return marks(ids, { name, showlegend: missing || state.y !== ROWS, legendrank: 1001, marker });
  };
  const size = state.y === ROWS ? 7 : 4;
  const traces = [
    background(false, "Other points", { size, color: pale }),
    background(true, "Misses a constraint", { size: solid ? 2 : size + 1, color: report.colours.rose, symbol: "x" }),
    // All lines, then all whiskers, then the front on top.
    ...[0, 1, 2].flatMap((layer) => layers.map((each) => each[layer])),
  ];
  const symbols = solid ? SOLID_BASELINE_SYMBOLS : BASELINE_SYMBOLS;
  for (const [place, [id, name]] of report.baselines.entries()) {
    const marker = { size: 13, color: ink, symbol: symbols[place % symbols.length] };
    const showlegend = shownAxes().every((key) => coordinate(id, state[key]) !== null);
    traces.push(marks([id], { name: legendName(name), showlegend, marker }));
  }
  const ring = { size: 19, color: ink, symbol: "circle-open", line: { width: 1.5 } };
  traces.push(marks([state.chosen], { marker: ring, hoverinfo: "skip" }));

  const rows = { ...places(report.series.map((series) => series.label)), range: [rowNames.length - 0.5, -0.7] };
  const axes = {};
  for (const key of shownAxes()) {
    const metric = metrics.get(state[key]);
    const title = solid ? metric?.title : metric?.axis;
    axes[`${key}axis`] = metric ? axis(title, solid ? { gridcolor: pale, showspikes: false } : {}) : axis("", rows);
  }
  // The second metric stands upright in 3-D as it does in 2-D.
  const camera = { up: { x: 0, y: 1, z: 0 }, eye: { x: 1.15, y: 0.55, z: 1.65 }, center: { x: 0, y: -0.12, z: 0 } };
  const scene = { ...axes, aspectmode: "cube", camera, dragmode: "orbit" };
  const layout = solid ? { scene } : { ...axes, ...levels() };
  return plot("front", traces, {
    ...layout,
    margin: { l: 10, r: 10, t: 24, b: 10 },
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", itemsizing: solid ? "constant" : "trace", uirevision: "kept" },
    // Choosing a point keeps the zoom, and changing an axis resets it.
    uirevision: [state.view, state.x, state.y, state.z].join(),
  });
}
