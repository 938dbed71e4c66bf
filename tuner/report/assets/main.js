// Connects the controls, the tables and the plots.
"use strict";

const AXES = ["x", "y", "z"];

function redraw() {
  document.body.dataset.showing = state.part;
  for (const button of document.querySelectorAll(".switch button")) {
    button.setAttribute("aria-pressed", button.value === state[button.parentElement.id]);
  }
  for (const row of document.querySelectorAll("[data-point]")) {
    row.classList.toggle("chosen", Number(row.dataset.point) === state.chosen);
  }
  for (const key of AXES) byId(key).value = state[key];
  if (byId("pick")) byId("pick").value = state.chosen;
  byId("z").parentElement.hidden = state.view !== "3";
  byId("chosen").replaceChildren(...describe(state.chosen, true));
  byId("copy").textContent = "Copy the command";
  byId("copy").hidden = !trialOf(state.chosen).exportable;
  drawGains();
  drawShares();
  return drawFront();
}

function change(changes) {
  Object.assign(state, changes);
  remember();
  redraw();
}

// Unlike its place in `report.points`, this still names the point when the run has been resumed.
const nameOf = (id) => [trialOf(id).run, trialOf(id).number, report.points[id].place].join();

// The address keeps the choice, so that a reload or a shared link shows it again.
function remember() {
  const limits = Object.entries(state.limits).map(([name, value]) => [`limit.${name}`, value]);
  const kept = ["part", "view", ...AXES, "within"].map((key) => [key, state[key]]).filter(([, value]) => value != null);
  try {
    history.replaceState(null, "", `#${new URLSearchParams([["point", nameOf(state.chosen)], ...kept, ...limits])}`);
  } catch {
    // A sandboxed frame may not change its address.
  }
}

function recall() {
  const kept = new URLSearchParams(location.hash.slice(1));
  const number = (key) => (Number.isFinite(parseFloat(kept.get(key))) ? parseFloat(kept.get(key)) : null);
  const chosen = report.points.findIndex((_, id) => nameOf(id) === kept.get("point"));
  if (chosen >= 0) state.chosen = chosen;
  if (Object.hasOwn(report.parts, kept.get("part"))) state.part = kept.get("part");
  if (kept.get("view") === "3" && metrics.size > 2) state.view = "3";
  for (const key of AXES) {
    if (metrics.has(kept.get(key))) Object.assign(state, withAxis(key, kept.get(key)));
  }
  state.within = number("within");
  for (const name of metrics.keys()) {
    if (number(`limit.${name}`) !== null) state.limits[name] = number(`limit.${name}`);
  }
}

// An axis that showed this metric takes another, so that none is shown twice.
function withAxis(key, name) {
  const axes = { x: state.x, y: state.y, z: state.z, [key]: name };
  const twin = AXES.find((other) => other !== key && state[other] === name);
  const free = [state[key], ...metrics.keys()].find((each) => metrics.has(each) && !Object.values(axes).includes(each));
  if (twin && (free || twin === "z")) axes[twin] = free;
  return axes;
}

function setUpControls() {
  const names = [...metrics.keys()];
  const alone = report.objectives.length === 1;
  const [x, y] = alone ? [names[0], ROWS] : [names[1], names[0]];
  Object.assign(state, { view: "2", intervals: true, x, y, z: names.find((name) => name !== x && name !== y) });
  recall();
  for (const key of AXES) {
    const select = byId(key);
    select.append(...report.metrics.map(({ name, title }) => new Option(title, name)));
    if (key === "y") select.append(new Option(report.several ? "run" : "model", ROWS));
    select.onchange = () => change(withAxis(key, select.value));
  }
  byId("view").hidden = names.length < 3;
  for (const button of document.querySelectorAll(".switch button")) {
    button.onclick = () => change({ [button.parentElement.id]: button.value });
  }
  const intervals = byId("intervals");
  intervals.parentElement.hidden = !report.points.some((point) => point.bounds);
  intervals.onchange = () => change({ intervals: intervals.checked });
  for (const row of document.querySelectorAll("[data-point]")) {
    row.onclick = () => {
      change({ chosen: Number(row.dataset.point) });
      // Beside the tables the card stays in view by itself. Above them it must be brought back.
      const card = byId("chosen").parentElement;
      if (getComputedStyle(card).position !== "sticky") card.scrollIntoView({ block: "start" });
    };
    row.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      row.click();
    });
  }
  // MLflow's sandboxed frame has no clipboard API, and this works there too.
  byId("copy").onclick = () => {
    getSelection().selectAllChildren(byId("chosen").querySelector("code"));
    byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Selected: now copy it";
  };
}

// The tooltip is the page's own, since plotly's cannot wrap and reads names as markup.
function setUpPointer() {
  const [front, tip] = [byId("front"), byId("tip")];
  let [hovered, pointer, pressed] = [null, { clientX: 0, clientY: 0 }, null];
  const place = () => {
    const { clientX: x, clientY: y } = pointer;
    const fits = x + 18 + tip.offsetWidth < innerWidth;
    tip.style.left = `${Math.max(4, fits ? x + 18 : x - 18 - tip.offsetWidth)}px`;
    tip.style.top = `${Math.max(4, Math.min(y + 14, innerHeight - tip.offsetHeight - 4))}px`;
  };
  const hover = (id) => {
    if (id !== null && id !== hovered) tip.replaceChildren(...describe(id, false));
    [hovered, tip.hidden] = [id, id === null];
    place();
  };
  front.on("plotly_hover", ({ points }) => hover(points[0].customdata ?? null));
  front.on("plotly_unhover", () => hover(null));
  front.onpointerleave = () => pressed || hover(null);
  addEventListener("scroll", () => hover(null));
  addEventListener("pointermove", (event) => ((pointer = event), place()), true);
  // In 3-D plotly reports a click on every frame while the button is down, even during a turn.
  front.on("plotly_click", ({ points }) => state.view === "2" && change({ chosen: points[0].customdata }));
  front.addEventListener("pointerdown", (event) => (pressed = event), true);
  addEventListener("pointerup", ({ clientX, clientY }) => {
    const still = pressed && Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) < 4;
    if (still && state.view === "3" && hovered !== null) change({ chosen: hovered });
    pressed = null;
  });
}

drawProgress();
if (byId("front")) {
  setUpControls();
  setUpFinder();
  narrow.onchange = redraw;
  redraw().then(setUpPointer);
}
