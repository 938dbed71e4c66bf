"""A report's tables for a paper. They need the packages booktabs and graphicx."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tuner.report import constraints, labels, summary
from tuner.report.selection import ReportData
from tuner_metrics import parse_metric

_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "#$%&_{}"},
        # After the end of a row, [ and * would be read as its options.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        # In the default encoding these have other glyphs, or start ligatures.
        **{mark: f"\\texttt{{\\char{ord(mark)}}}" for mark in '"`'},
        "-": "-{}",
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{"≥": r"$\geq$", "≤": r"$\leq$", "×": r"$\times$", "λ": r"$\lambda$"},
        **dict.fromkeys([*map(chr, range(32)), "\x7f"], " "),
    }
)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def tables(
    report: ReportData,
    data_name: str,
    unmeasured: Sequence[str] = (),
    groups: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """By name, on test where there is one."""
    found, first = any(report.fronts.values()), report.title(report.goal.objectives[0])
    # Only the front is refitted, and a refit has no intervals.
    quoted, tested = report.quoted, report.parts[:2][-1]
    points = "Points of the front" if found else "The points nearest to feasible"
    made = {
        "front": (points, quoted, summary.front_table(report, quoted)),
        "models": (f"Each model at its best {first}", tested, summary.model_table(report, tested)),
    }
    if groups:
        subject = f"{report.title('ndcg')} by user group"
        made["groups"] = subject, quoted, summary.group_table(report, quoted, groups)
    if (differences := summary.difference_table(report, tested)).lines:
        made["baselines"] = "Differences from the baselines, paired by user,", tested, differences
    context = f" on {data_name}"
    if report.goal.constraints and not report.several:
        lead = "subject to" if found else "where no point meets"
        context += f", {lead} {constraints.all_spelt(report.goal, report.k)}"
    written = {}
    for name, (subject, part, table) in made.items():
        caption = f"{subject}{context}. Chosen on validation and measured on {labels.PARTS[part]}."
        if name == "models" and unmeasured:
            caption += f" No trial finished for {', '.join(unmeasured)}."
        written[name] = _table(report, table, escape(caption), name)
    return written


def _table(report: ReportData, table: summary.Table, caption: str, label: str) -> str:
    arrows = {
        report.title(name): r" $\uparrow$" if parse_metric(name).maximise else r" $\downarrow$"
        for name in report.metrics
    }
    rows, first_baseline = [], next(iter(report.baselines), None)
    for line in table.lines:
        rows += [r"\midrule"] * (line.ref == first_baseline)
        rows.append(_row([*map(escape, line.names), *(_number(x.text) for x in line.cells)]))
        if any(cell.interval for cell in line.cells):
            below = (
                f"{{\\scriptsize {_number(x.interval)}}}" * bool(x.interval) for x in line.cells
            )
            rows.append(_row([*[""] * len(line.names), *below]))
    if table.has_intervals:
        caption += r" Below a value is its 95\% bootstrap interval."
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{caption}}}",
        f"\\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{'l' * len(table.names)}{'r' * len(table.titles)}}}",
        r"\toprule",
        _row(escape(title) + arrows.get(title, "") for title in (*table.names, *table.titles)),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _number(text: str) -> str:
    """Escaped, since a re-ranker's label is among the numbers. A leading hyphen is a minus."""
    return re.sub(r"(?<!\S)-\{\}(?=\d)", "$-$", escape(text))


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
