// Finds the front's points by thresholds on validation, and lists them for the keyboard.
"use strict";

const wholeFront = report.runs.flatMap((run) => run.front);
const merit = (id, name) => metrics.get(name).sign * (valueOf(id, name, "val") ?? NaN);

function matching() {
  const floors = Object.entries(state.limits).map(([name, limit]) => [name, metrics.get(name).sign * limit]);
  if (state.within !== null) {
    const candidates = report.runs.flatMap((run) => run.references.slice(0, 1).map(([, id]) => id));
    const best = Math.max(...candidates.map((id) => merit(id, report.accuracy)).filter(Number.isFinite));
    floors.push([report.accuracy, best - (Math.abs(best) * state.within) / 100]);
  }
  return wholeFront.filter((id) => floors.every(([name, floor]) => merit(id, name) >= floor));
}

// A threshold says how much of an objective is enough, so the first objective without one decides.
function bestOf(ids) {
  const bounded = (name) => name in state.limits || (name === report.accuracy && state.within !== null);
  const name = report.objectives.find((each) => !bounded(each)) ?? report.objectives[0];
  return ids.reduce((best, id) => (merit(id, name) > merit(best, name) ? id : best));
}

function listMatches() {
  const found = matching();
  const option = (id) => {
    const { run, number, model } = trialOf(id);
    const values = report.objectives.map((name) => figure(valueOf(id, name, "val"))).join(" · ");
    const where = report.several ? `${report.runs[run].label}, ` : "";
    return new Option(`${values} (${where}${model} ${number}/${report.points[id].place})`, id);
  };
  byId("pick").replaceChildren(...found.map(option));
  byId("pick").disabled = !found.length;
  const all = `the front's ${wholeFront.length.toLocaleString("en")}`;
  byId("matches").textContent =
    !found.length ? "No point of the front meets these thresholds."
    : found.length < wholeFront.length ? `${found.length.toLocaleString("en")} of ${all} points meet these thresholds.`
    : "";
  return found;
}

function setUpFinder() {
  if (!byId("pick")) return;
  const field = (before, after, name, value, set) => {
    const input = Object.assign(element("input", ""), { type: "number", step: "any", name, value: value ?? "" });
    input.oninput = () => {
      set(Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null);
      const found = listMatches();
      change(found.length ? { chosen: bestOf(found) } : {});
    };
    return element("label", "", before, input, after);
  };
  const limit = ({ name, title, sign }) =>
    field(`${title} ${sign > 0 ? "≥" : "≤"} `, "", name, state.limits[name], (value) => {
      if (value === null) delete state.limits[name];
      else state.limits[name] = value;
    });
  const best = ` % of the best ${metrics.get(report.accuracy).title}`;
  const within = field("Within ", best, "within", state.within, (value) => (state.within = value));
  byId("thresholds").append(within, ...report.metrics.map(limit));
  byId("pick").onchange = () => change({ chosen: Number(byId("pick").value) });
  listMatches();
}
