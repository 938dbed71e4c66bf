"""One file's rows as text in DuckDB, with the means to name a row's line."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from tuner.data.columns import Schema
from tuner.data.text import Shape, TextFile, records
from tuner.errors import InputError

# How exports spell a missing value, for `lower(x) in ...`.
MISSING = "('', 'na', 'n/a', '#n/a', 'nan', 'null', '\\n')"
# As a spreadsheet shows a long number, or as `workbook` spells one of over 15 digits.
_ROUNDED = r"'\d([.,]\d{1,5}|\.\d{15})?E\+\d\d'"


@dataclass
class Table:
    """The table `rows` has the trimmed text of each role, and `n`, the row's place in the file."""

    path: Path
    schema: Schema
    db: duckdb.DuckDBPyConnection
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    named: dict[str, str] = field(default_factory=dict)  # a flag's name for a column, to ours
    unread_time: str | None = None  # an ignored column that plainly holds times
    dropped: dict[str, int] = field(default_factory=dict)
    text: tuple[TextFile, Shape] | None = None

    @property
    def lists(self) -> bool:
        return self.text is not None and self.text[1].lists

    def called(self, role: str) -> str:
        return next((name for name, ours in self.named.items() if ours == role), role)

    def ignore(self, role: str) -> None:
        name = self.columns.pop(role)
        if role not in self.named.values():
            self.ignored.append(name)

    def one(self, query: str) -> tuple[Any, ...] | None:
        return self.db.execute(query).fetchone()

    def has(self, condition: str) -> bool:
        return self.one(f"select 1 from rows where {condition} limit 1") is not None

    def count(self, condition: str = "true") -> int:
        return self.db.execute(f"select count(*) from rows where {condition}").fetchall()[0][0]

    def array(self, query: str) -> np.ndarray:
        (values,) = self.db.execute(query).fetchnumpy().values()
        return np.asarray(values)

    def place(self, n: int) -> str:
        if self.text is None:
            return f"record {n + 1}"
        file, shape = self.text
        with file.open() as lines:
            number, _ = next(islice(records(lines, shape.separator), n, None), (n + 1, None))
        return f"row {number} of sheet {file.sheet!r}" if file.sheet else f"line {number}"

    def refuse(self, condition: str, role: str, problem: str) -> None:
        """Stop at the first row that meets the condition; `{}` in `problem` is its value."""
        if bad := self.one(f'select n, "{role}" from rows where {condition} order by n limit 1'):
            value = repr((bad[1] or "")[:60])
            raise InputError(f"{self.path}, {self.place(bad[0])}: {problem.replace('{}', value)}")

    def refuse_row(self, row: int, role: str, problem: str) -> None:
        """Stop at the row with this index among those that are left."""
        self.refuse(f"n = (select n from rows order by n limit 1 offset {row})", role, problem)

    def drop(self, condition: str, reason: str) -> None:
        if count := self.count(condition):
            self.db.execute(f"delete from rows where {condition}")
            self.dropped[reason] = self.dropped.get(reason, 0) + count

    def keep(self, rows: np.ndarray, reason: str) -> None:
        """Drop the rows that the mask `rows` does not mark."""
        self.db.register("unwanted", {"n": self.array("select n from rows")[~rows]})
        self.drop("n in (select n from unwanted)", reason)
        self.db.unregister("unwanted")

    def lookup(self, role: str, numbers: dict[str, float]) -> np.ndarray:
        """The number for each row's text, or NaN. The texts are bound, so they are never SQL."""
        place = f'list_position($texts::varchar[], "{role}")'
        query = f"select coalesce(($numbers::double[])[{place}], 'nan') from rows"
        given = {"texts": list(numbers), "numbers": list(numbers.values())}
        (found,) = self.db.execute(query, given).fetchnumpy().values()
        return np.asarray(found)

    def ids(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ids in text order, and each row's index into them."""
        self.db.execute(
            "create or replace table ids as select id, (row_number() over (order by id) - 1)::int "
            f'as code from (select distinct "{role}" as id from rows)'
        )
        if self.one(f"select 1 from ids where regexp_full_match(id, {_ROUNDED})"):
            self.refuse(
                f'regexp_full_match("{role}", {_ROUNDED})',
                role,
                f"the {role} {{}} looks like a long id that a spreadsheet has rounded, which "
                "merges different ids. Export the column as text.",
            )
        joined = self.db.execute(
            f'select rows.rowid as at, code from rows join ids on "{role}" = id'
        )
        found = joined.fetchnumpy()
        # A join keeps no order, and scattering by position is cheaper than sorting.
        codes = np.full(found["at"].max(initial=0) + 1, -1, np.int32)
        codes[found["at"]] = found["code"]
        return self.array("select id from ids order by code"), codes[codes >= 0]

    def numbers(
        self, role: str, limit: float = float(np.finfo(np.float32).max), missing: str = "false"
    ) -> np.ndarray:
        """A column of numbers with a decimal point or comma; NaN in rows that are `missing`."""
        value = f'try_cast("{role}" as double)'
        if (
            np.abs(values := self.array(f"select coalesce({value}, 'nan') from rows")) <= limit
        ).all():
            return values
        value = f"""try_cast(replace("{role}", ',', '.') as double)"""
        comma = f"""contains("{role}", ',')"""
        grouped = f"""regexp_full_match("{role}", '[1-9]\\d?\\d?,\\d{{3}}')"""
        if not self.count(f"{comma} and not {grouped}"):
            self.refuse(
                comma,
                role,
                f"the comma in the {self.called(role)} {{}} may mark decimals or thousands. "
                "Write numbers with a decimal point and no grouping.",
            )
        self.refuse(
            f"not coalesce(abs({value}) <= {limit}, false) and not {missing}",
            role,
            f"the {self.called(role)} {{}} is not a finite number. Correct or remove the row.",
        )
        return self.array(f"select coalesce({value}, 'nan') from rows")
