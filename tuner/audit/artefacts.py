"""Writes an audit's tables and plots from its run folder alone, so any run can be redrawn."""

from pathlib import Path

from tuner.audit import plots, tables
from tuner.audit.findings import Findings


def write_artefacts(folder: Path) -> list[Path]:
    found = Findings.read(folder)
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
        (folder / name).write_text(text, encoding="utf-8")
    for name, draw in figures.items():
        draw(found).savefig(folder / name)
    return [folder / name for name in (*texts, *figures)]
