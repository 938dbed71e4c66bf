"""Which points a report draws, and as what. Every choice here is made on validation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, cycle
from typing import NamedTuple

import numpy as np

from tuner.report import constraints, labels, values
from tuner.report.tables import SHOWN, listed
from tuner.results.front import matrix
from tuner.results.goal import Constraint
from tuner.results.point import Point, Row, Trial
from tuner.results.result import Result
from tuner_metrics import pareto, parse_metric
from tuner_models import MODELS

MOST_OTHERS = 1200  # dominated points in the background
MOST_ON_A_LINE = 60
PROMINENT = 6  # series that are never minor


class PointRef(NamedTuple):
    """A point, by what `tuner export` needs to find it."""

    run: str
    trial: Trial
    place: int

    @classmethod
    def of(cls, run: str, row: Row) -> PointRef:
        assert row.place is not None
        return cls(run, row.trial, row.place)

    @property
    def point(self) -> Point:
        return self.trial.points[self.place]

    @property
    def row(self) -> Row:
        return Row(self.trial, self.point)

    def values(self, part: str) -> dict[str, float]:
        return values.values(self.row, part)

    def interval(self, part: str, key: str) -> tuple[float, float] | None:
        return values.interval(self.point, part, key)


@dataclass(frozen=True)
class Series:
    """One model of a run, or one run of a comparison."""

    name: str
    colour: str
    front: list[PointRef]  # its share of a run's front
    # Its own front in each pair of objectives, or its best point where there is one objective.
    lines: dict[tuple[str, ...], list[PointRef]]
    minor: bool  # one of many built-in models off the front, which would crowd the plot


class ReportData:
    """One run, or several by name. The first run's objectives are the axes.

    `masked` says whether they mask validation at test.
    """

    def __init__(self, results: Mapping[str, Result], k: int, masked: bool = False) -> None:
        if masked:
            results = {run: values.with_systems_as_refits(r) for run, r in results.items()}
        self.masked = masked
        self.results, self.k, self.several = results, k, len(results) > 1
        self.goal = next(iter(results.values())).goal
        self.fronts = {
            run: [PointRef.of(run, row) for row in r.front] for run, r in results.items()
        }
        self._refs = refs = [
            PointRef(run, trial, place)
            for run, result in results.items()
            for trial in sorted((*result.trials, *result.running), key=lambda trial: trial.number)
            for place in range(len(trial.points))
        ]
        self._merit = self.merit(refs)
        # Where nothing meets a run's constraints, its models are still worth comparing.
        goals = {run: result.goal for run, result in results.items() if result.front}
        self._eligible = np.array(
            [not (run in goals and goals[run].violation(t.points[at])) for run, t, at in refs],
            dtype=bool,
        )

    @property
    def size(self) -> int:
        return len(self._refs)

    def merit(self, refs: Sequence[PointRef]) -> np.ndarray:
        """[refs, objectives] on validation, signed so that more is better."""
        return matrix(self.goal, (ref.point for ref in refs)) * self.goal.signs

    def title(self, metric: str) -> str:
        return labels.title(metric, self.k)

    @cached_property
    def parts(self) -> list[str]:
        return max(map(values.parts, self.results.values()), key=len)

    @property
    def quoted(self) -> str:
        return values.quoted(self.parts, (ref.point for ref in self.listed), self.masked)

    @cached_property
    def baselines(self) -> dict[PointRef, str]:
        """By name, each once. Two runs may give one name to different lists."""
        found: dict[tuple[str, float | None], PointRef] = {}
        for run, result in self.results.items():
            for row in result.baselines:
                given = values.is_given(row.trial)
                key, ref = (
                    (row.trial.model, given and row.point.val.get("ndcg")),
                    PointRef.of(run, row),
                )
                found[key] = max(found.get(key, ref), ref, key=_detail)
        uses = Counter(name for name, _ in found)
        return {
            ref: f"Baseline ({name}{f', {labels.short(ref.run)}' * (uses[name] > 1)})"
            for (name, _), ref in found.items()
        }

    def limits(self, part: str) -> list[constraints.Limit]:
        """Those of the first run's constraints."""
        first = next(iter(self.results.values()))
        return list(constraints.limits(self.goal, first.references, part))

    def missed(self, ref: PointRef) -> list[Constraint]:
        """On validation. A baseline may lack a constrained metric, such as sparsity."""
        missed = self.results[ref.run].goal.missed(ref.point)
        return [each for each in missed if each.measured in ref.point.val]

    @cached_property
    def infeasible(self) -> set[PointRef]:
        """Among the `others`."""
        return set(filter(self.missed, self.others))

    def best(self, run: str, metric: str) -> PointRef:
        """The point of a run's front that is best in one metric."""
        sign = parse_metric(metric).sign
        return max(self.fronts[run], key=lambda ref: sign * ref.point.val[metric])

    @cached_property
    def metrics(self) -> list[str]:
        """Those of any run's goal, the objectives first."""
        return list(dict.fromkeys(n for r in self.results.values() for n in r.goal.metrics))

    @cached_property
    def measured(self) -> set[str]:
        """All that any of the runs records of a point."""
        return {key for ref in self.listed for key in ref.point.val}

    @cached_property
    def by_model(self) -> dict[tuple[str, str], list[PointRef]]:
        """Each run's and model's own front, best first. The models are in that order too."""
        members = defaultdict(list)
        for at in self._ranked:
            members[self._refs[at].run, self._refs[at].trial.model].append(at)
        columns = list(range(len(self.goal.objectives)))
        return {key: self._front(among, columns) for key, among in members.items()}

    @cached_property
    def series(self) -> list[Series]:
        members: dict[str, list[int]] = {run: [] for run in self.results if self.several}
        for at in self._ranked:
            members.setdefault(self.name_of(self._refs[at]), []).append(at)
        shares = defaultdict(list)
        for front in self.fronts.values():
            for ref in front:
                shares[self.name_of(ref)].append(ref)
        # Those on the front come first, and so get the colours that are easiest to tell apart.
        names = sorted(members, key=lambda name: not (self.several or shares[name]))
        minor = {n for n in names[PROMINENT:] if n in MODELS and not (self.several or shares[n])}
        return [
            Series(name, colour, shares[name], self._lines(members[name]), name in minor)
            for name, colour in zip(names, cycle(labels.COLOURS))
        ]

    def name_of(self, ref: PointRef) -> str:
        return ref.run if self.several else ref.trial.model

    @cached_property
    def listed(self) -> list[PointRef]:
        most = max(4, SHOWN // len(self.results))
        return [
            PointRef.of(run, row)
            for run, result in self.results.items()
            for row in listed(result, most)
        ]

    @cached_property
    def others(self) -> list[PointRef]:
        """The background: all remaining points, or one from each cell of a grid over them."""
        among = np.arange(self.size)
        if len(self.goal.objectives) == 1:  # with nothing to trade, a trial is its best point
            order = np.lexsort((self._merit[:, 0], self._eligible))
            among = np.sort(list({self._refs[at].trial: at for at in order}.values()))
        drawn = {ref for each in self.series for line in each.lines.values() for ref in line}
        drawn.update(*self.fronts.values())
        rest = [at for at in among if self._refs[at] not in drawn]
        if len(rest) > MOST_OTHERS:
            rest = [rest[at] for at in _one_to_a_cell(self._merit[rest], MOST_OTHERS)]
        return [self._refs[at] for at in rest]

    @cached_property
    def landmarks(self) -> dict[PointRef, str]:
        """Points to measure others against, by name: a front's ends, or each run's best."""
        found: dict[PointRef, str] = {}
        for run, front in self.fronts.items():
            for name in self.goal.objectives if front else ():
                label = f"{labels.short(run)}: best" if self.several else "Best"
                found.setdefault(self.best(run, name), f"{label} {self.title(name)}")
                if self.several:
                    break
        return found

    @cached_property
    def compared(self) -> list[tuple[PointRef, str, str]]:
        """The landmarks and the baselines, each with its name and its colour in a bar chart."""
        colours = {each.name: each.colour for each in self.series}
        bars = [
            (ref, name, colours[ref.run] if self.several else shade)
            for (ref, name), shade in zip(self.landmarks.items(), cycle(labels.SHADES))
        ]
        named = zip(self.baselines.items(), cycle(labels.BASELINE_SHADES))
        return [*bars, *((ref, name, shade) for (ref, name), shade in named)]

    @cached_property
    def reference(self) -> tuple[float, ...]:
        """For hypervolume. Runs compare only if they are measured from one point."""
        first, *others = self.results.values()
        if not others:
            return first.reference
        points = (ref.point for front in self.fronts.values() for ref in front)
        return tuple(self.goal.reference(matrix(self.goal, points)).tolist())

    @cached_property
    def progress(self) -> dict[str, list[tuple[float, float, int]]]:
        """Seconds, hypervolume and trials at each gain, for runs with the same objectives."""
        curves = {}
        for run, result in self.results.items():
            if result.front and set(result.goal.objectives) == set(self.goal.objectives):
                far = dict(zip(self.goal.objectives, self.reference, strict=True))
                snapshots = result.history_from([far[name] for name in result.goal.objectives])
                curves[run] = [
                    (snapshot.spent, snapshot.hypervolume, done)
                    for done, snapshot in enumerate(snapshots, 1)
                    if done in (1, len(snapshots))
                    or snapshot.hypervolume != snapshots[done - 2].hypervolume
                ]
        return {run: curve for run, curve in curves.items() if curve}

    def colour_of_run(self, run: str) -> str:
        return labels.COLOURS[list(self.results).index(run) % len(labels.COLOURS)]

    @cached_property
    def _ranked(self) -> list[int]:
        """The eligible points, best first by each objective in turn."""
        order = np.lexsort(-self._merit.T[::-1])
        return order[self._eligible[order]].tolist()

    def _front(self, among: list[int], columns: list[int]) -> list[PointRef]:
        kept = pareto.front(self._merit[among][:, columns], [True] * len(columns))
        return [self._refs[among[at]] for at in np.flatnonzero(kept)]

    def _lines(self, among: list[int]) -> dict[tuple[str, ...], list[PointRef]]:
        names, lines = self.goal.objectives, {}
        for columns in combinations(range(len(names)), min(2, len(names))):
            line = self._front(among, list(columns)) if among else []
            along = self.merit(line)[:, columns[0]].argsort()
            kept = np.linspace(0, len(line) - 1, min(len(line), MOST_ON_A_LINE)).round()
            lines[tuple(names[at] for at in columns)] = [line[at] for at in along[kept.astype(int)]]
        return lines


def _detail(ref: PointRef) -> int:
    return len(ref.point.val) + len(ref.point.refit)


def _one_to_a_cell(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, on the finest grid that allows it. Lone outliers stay."""
    scaled = (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), 1e-300)
    side = 1024
    while True:
        cells = (scaled * side).astype(np.int64) @ (side + 1) ** np.arange(values.shape[1])
        firsts = np.unique(cells, return_index=True)[1]
        if len(firsts) <= most:
            return np.sort(firsts)
        side = side * 3 // 4
