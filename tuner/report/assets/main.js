// Connects the controls, the tables and the plots.
"use strict";

function redraw() {
  document.body.dataset.showing = state.part;
  for (const button of document.querySelectorAll(".switch button")) {
    button.setAttribute("aria-pressed", button.value === state[button.parentElement.id]);
  }
  for (const row of document.querySelectorAll("[data-point]")) {
    row.classList.toggle("chosen", Number(row.dataset.point) === state.chosen);
  }
  byId("z").parentElement.hidden = state.view !== "3";
  byId("chosen").replaceChildren(...describe(state.chosen, true));
  byId("copy").textContent = "Copy the command";
  drawShares();
  return drawFront();
}

function change(changes) {
  Object.assign(state, changes);
  redraw();
}

function setUpControls() {
  const names = [...metrics.keys()];
  const alone = report.objectives.length === 1;
  const [x, y] = alone ? [names[0], ROWS] : [names[1], names[0]];
  Object.assign(state, { view: "2", intervals: true, x, y, z: names.find((name) => name !== x && name !== y) });
  for (const key of ["x", "y", "z"]) {
    const select = byId(key);
    select.append(...report.metrics.map(({ name, title }) => new Option(title, name)));
    if (key === "y") select.append(new Option(report.several ? "run" : "model", ROWS));
    select.value = state[key];
    select.onchange = () => change({ [key]: select.value });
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
      byId("copy").scrollIntoView({ behavior: "smooth", block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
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
  redraw().then(setUpPointer);
}
