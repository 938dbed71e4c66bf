"""What a point's values mean, in words: whether they held on test, and how user groups fare."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from tuner.report import constraints, labels
from tuner.report.tables import figure
from tuner.report.values import interval, quoted, values
from tuner.results.goal import BEST
from tuner.results.point import Point, Row
from tuner.results.result import Result
from tuner.results.uncertainty import beyond_chance
from tuner_metrics import parse_metric

NO_GAP = "The data shows no gap between user groups."
TOLERANCE = 0.05  # of a validation value: with many users, a trifling change is beyond chance


def refit_note(quoted_part: str) -> str:
    note = "The refit values are on test, after fitting on train and validation together."
    if quoted_part == "refit":
        return f"{note} Quote them, since that is how a point would be served."
    return f"{note} Compare them only with each other."


class Verdicts:
    """For the points of one run. `groups` gives the name of each group's key.

    `masked` says whether the run masks validation at test.
    """

    def __init__(self, result: Result, k: int, groups: Mapping[str, str], masked: bool) -> None:
        self._goal, self._k, self._groups, self._masked = result.goal, k, groups, masked
        self.references = result.references
        self._limits = {
            part: list(constraints.limits(result.goal, self.references, part))
            for part in labels.PARTS
        }

    def held(self, row: Row) -> bool | None:
        """None for a point with no test values."""
        return not any(self._failures(row)) if self._tested(row.point) else None

    def on_test(self, row: Row) -> str:
        if not self._tested(row.point):
            return ""
        where = labels.PARTS[self._test_part(row.point)]
        if failures := list(self._failures(row)):
            return f"It did not hold on {where}: {'; '.join(failures)}."
        met = ", and it meets the constraints" * bool(self._goal.constraints)
        return (
            f"It held on {where}: no objective is worse than on validation by more than "
            f"{TOLERANCE:.0%} or than chance explains{met}."
        )

    def worst_group(self, row: Row, part: str) -> str:
        """Its key among a point's values."""
        own = self._by_group(row, part)
        return min(own, key=own.__getitem__) if len(own) > 1 else ""

    def lowers_groups(self, row: Row, part: str) -> bool:
        """Whether its gap is below the most accurate point's, with no gain for those behind."""
        best = self.references[BEST]
        ours, theirs = self._by_group(row, part), self._by_group(best, part)
        gaps = [values(each, part).get("umad", math.nan) for each in (row, best)]
        if not (ours and ours.keys() == theirs.keys() and gaps[0] < gaps[1]):
            return False
        mean = fmean(theirs.values())
        return all(ours[key] <= value for key, value in theirs.items() if value < mean)

    def on_groups(self, row: Row, part: str) -> list[str]:
        found, own, where = [], self._by_group(row, part), labels.PARTS[part]
        if worst := self.worst_group(row, part):
            found.append(
                f"The group served worst on {where} is “{self._groups[worst]}”, with "
                f"{self._title('ndcg')} "
                f"{figure(min(own.values()))}; the best served has {figure(max(own.values()))}."
            )
        if f"noise_{part}_umad" in row.point.bounds and "umad" in values(row, part):
            found.append(
                "Its gap between groups is larger than chance explains."
                if beyond_chance(row.point, "umad", part)
                else "Its gap between groups cannot be told from chance, which does not prove "
                "that there is none."
            )
        if self._goal.compares_groups and row.trial.number >= 0 and self.lowers_groups(row, part):
            found.append(
                "It narrows the gap only by lowering groups: of those that the most accurate "
                "point serves below average, none gains."
            )
        return found

    def _failures(self, row: Row) -> Iterator[str]:
        point, part = row.point, self._test_part(row.point)
        tested = values(row, part)
        for name in self._tested(point):
            before, after = point.val[name], tested.get(name, math.nan)
            loss = parse_metric(name).sign * (before - after)
            if loss > max(TOLERANCE * abs(before), _chance(point, name)):
                verb = "fell" if after < before else "rose"
                yield f"{self._title(name)} {verb} from {figure(before)} to {figure(after)}"
        # A reference that was not refitted is compared with the point's first fit.
        refitted = {each[:2] for each in self._limits[part]}
        first_fit = [each for each in self._limits["test"] if each[:2] not in refitted]
        for own, limits in (tested, self._limits[part]), (point.test, first_fit):
            for limit in limits:
                if limit.key in own and not limit.allows(own[limit.key]):
                    group = f" for “{name}”" if (name := self._groups.get(limit.key, "")) else ""
                    yield (
                        f"it misses {constraints.spelt(limit.constraint, self._k)}{group}, with "
                        f"{figure(own[limit.key])} against {figure(limit.value)}"
                    )

    def _test_part(self, point: Point) -> str:
        return quoted(list(labels.PARTS), [point], self._masked)

    def _tested(self, point: Point) -> list[str]:
        measured = (name for name in self._goal.objectives if parse_metric(name).task != "fit")
        return [name for name in measured if name in point.test and name in point.val]

    def _by_group(self, row: Row, part: str) -> dict[str, float]:
        own = values(row, part)
        return {key: own[key] for key in self._groups if math.isfinite(own.get(key, math.nan))}

    def _title(self, metric: str) -> str:
        return labels.title(metric, self._k)


def _chance(point: Point, name: str) -> float:
    """The 95% margin of the difference between the parts, whose held-out pairs are independent."""
    ends = filter(None, (interval(point, part, name) for part in ("val", "test")))
    margin = math.hypot(*((high - low) / 2 for low, high in ends))
    return max(margin, point.bounds.get(f"noise_test_{name}", 0.0))
