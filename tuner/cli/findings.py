"""The lines under a printed front that say how far its figures can be trusted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from tuner.report.importance import Importance
from tuner.report.tables import figure
from tuner.search.record import Result


def findings(result: Result, importances: Sequence[Importance]) -> Iterator[str]:
    points = [row.point for row in result.front]
    if not points:
        return
    tested = all(name in points[0].test for name in result.goal.objectives)
    part, widths = "test" if tested else "val", []
    for name in result.goal.named:
        low, high = f"low_{part}_{name}", f"high_{part}_{name}"
        if halves := [(p.bounds[high] - p.bounds[low]) / 2 for p in points if low in p.bounds]:
            widths.append(f"{name} ±{figure(median(halves))}")
    if widths:
        yield f"95% intervals over users, for the median point on {part}: {', '.join(widths)}"
    on_test = f", {result.hypervolume('test'):.4g} on test" if tested else ""
    far = zip(result.goal.objectives, result.reference, strict=True)
    origin = ", ".join(f"{name} {value:.3g}" for name, value in far if value)
    origin = f", measured from {origin}" if origin else ""
    yield f"Hypervolume: {result.hypervolume():.4g} on validation{on_test}{origin}"
    ((model, _),) = Counter(row.trial.model for row in result.front).most_common(1)
    leading: dict[str, str] = {}
    for each in sorted(importances, key=lambda each: -each.share):
        if each.model == model:
            leading.setdefault(each.objective, f"{each.parameter} ({each.share:.0%})")
    if leading:
        named = (
            f"{leading[name]} for {name}" for name in result.goal.objectives if name in leading
        )
        yield f"What mattered most in {model}: {', '.join(named)}"
