"""The front in the terminal: its tables, and the sentences between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from textwrap import fill
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from tuner.report import constraints, labels
from tuner.report.tables import SHOWN, figure, listed, reranking_label, span, useful
from tuner.report.text import printable
from tuner.report.values import (
    difference,
    given_systems,
    parts,
    quoted,
    values,
    with_systems_as_refits,
)
from tuner.report.verdict import NO_GAP, Verdicts, refit_note
from tuner.results.budget import count
from tuner.results.goal import BEST
from tuner.results.point import BASELINE, Row
from tuner.results.result import Result
from tuner_metrics import parse_metric

GROUPS_SHOWN = 8


class Column(NamedTuple):
    title: str
    cells: list[str]
    left: bool = False

    @property
    def width(self) -> int:
        return 2 + max(map(cell_len, [*self.title.split("\n"), *self.cells]))


class TerminalReport:
    """Of a run that has a point. Tables are split to fit `width`, and lose no column."""

    def __init__(
        self, result: Result, k: int, groups: Sequence[str], masked: bool, width: int
    ) -> None:
        result = with_systems_as_refits(result) if masked else result
        self._result, self._goal, self._width = result, result.goal, width
        self._listed, self._parts = listed(result, SHOWN), parts(result)
        self._part = quoted(self._parts, (row.point for row in self._listed), masked)
        self._groups = labels.groups([{"groups": groups}], self._listed[0].point.val)
        self.verdicts = Verdicts(result, k, self._groups, masked)
        self._rows = [*self._listed, *result.baselines]

    def blocks(self, tables: bool = True) -> Iterator[str | Table]:
        """Each table is to be followed by an empty line."""
        for before, block in pairwise(["", *self._blocks(tables)]):
            spaced = isinstance(before, Table) and isinstance(block, str)
            yield str(block).removeprefix("\n") if spaced else block

    def _blocks(self, tables: bool) -> Iterator[str | Table]:
        yield self._heading(tables)
        if tables:
            yield from self._front()
        yield from self._held()
        if tables:
            yield from self._against_systems()
        if self._goal.compares_groups:
            yield from self._by_group() if tables else ()
            yield from self._gap(tables)

    def _heading(self, tables: bool) -> str:
        size, goal = len(self._result.front), self._goal
        wanted = " and ".join(map(str, goal.constraints)) + constraints.confidence(goal)
        if not size:
            return f"\nNo point meets {wanted}, so the front is empty." + " The nearest:" * tables
        text = f"\nThe front, chosen on validation, has {count(size, 'point')}"
        if tables and size > len(self._listed):
            text += f", of which {len(self._listed)} {'are' if self._listed[1:] else 'is'} shown"
        text += f". Each meets {wanted}" * bool(wanted) + "."
        if tables and (poor := size - len(useful(self._result))):
            name = self._result.baselines[0].trial.model
            text += f"\nLeft out for being less accurate than {name}: {count(poor, 'point')}."
        return text

    def _front(self) -> Iterator[Table]:
        rows, names = self._rows, self._goal.metrics
        ours = [row if row.trial.number > BASELINE else None for row in rows]
        settings = [
            Column("epoch", [str(row.point.epoch or "") for row in rows]),
            Column("strength", [reranking_label(row.point) if row else "" for row in ours]),
        ]
        trials = Column("trial", [str(row.trial.number) if row else "baseline" for row in ours])
        models = Column("model", [labels.short(row.trial.model) for row in rows], True)
        for key in dict.fromkeys(key for row in rows for key in row.point.weighting):
            cells = [labels.setting(row.point.weighting.get(key, "")) for row in rows]
            settings.append(Column(key.replace("_", "_\n", 1), cells))
        blocks = [settings]
        for part in self._parts:
            own = [x for x in names if part == "val" or parse_metric(x).task != "fit"]
            blocks.append([self._column(f"{part}\n{name}", part, name) for name in own])
        held = (self.verdicts.held(row) if row and self._result.front else None for row in ours)
        blocks[1 + self._parts.index(self._part)].append(
            Column("held", [{True: "yes", False: "no", None: ""}[x] for x in held])
        )
        return self._fitted([trials, models, _brief(rows)[1]], blocks)

    def _held(self) -> Iterator[str]:
        front = self._result.front
        held = [self.verdicts.held(row) for row in front]
        if not front or None in held:
            return
        if "refit" in self._parts:
            yield refit_note(self._part)
        yield f"Held on test: {held.count(True)} of the front's {count(len(front), 'point')}."
        failed = (row for row in self._listed if not self.verdicts.held(row))
        for row in {id(x.point): x for x in [self._listed[0], *list(failed)[:1]]}.values():
            yield f"{_name(row)}. {self.verdicts.on_test(row)}"

    def _against_systems(self) -> Iterator[str | Table]:
        part = self._parts[:2][-1]  # a refit has no intervals
        for system in given_systems(self._result):
            yield (
                f"\nDifference from {system.trial.model} on {labels.PARTS[part]}, "
                "with its paired 95% interval:"
            )
            blocks = [
                [Column(name, [_change(row, system, part, name) for row in self._listed], True)]
                for name in self._goal.metrics
            ]
            yield from self._fitted(_brief(self._listed), blocks)

    def _by_group(self) -> Iterator[str | Table]:
        rows, part = self._rows, self._part
        floors = [figure(row.point.bounds.get(f"noise_{part}_umad")) for row in rows]
        gap = [self._column("umad", part, "umad"), Column("noise\nfloor", floors)]
        each = [
            Column(fill(self._groups[key], 8, break_long_words=False), self._marked(key))
            for key in self._groups_shown()
        ] or [self._column("worst\nndcg", part, "worst_ndcg")]
        some = f", for the {len(each)} served worst" * (len(self._groups) > len(each))
        star = " (* marks the worst served)" * bool(self._groups)
        yield f"\nnDCG by user group on {labels.PARTS[part]}{some}{star}:"
        yield from self._fitted(_brief(rows), [gap, each])

    def _marked(self, key: str) -> list[str]:
        return [
            "*" * (self.verdicts.worst_group(row, self._part) == key)
            + figure(values(row, self._part).get(key))
            for row in self._rows
        ]

    def _gap(self, tables: bool) -> Iterator[str | Table]:
        part, verdicts = self._part, self.verdicts
        if self._result.shows_no_gap:
            yield NO_GAP
        first = self._listed[0]
        fairest = min(self._listed, key=lambda row: row.point.val.get("umad", 0))
        if said := verdicts.on_groups(first, part):
            yield " ".join([f"{_name(first)}.", *said])
        if fairest.point is not first.point and not self._result.shows_no_gap:
            lead = f"{_name(fairest)}, has the lowest validation UMAD{' of those shown' * tables}."
            yield " ".join([lead, *verdicts.on_groups(fairest, part)])
        else:
            fairest = first
        if tables and (keys := self._groups_shown()):
            yield (
                f"\nWhat each group gains or loses in nDCG on {labels.PARTS[part]} with "
                f"{_name(fairest).lower()}:"
            )
            blocks = [
                [
                    Column(
                        f"against\n{'most accurate' if name == BEST else name}",
                        [_change(fairest, other, part, key) for key in keys],
                        True,
                    )
                ]
                for name, other in verdicts.references.items()
                if other.point is not fairest.point
            ]
            yield from self._fitted(
                [Column("group", [self._groups[x] for x in keys], True)], blocks
            )

    def _groups_shown(self) -> list[str]:
        own = values(self._listed[0], self._part)
        worst = sorted(self._groups, key=lambda key: own.get(key, 1.0))[:GROUPS_SHOWN]
        return [key for key in self._groups if key in worst]

    def _column(self, title: str, part: str, key: str) -> Column:
        return Column(title, [figure(values(row, part).get(key)) for row in self._rows])

    def _fitted(self, names: list[Column], blocks: Iterable[list[Column]]) -> Iterator[Table]:
        """Tables that each start with `names`. A block stays in one of them, if one can hold it."""
        room = self._width + 2 - _width(names)
        tables: list[list[Column]] = []
        for block in blocks:
            filled = [column for column in block if any(column.cells)]
            for piece in [filled] if _width(filled) <= room else [[each] for each in filled]:
                if tables and _width(tables[-1] + piece) <= room:
                    tables[-1] += piece
                elif piece:
                    tables.append(piece)
        return (_table(names + columns) for columns in tables)


def _brief(rows: Sequence[Row]) -> list[Column]:
    """A point by the two numbers that export it, and a baseline by its name."""
    pairs = [
        (str(row.trial.number), str(row.place))
        if row.trial.number > BASELINE
        else (labels.short(row.trial.model), "")
        for row in rows
    ]
    return [
        Column(title, [pair[at] for pair in pairs]) for at, title in enumerate(["trial", "point"])
    ]


def _width(columns: Iterable[Column]) -> int:
    return sum(column.width for column in columns)


def _table(columns: list[Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for title, _, left in columns:
        table.add_column(_text(title), justify="left" if left else "right", overflow="fold")
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(_text, cells), style="dim" if cells[0] == "baseline" else None)
    return table


def _text(text: str) -> Text:
    return Text(printable(text))


def _name(row: Row) -> str:
    return f"Trial {row.trial.number}, point {row.place}"


def _change(row: Row, other: Row, part: str, key: str) -> str:
    change, ends = difference(row, other, part, key)
    return figure(change, "+") + f" ({span(ends, '+')})" * bool(ends)
