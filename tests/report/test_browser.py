"""The page under a real pointer, with no network, in a sandboxed frame such as MLflow's."""

import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.export.runs import finished_run
from tests.report.runs import NAMES, ODD, drawn, failed, fair_run, odd_run, stored, with_today
from tests.search.driving import invoke, plan_for, toys
from tuner.report.page import render, report_data
from tuner.results.stored import open_run
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
PIXEL = """([x, y]) => {
  const plot = document.getElementById("front"), box = plot.getBoundingClientRect();
  const { xaxis, yaxis } = plot._fullLayout;
  return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
}"""

# Text that leaves the window, or the plot that it belongs to, or that needs scrolling sideways.
CUT_OFF = """() => [...document.querySelectorAll("nav *, main *")].filter((node) => {
  const plot = node.closest(".js-plotly-plot"), box = node.getBoundingClientRect();
  if (!box.width || (plot && node.tagName !== "text")) return false;
  const room = plot?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
  return box.left < room.left - 1 || box.right > room.right + 1 || box.top < room.top - 1
    || box.bottom > room.bottom + 1
    || (node.matches("td, th, .scroll") && node.scrollWidth > node.clientWidth + 1);
}).map((node) => node.textContent.slice(0, 60))"""
TRACES = "document.getElementById('front').data"


@pytest.fixture(scope="module")
def tab():
    """One for all tests, since a new one takes seconds to compile plotly."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens runs' page, and fails afterwards if it raised, complained or asked for anything."""
    tab.set_viewport_size({"width": 1200, "height": 900})
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: request.url.startswith("file:") or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(runs, framed=True):
        (tmp_path / "report.html").write_text(render(runs, report_data(runs)), "utf-8")
        if not framed:
            tab.goto((tmp_path / "report.html").as_uri())
            return tab
        style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
        frame = f'<iframe sandbox="allow-scripts" src="report.html" style="{style}"></iframe>'
        (tmp_path / "frame.html").write_text(frame)
        tab.goto((tmp_path / "frame.html").as_uri())
        return tab.frames[1]

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def test_hovering_shows_a_points_command_and_clicking_keeps_it(show, tmp_path):
    run = odd_run(tmp_path / "my run's")
    page = show({"run": run})
    trial, point = next(row for row in run.result.front[1:] if row.trial.model == ODD)
    place = trial.points.index(point)
    command = [
        "tuner",
        "export",
        str(run.path),
        "--trial",
        str(trial.number),
        "--point",
        str(place),
    ]

    page.page.mouse.move(*page.evaluate(PIXEL, [point.val["aplt"], point.val["ndcg"]]), steps=2)
    expect(page.locator("#tip")).to_contain_text(f"{point.val['ndcg']:.4f}")
    assert shlex.split(page.inner_text("#tip code"))[:-2] == command
    page.page.mouse.down()
    page.page.mouse.up()
    expect(page.locator("#chosen code")).to_have_text(page.inner_text("#tip code"))
    page.click("#copy")
    assert shlex.split(page.evaluate("String(getSelection())"))[:-2] == command

    assert page.text_content("h1") == page.text_content("#chosen h3") == ODD
    legend = page.locator("#front .legendtext").all_text_contents()
    assert any(text.startswith("</script><b>x</b>&a") for text in legend)
    assert page.locator("#groups .xtick").all_text_contents() == ["<i>a</i>&lt;", "10"]

    whiskers = page.evaluate("document.getElementById('front').data.flatMap((trace) => trace.y)")
    assert pytest.approx(point.bounds["high_val_ndcg"], rel=1e-5) in whiskers

    page.click("#part [value=test]")
    expect(page.locator("tr.chosen:visible").first).to_contain_text(f"{point.test['ndcg']:.4f}")
    drawn_at = page.evaluate("document.getElementById('front').data.at(-1).y")
    assert drawn_at == pytest.approx([point.test["ndcg"]], rel=1e-5)
    page.click("text=3-D")
    expect(page.locator("#front canvas").first).to_be_attached()
    depth = page.evaluate("document.getElementById('front').data.at(-1).z")
    assert depth == pytest.approx([point.test["umad"]], rel=1e-5)


def test_a_comparison_on_one_objective_has_a_row_for_each_run(show, tmp_path):
    trials = {
        "old": drawn(detailed=False),
        "broken": [failed(0, "gat", "no")],
        "new": drawn(seed=1),
    }
    page = show({name: stored(tmp_path, each, NAMES[:1]) for name, each in trials.items()})
    expect(page.locator("#front .ytick")).to_have_count(3)
    assert set(page.locator("#front .ytick").all_text_contents()) == trials.keys()
    assert page.locator("#progress .legendtext").all_text_contents() == ["old", "new"]
    assert page.locator("#groups .legendtext").count() == 2  # the old run has no groups


def test_every_point_of_the_front_is_chosen_by_keyboard(show, tmp_path):
    run = stored(tmp_path, drawn(6, 5), NAMES)
    tab, front = show({"run": run}, framed=False), run.result.front
    assert len(front) > 12  # the rows of the table

    def tab_to(selector):
        for _ in range(40):
            tab.keyboard.press("Tab")
            if tab.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"the Tab key never reaches {selector}")

    tab_to("#pick")
    for row in front:
        assert f"--trial {row.trial.number} --point {row.place} " in tab.text_content(
            "#chosen code"
        )
        tab.keyboard.press("ArrowDown")
    tab_to("tr:nth-child(3)")
    tab.keyboard.press("Enter")
    assert tab.evaluate("document.activeElement.matches('.chosen')")
    expect(tab.locator("#chosen h3")).to_be_in_viewport()
    tab_to("summary")  # past every table


