// The smaller charts: groups and popularity bands for the chosen point, and the search's progress.
"use strict";

// The chosen point, the front's ends and the baselines, each with its name and colour.
function comparedPoints() {
  const among = report.compared.some(([point]) => point === state.chosen);
  return [...(among ? [] : [[state.chosen, "Chosen point", "#d1344b"]]), ...report.compared];
}

function drawBars(id, columns, yaxis, shapes = [], value = valueOf) {
  if (!byId(id)) return;
  const measured = comparedPoints().filter(([point]) => columns.some(([key]) => value(point, key) !== null));
  const traces = measured.map(([point, name, color]) => ({
    type: "bar",
    name: wrapped(name),
    x: columns.map((_, place) => place),
    y: columns.map(([key]) => value(point, key)),
    marker: { color },
    hoverinfo: "y+name",
  }));
  const xaxis = axis("", { ...places(columns.map(([, name]) => name)), fixedrange: true });
  xaxis.ticktext = xaxis.ticktext.map((text) => text.replace(" (", "<br>("));
  makeRoom(id);
  plot(id, traces, { xaxis, yaxis: { ...yaxis, fixedrange: true }, shapes, bargap: 0.3, showlegend: true });
}

// For the legend, with or without the chosen point, so that choosing one moves nothing.
function makeRoom(id) {
  const lines = 1 + report.compared.flatMap(([, name]) => wrapped(name).split("<br>")).length;
  byId(id).style.height = `${260 + 19 * lines}px`;
}

function drawLorenz(id, key, noun) {
  if (!byId(id)) return;
  const traces = comparedPoints().flatMap(([point, name, color]) => {
    const y = report.points[point].exposure?.[key];
    const x = y?.map((_, step) => step / (y.length - 1));
    return y ? { mode: "lines", name: wrapped(name), x, y, line: { color, width: 2 }, hoverinfo: "x+y+name" } : [];
  });
  const share = { tickformat: ".0%", hoverformat: ".1%", range: [0, 1.01], fixedrange: true };
  const even = { type: "line", x0: 0, y0: 0, x1: 1, y1: 1, line: { color: grey, width: 1, dash: "dot" } };
  makeRoom(id);
  plot(id, traces, {
    xaxis: axis(`Least exposed ${noun}`, share),
    yaxis: axis("Their exposure on test", share),
    shapes: [even],
    showlegend: true,
  });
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
  drawLorenz("lorenz", "items", "items");
  drawLorenz("lorenz-groups", "item_groups", "item groups");
  const relative = (point, place) => {
    const share = report.points[point].exposure?.shares?.[place];
    return share === undefined ? null : share / report.itemGroups[place][1];
  };
  const largest = report.itemGroups.map(([name], place) => [place, name]);
  const perItem = axis("Slots per item on test", { hoverformat: ".2f" });
  drawBars("item-groups", largest, perItem, [across("y", 1, "dot")], relative);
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
