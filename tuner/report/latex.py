"""A report's tables for a paper. They need the packages booktabs and graphicx."""

from collections.abc import Iterable, Sequence

from tuner.report import labels, summary
from tuner.report.selection import ReportData
from tuner_metrics import parse_metric

_SIGNS = {True: r"$\geq$", False: r"$\leq$"}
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
        **dict.fromkeys([*map(chr, range(32)), "\x7f"], " "),
    }
)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def tables(report: ReportData, data_name: str, unmeasured: Sequence[str] = ()) -> dict[str, str]:
    """By name, on test where there is one."""
    part, first = report.parts[-1], report.title(report.goal.objectives[0])
    found = any(report.fronts.values())
    subjects = {
        "front": "Points of the front" if found else "The points nearest to feasible",
        "models": f"Each model at its best {escape(first)}",
    }
    limits = [
        f"{escape(report.title(each.metric))} {_SIGNS[each.at_least]} {each.bound:.4g}"
        for each in report.goal.constraints
        if not report.several
    ]
    lead = "subject to" if found else "where no point meets"
    context = f" on {escape(data_name)}" + f", {lead} {' and '.join(limits)}" * bool(limits)
    context += f". Chosen on validation and measured on {labels.PARTS[part]}."
    made = {"front": summary.front_table(report, part), "models": summary.model_table(report, part)}
    captions = {name: subject + context for name, subject in subjects.items()}
    if unmeasured:
        captions["models"] += f" No trial finished for {escape(', '.join(unmeasured))}."
    return {name: _table(report, made[name], captions[name], name) for name in made}


def _table(report: ReportData, table: summary.Table, caption: str, label: str) -> str:
    arrows = {
        report.title(name): r" $\uparrow$" if parse_metric(name).maximise else r" $\downarrow$"
        for name in report.metrics
    }
    rows = []
    for line in table.lines:
        cells = map(_number, line.cells, table.margins)
        rows += [r"\midrule"] * (line.ref == report.baseline)
        rows.append(_row([*map(escape, line.names), *cells]))
    if any(table.margins):
        caption += r" $\pm$ is half the width of a 95\% bootstrap interval."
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


def _number(cell: summary.Cell, room: str) -> str:
    margin = f"{{\\scriptsize$\\,\\pm${cell.margin or room}}}" if room else ""
    return cell.text + (margin if cell.margin or not room else f"\\phantom{margin}")


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
