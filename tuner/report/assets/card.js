// One point in detail: its card, and what it gains and loses against other points.
"use strict";

// A line breaks between flags, never within one.
function exportCommand(id) {
  const { run, number } = trialOf(id);
  const { place } = report.points[id];
  const out = number < 0 ? "model-baseline" : `model-${number}-${place}`;
  const flags = [`--trial ${number}`, `--point ${place}`, `--out ${out}`];
  const whole = flags.flatMap((flag) => [" ", element("span", "", flag)]);
  return element("code", "", `tuner export ${report.runs[run].folder}`, ...whole);
}

// A value above its interval, whose ends may go on two lines.
function numberCell(value, ends, signDisplay) {
  const [low, high] = (ends ?? []).map((end) => figure(end, signDisplay));
  const interval = ends && element("small", "", element("span", "", `${low} to`), " ", element("span", "", high));
  return element("td", "number", figure(value, signDisplay), interval);
}

// `fully` adds the intervals, and the values' meaning in words.
function describe(id, fully) {
  const point = report.points[id];
  const trial = trialOf(id);
  const parts = Object.keys(report.parts).filter((part) => point[part].some((value) => value !== null));
  const standing =
    trial.number < 0 ? "a baseline"
    : onFront.has(id) ? "on the front"
    : point.misses ? `misses ${point.misses.join(" and ")}`
    : "not on the front";
  const where = [
    report.several && report.runs[trial.run].name,
    trial.number >= 0 && `trial ${trial.number}, point ${point.place}`,
    standing,
  ];
  const cell = (name, part) => numberCell(valueOf(id, name, part), fully && intervalOf(id, name, part) || null);
  const rows = report.metrics.map(({ name, title }) =>
    element("tr", "", element("td", "", title), ...parts.map((part) => cell(name, part))),
  );
  const titles = parts.map((part) => element("th", "number", report.parts[part]));
  // What a fit found, such as the λ it used, replaces what it was given.
  const settings = new Map([...point.used, ...trial.settings, ...(point.facts ?? [])]);
  const spelt = [...settings].map(([key, text]) => element("span", "", `${key} `, element("b", "", text)));
  const onGroups = point.groups?.[state.part].join(" ");
  return [
    element("h3", "", trial.model),
    element("p", "", where.filter(Boolean).join(" · ")),
    fully && point.onTest && element("p", point.held ? "verdict held" : "verdict", point.onTest),
    element("table", "", element("tr", "", element("th", ""), ...titles), ...rows),
    fully && onGroups && element("p", "", onGroups),
    element("p", "settings", ...spelt),
    trial.exportable ? exportCommand(id) : element("p", "", "This baseline cannot be exported."),
  ].filter(Boolean);
}

// Each metric and each group's nDCG, and its difference from each point that the run measures against.
function drawGains() {
  const id = state.chosen;
  const references = report.runs[trialOf(id).run].references.filter(([, other]) => other !== id);
  const titles = ["This point", ...references.map(([name]) => `Against ${name}`)];
  const named = [
    ...report.metrics.map(({ name, title, sign }) => [name, title, sign]),
    ...report.groups.map(([key, name]) => [key, `nDCG of ${name}`, 1]),
  ];
  const rows = named.map(([key, title, sign]) => {
    const ours = valueOf(id, key);
    const changes = references.map(([name, other]) => {
      const theirs = valueOf(other, key);
      const change = ours === null || theirs === null ? null : ours - theirs;
      const ends = trialOf(other).given ? intervalOf(id, `${key}_vs_${name}`) : null;
      const cell = numberCell(change, ends, "exceptZero");
      const withinChance = ends && ends[0] <= 0 && ends[1] >= 0;
      if (change && !withinChance) cell.classList.add(sign * change > 0 ? "gain" : "loss");
      return cell;
    });
    const cells = [numberCell(ours, intervalOf(id, key)), ...changes];
    cells.forEach((cell, place) => (cell.dataset.title = titles[place]));
    return element("tr", "", element("td", "", title), ...cells);
  });
  const head = element("tr", "", element("th", ""), ...titles.map((title) => element("th", "number", title)));
  byId("gains").replaceChildren(element("thead", "", head), element("tbody", "", ...rows));
}
