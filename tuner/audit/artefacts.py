"""Writes an audit's tables and plots from its run folder alone, so any run can be redrawn."""

from pathlib import Path

from tuner.audit import plots, tables
from tuner.audit.findings import Findings
from tuner.outputs import whole, write_whole
from tuner.results.stored import StoredRun, open_run


def write_artefacts(folder: Path) -> list[Path]:
    return draw_audit(open_run(folder))


def draw_audit(stored: StoredRun) -> list[Path]:
    folder, found = stored.path, Findings.of(stored)
    if found.points.empty:
        return []
    texts = {
        "audit.md": tables.page(found),
        "audit-models.csv": found.best_by_model().to_csv(index=False),
        "audit-taxonomy.csv": found.best_by_taxonomy().to_csv(index=False),
        "audit-correlations.csv": found.correlations()[0].to_csv(index_label="metric"),
    }
    figures = {
        "audit-kiviat.png": plots.kiviat,
        "audit-fronts.png": plots.fronts,
        "audit-correlations.png": plots.correlations,
    }
    for name, text in texts.items():
        write_whole(folder / name, text)
    for name, draw in figures.items():
        with whole(folder / name) as part:
            draw(found).savefig(part)
    return [folder / name for name in (*texts, *figures)]
