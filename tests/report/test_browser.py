"""The page under a real pointer, with no network, in a sandboxed frame such as MLflow's."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.runs import NAMES, ODD, drawn, failed, odd_run, stored
from tuner.report.page import render, report_data

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
PIXEL = """([x, y]) => {
  const plot = document.getElementById("front"), box = plot.getBoundingClientRect();
  const { xaxis, yaxis } = plot._fullLayout;
  return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens runs' page, and fails afterwards if it raised, complained or asked for anything."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 900})
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))

    def show(runs):
        (tmp_path / "report.html").write_text(render(runs, report_data(runs)), "utf-8")
        style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
        frame = f'<iframe sandbox="allow-scripts" src="report.html" style="{style}"></iframe>'
        (tmp_path / "frame.html").write_text(frame)
        tab.goto((tmp_path / "frame.html").as_uri())
        return tab.frames[1]

    yield show
    context.close()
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

    page.click("text=Test")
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
