from tuner.cli.output import say, show, show_json
from tuner.report import redraw


def report(settings: redraw.ReportSettings, as_json: bool) -> None:
    """Redraw one run, or compare several: a page to share, and plots and tables for papers."""
    page, *others = redraw.report(settings, say)
    if as_json:
        show_json({"page": page, "files": others})
        return
    show(f"Report: {page}")
    if papers := [path for path in others if path.parent == page.parent / "paper"]:
        names = ", ".join(path.name for path in papers if path.suffix != ".png")
        show(f"For papers, in {papers[0].parent}: {names}, and each plot as PNG")