def test_thresholds_find_a_point_and_a_reload_keeps_it(show, tmp_path):
    tab = show({"run": fair_run(tmp_path)}, framed=False)
    card = tab.locator("#chosen")
    expect(card).to_contain_text("It held on test")
    tab.fill("[name=within]", "25")
    expect(card).to_contain_text("It did not hold on test: nDCG@20 fell from 0.4800 to 0.3000")
    tab.fill("[name=umad]", "0.1")
    tab.click("#part [value=test]")
    tab.select_option("#x", "umad")
    tab.reload()
    expect(tab.locator("#matches")).to_contain_text("1 of the front's 3 points")
    for text in "--point 1", "served worst on test is “new”", "only by lowering groups":
        expect(card).to_contain_text(text)
    assert [tab.input_value(f"#{axis}") for axis in "xyz"] == ["umad", "ndcg", "aplt"]
    gains = [" ".join(row.split()) for row in tab.locator("#gains tbody tr").all_inner_texts()]
    assert gains[0].endswith("-0.1000 +0.4640 +0.0500 +0.0400 to +0.0700")
    assert gains[-1] == "nDCG of new 0.4900 -0.0100 +0.0400 +0.0400"
    tab.fill("[name=ndcg]", "0.7")
    expect(tab.locator("#matches")).to_contain_text("No point of the front")


def test_a_constrained_run_has_its_limit_its_baselines_and_its_infeasible_points(show, tmp_path):
    run = with_today(stored(tmp_path, drawn(), require=["ndcg>=0.9*today"]))
    page = show({"run": run})
    missing = page.evaluate(f"{TRACES}.find((trace) => trace.name == 'Misses a constraint').y")
    assert len(missing) == sum(row.point.val["ndcg"] < 0.45 for row in run.result.rows())
    expect(page.locator("#front .annotation-text")).to_have_text("nDCG@20 ≥ 0.9 × today")
    page.click("#part [value=test]")
    assert page.evaluate("document.getElementById('front').layout.shapes[0].y0") == 0.405
    assert page.evaluate(f"{TRACES}.find((trace) => trace.name == 'Baseline (today)').y") == [0.45]
    page.locator("tr:visible", has_text="Baseline (today)").first.click()
    expect(page.locator("#chosen")).to_contain_text("cannot be exported")
    expect(page.locator("#copy")).to_be_hidden()


def resumed(folder):
    invoke(plan_for(models=toys("Bowl"), trials=4, out=folder), finish=2)
    invoke(prepare_resume(ResumeSettings(run=folder, trials=6))).close()
    return {"run": open_run(folder)}


def constrained(folder):
    groups = ("customers who joined before the relaunch", "customers who joined since")
    return {"run": fair_run(folder, ["group_ndcg>=0.5*today", "ndcg>=0.7*best"], groups=groups)}


def compared(folder):
    names = (f"20270105-21{n}000-amazon-boys-and-girls-with-a-long-name" for n in range(4))
    return {name: stored(folder, drawn(seed=n), NAMES) for n, name in enumerate(names)}


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (constrained, "each group's nDCG@20 ≥ 0.5 × today"),
        (resumed, "6 complete"),
        (compared, "The searches"),
        (lambda folder: {"run": stored(folder, drawn(), require=["ndcg>=2"])}, "front is empty"),
        (lambda folder: {"run": stored(folder, [])}, "No trial has finished"),
    ],
    ids=["constrained", "resumed", "compared", "infeasible", "empty"],
)
def test_nothing_is_cut_off_on_a_phone(show, tab, tmp_path, runs, text):
    tab.set_viewport_size({"width": 390, "height": 800})
    show(runs(tmp_path / "run"), framed=False)
    expect(tab.locator("main")).to_contain_text(text)
    assert tab.evaluate(CUT_OFF) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    if tab.locator("#front").count():
        tab.locator(".points tbody tr:visible").last.click()
        expect(tab.locator("#chosen h3")).to_be_in_viewport()


def test_a_finger_on_the_plot_scrolls_the_page(show, tab, tmp_path):
    tab.set_viewport_size({"width": 390, "height": 800})
    browser = tab.context.new_cdp_session(tab)
    browser.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    show({"run": stored(tmp_path, drawn(2))}, framed=False)
    tab.evaluate("document.getElementById('front').scrollIntoView()")
    before = tab.evaluate("scrollY")
    for kind, y in ("Start", 300), ("Move", 250), ("Move", 200), ("Move", 150):
        touch = {"type": f"touch{kind}", "touchPoints": [{"x": 200, "y": y}]}
        browser.send("Input.dispatchTouchEvent", touch)
    tab.wait_for_function("(before) => scrollY > before + 50", arg=before, timeout=10_000)
    browser.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    browser.send("Emulation.setTouchEmulationEnabled", {"enabled": False})


def test_lorenz_curves_and_item_groups_agree_with_gini(show, tmp_path):
    brands = tmp_path / "brands.csv"
    brands.write_text("item,brand\n" + "".join(f"i{n:03},<b>{n % 5}\n" for n in range(200)))
    flags = {"objectives": "ndcg,gini", "item_groups": brands, "models": "ease", "trials": 1}
    run = open_run(finished_run(tmp_path / "run", **flags))
    page = show({"run": run})
    best, *_, baseline = page.evaluate("document.getElementById('lorenz').data")
    for curve, row in (best, run.result.front[0]), (baseline, run.result.baseline):
        assert 2 * np.trapezoid(curve["y"], curve["x"]) == pytest.approx(
            row.point.test["gini"], abs=0.02
        )
    bars = page.evaluate("document.getElementById('item-groups').data")
    assert np.mean(bars[0]["y"]) == pytest.approx(1, abs=0.03) and len(bars[0]["y"]) == 5
    assert page.evaluate("document.getElementById('lorenz-groups').data")
