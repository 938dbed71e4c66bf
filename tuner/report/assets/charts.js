// The smaller charts: groups and popularity bands for the chosen point, and the search's progress.
"use strict";

function drawBars(id, columns, yaxis, shapes = []) {
  if (!byId(id)) return;
  const points = [...report.compared];
  if (!points.some(([point]) => point === state.chosen)) {
    points.unshift([state.chosen, "Chosen point", "#d1344b"]);
  }
  const measured = points.filter(([point]) => columns.some(([key]) => valueOf(point, key) !== null));
  const traces = measured.map(([point, name, color]) => ({
    type: "bar",
    name: wrapped(name),
    x: columns.map((_, place) => place),
    y: columns.map(([key]) => valueOf(point, key)),
    marker: { color },
    hoverinfo: "y+name",
  }));
  const xaxis = axis("", { ...places(columns.map(([, name]) => name)), fixedrange: true });
  xaxis.ticktext = xaxis.ticktext.map((text) => text.replace(" (", "<br>("));
  // Room for the legend, with or without the chosen point, so that choosing one moves nothing.
  const lines = 1 + report.compared.flatMap(([, name]) => wrapped(name).split("<br>")).length;
  byId(id).style.height = `${260 + 19 * lines}px`;
  plot(id, traces, { xaxis, yaxis: { ...yaxis, fixedrange: true }, shapes, bargap: 0.3, showlegend: true });
}

// A constraint on every group's nDCG has a limit for each.
function groupLimits() {
  return report.limits[state.part].flatMap(([key, value]) => {
    const place = report.groups.findIndex(([group]) => group === key);
    const ends = { x0: place - 0.45, x1: place + 0.45, y0: value, y1: value };
    return place < 0 || value === null ? [] : { type: "line", ...ends, line: { color: ink, width: 1, dash: "dash" } };
  });
}

function drawShares() {
  const part = report.parts[state.part];
  drawBars("groups", report.groups, axis(`nDCG on ${part}`, { hoverformat: ".4f" }), groupLimits());
  const fifth = across("y", 1 / report.bands.length, "dot");
  const slots = axis(`List slots on ${part}`, { tickformat: ".0%", hoverformat: ".1%" });
  drawBars("bands", report.bands, slots, [fifth]);
}

function drawProgress() {
  if (!byId("progress")) return;
  const runs = report.runs.filter((run) => run.progress.length);
  const longest = Math.max(...runs.map((run) => run.progress.at(-1)[0]));
  const [unit, seconds] = longest < 300 ? ["Seconds", 1] : ["Minutes", 60];
  const traces = runs.map(({ label, colour, progress }) => ({
    name: legendName(label),
    mode: progress.length > 1 ? "lines" : "markers",
    x: progress.map(([spent]) => spent / seconds),
    y: progress.map(([, volume]) => volume),
    text: progress.map(([, volume, trials]) => `${volume.toPrecision(4)} after trial ${trials}`),
    hoverinfo: "text",
    line: { color: colour, shape: "hv", width: 2 },
  }));
  plot("progress", traces, {
    xaxis: axis(`${unit} of search`, { rangemode: "tozero", showgrid: false }),
    yaxis: axis("Hypervolume"),
    showlegend: report.several,
  });
}
