"""One file as a DuckDB table of text, with a column for each role and its bad rows refused."""

import csv
import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import duckdb
import numpy as np

from tuner.data.columns import INTERACTIONS, Schema, assign_roles, parse_columns
from tuner.data.options import MAX_FILE_BYTES, MAX_ROWS
from tuner.data.text import SEPARATORS, Shape, TextFile, find_shape, records
from tuner.errors import InputError

_NO_DOWNLOADS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # else it spills into the current folder
}
_TOO_LARGE = "Keep a sample of the users, or a shorter period."


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass
class Table:
    """The DuckDB table `rows`: the trimmed text of each role, and `n`, the row's place in the file."""

    path: Path
    db: duckdb.DuckDBPyConnection
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    text: tuple[TextFile, Shape] | None = None

    def one(self, query: str) -> tuple[Any, ...] | None:
        return self.db.execute(query).fetchone()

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
        return f"line {number}"

    def refuse(self, condition: str, role: str, problem: str) -> None:
        """Stop at the first row that meets the condition; `{}` in `problem` is its value."""
        if bad := self.one(f'select n, "{role}" from rows where {condition} order by n limit 1'):
            value = repr((bad[1] or "")[:60])
            raise InputError(f"{self.path}, {self.place(bad[0])}: {problem.replace('{}', value)}")

    def drop(self, condition: str, reason: str) -> None:
        if count := self.count(condition):
            self.db.execute(f"delete from rows where {condition}")
            self.dropped[reason] = self.dropped.get(reason, 0) + count

    def ids(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ids in text order, and each row's index into them."""
        self.db.execute(
            "create or replace table ids as select id, (row_number() over (order by id) - 1)::int "
            f'as code from (select distinct "{role}" as id from rows)'
        )
        joined = self.db.execute(
            f'select rows.rowid as at, code from rows join ids on "{role}" = id'
        )
        found = joined.fetchnumpy()
        # A join keeps no order, and scattering by position is cheaper than sorting.
        codes = np.full(found["at"].max(initial=0) + 1, -1, np.int32)
        codes[found["at"]] = found["code"]
        return self.array("select id from ids order by code"), codes[codes >= 0]

    def numbers(self, role: str, limit: float = float(np.finfo(np.float32).max)) -> np.ndarray:
        """A column of numbers with a decimal point or comma."""
        value = f"""try_cast(replace("{role}", ',', '.') as double)"""
        self.refuse(
            f"""contains("{role}", ',') and regexp_full_match("{role}", '[1-9]\\d?\\d?,\\d{{3}}')""",
            role,
            f"the comma in the {role} {{}} may mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping.",
        )
        values = self.array(f"select coalesce({value}, 'nan') from rows")
        if not (np.abs(values) <= limit).all():
            self.refuse(
                f"not coalesce(abs({value}) <= {limit}, false)",
                role,
                f"the {role} {{}} is not a finite number. Correct or remove the row.",
            )
        return values


@contextmanager
def open_table(
    path: Path,
    schema: Schema,
    columns: str | None = None,
    layout: str | None = None,
    encoding: str = "utf-8",
) -> Iterator[Table]:
    """Read a delimited, Parquet or JSON file, telling them apart by content."""
    chosen = parse_columns(columns)
    try:
        with duckdb.connect(config=_NO_DOWNLOADS) as db:
            db.execute("set enable_progress_bar = false")
            table = Table(path, db)
            _fill(table, schema, chosen, layout, encoding)
            _check(table, schema)
            yield table
    except UnicodeError as error:
        way_out = ", or pass --encoding latin-1 or utf-16" if schema is INTERACTIONS else ""
        raise InputError(f"{path} is not {encoding} text. Save it as UTF-8{way_out}.") from error
    except csv.Error as error:
        raise InputError(
            f"{path}, line {error}: a quote is not closed, or text follows it. "
            'Put the whole field in quotes and double those inside it: "a ""b"" c".'
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        # Only the first line: the rest quotes the record, which may be private.
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {reason[:300]} Correct the file.") from error


def _fill(
    table: Table,
    schema: Schema,
    chosen: dict[str, str | int | None],
    layout: str | None,
    encoding: str,
) -> None:
    path = table.path
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is {size / 2**30:.1f} GiB; the limit is {MAX_FILE_BYTES // 2**30} GiB a file. "
            + _TOO_LARGE
        )
    with path.open("rb") as raw:
        magic = raw.read(4)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a workbook or a zip archive. Save or unpack it as CSV.")
    name = literal(glob.escape(str(path.resolve())))
    if magic == b"PAR1":
        table.format = "Parquet"
        source = f"read_parquet({name}, hive_partitioning=false)"
        _limit_rows(path, table.db.execute(f"select count(*) from {source}").fetchall()[0][0])
        _fill_named(table, schema, chosen, source, table.db.sql(f"from {source}").columns)
        return
    file = TextFile(path, magic[:2] == b"\x1f\x8b", encoding)
    name += f", hive_partitioning=false, compression='{'gzip' if file.gzipped else 'none'}'"
    lines = file.first_lines()
    if "".join("".join(lines[:5])[:200].split()).startswith(('{"', '[{"')):
        table.format = "JSON"
        keys = table.db.sql(f"from read_json({name}, records=true, maximum_depth=1)").columns
        as_text = ", ".join(f"{literal(key)}: 'varchar'" for key in keys)
        source = f"read_json({name}, records=true, columns={{{as_text}}})"
        _fill_named(table, schema, chosen, source, keys)
        return
    given = [column for column in chosen.values() if isinstance(column, str)]
    shape = find_shape(path, lines, schema, given, layout or ("rows" if chosen else None))
    table.text = file, shape
    if shape.titles:
        table.dropped["title"] = shape.titles
    # Empty fields stay empty, so that NULL marks a row that ends early.
    options = (
        f"{name}, encoding='{encoding}', auto_detect=false, header=false, parallel=false, "
        "null_padding=true, nullstr='\x02'"
    )
    if shape.lists:
        _fill_lists(table, shape, options)
    else:
        roles = assign_roles(path, schema, chosen, shape.header, shape.sample, shape.width)
        _fill_rows(table, file, shape, roles, options)


def _name_columns(table: Table, roles: dict[str, int], names: list[str]) -> None:
    table.columns = {role: names[index] for role, index in roles.items()}
    table.ignored = [name for i, name in enumerate(names) if name and i not in roles.values()]


def _create(table: Table, select: str, source: str, skip: int = 0) -> None:
    table.db.execute(
        f"create table rows as select {select} from (select row_number() over () - 1 as n, * "
        f"from {source} limit {MAX_ROWS + skip + 1}) where n >= {skip}"
    )
    _limit_rows(table.path, table.count())


def _limit_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit. {_TOO_LARGE}")


def _trimmed(value: str) -> str:
    # Plain comparisons first: trimming every field would take longer than reading the file.
    padded = f"{value} < '!' or suffix({value}, ' ') or contains({value}, '\xa0')"
    return f"case when {padded} then trim({value}, ' \t\r\n\xa0') else {value} end"


def _fill_named(
    table: Table, schema: Schema, chosen: dict[str, str | int | None], source: str, keys: list[str]
) -> None:
    roles = assign_roles(table.path, schema, chosen, keys, [], len(keys))
    _name_columns(table, roles, keys)
    values = {role: f"coalesce(c{index}::varchar, '')" for role, index in roles.items()}
    select = ", ".join(f'{_trimmed(value)} as "{role}"' for role, value in values.items())
    _create(table, f"n, {select}", f"{source} t({', '.join(f'c{i}' for i in range(len(keys)))})")


def _words(options: str) -> str:
    """Each line as the list `words`, however many spaces or tabs part them."""
    lines = (
        f"read_csv({options}, delim='\x01', quote='', escape='', strict_mode=false, "
        "columns={line: 'varchar', rest: 'varchar'})"
    )
    cleaned = "replace(replace(replace(line, '\t', ' '), '\n', ''), '\"', '')"
    return f"(select list_filter(string_split({cleaned}, ' '), lambda w: w != '') as words from {lines})"


def _fill_lists(table: Table, shape: Shape, options: str) -> None:
    table.format = "adjacency lists"
    table.columns = {"user": "first on each line", "item": "the rest"}
    items = "unnest(case when len(words) > 1 then words[2:] else [''] end)"
    _create(
        table, f"n, coalesce(words[1], '') as user, {items} as item", _words(options), shape.skip
    )
    table.drop("item = '' and \"user\" != ''", "users without items")


def _fill_rows(
    table: Table, file: TextFile, shape: Shape, roles: dict[str, int], options: str
) -> None:
    table.format = f"text separated by {SEPARATORS[shape.separator]}"
    _name_columns(table, roles, shape.header or [f"column {i + 1}" for i in range(shape.width)])
    fields = ", ".join(f'{_trimmed(f"c{index}")} as "{role}"' for role, index in roles.items())
    last = max(roles.values())
    select = (
        f"n, {fields}, c{last} is null or trim(coalesce(c{shape.width}, '')) != '' as ragged, c0"
    )
    if shape.separator == " ":
        cells = ", ".join(f"words[{i + 1}] as c{i}" for i in range(shape.width + 1))
        _create(table, select, f"(select {cells} from {_words(options)})", shape.skip)
    else:
        cells = ", ".join(f"c{i}: 'varchar'" for i in range(shape.width + 1))
        options += f", delim='{shape.separator}', quote='\"', escape='\"', columns={{{cells}}}"
        try:
            _create(table, select, f"read_csv({options})", shape.skip)
        except duckdb.InvalidInputException:
            # DuckDB's lenient mode accepts mixed line ends, but also cuts fields at stray quotes.
            _find_bad_row(table, file, shape)
            _create(table, select, f"read_csv({options}, strict_mode=false)", shape.skip)
    if table.count("ragged"):
        table.drop("ragged and starts_with(c0, '#')", "comment")
        table.drop(f"ragged and {_blank(table)}", "blank")
        if bad := table.one("select n from rows where ragged order by n limit 1"):
            _find_bad_row(table, file, shape)
            _refuse_width(table, table.place(bad[0]), shape)
    if shape.header:
        same = (f'"{role}" = {literal(name)}' for role, name in table.columns.items())
        table.drop(" and ".join(same), "repeated header")


def _find_bad_row(table: Table, file: TextFile, shape: Shape) -> None:
    """Go through the file slowly, to name the line at which DuckDB gave up."""
    with file.open() as lines:
        for number, cells in islice(records(lines, shape.separator, strict=True), shape.skip, None):
            if any(cells[shape.width :]) and not cells[0].startswith("#"):
                _refuse_width(table, f"line {number}", shape)


def _refuse_width(table: Table, place: str, shape: Shape) -> NoReturn:
    may_be_lists = shape.separator in " \t" and not shape.header and len(table.columns) > 1
    raise InputError(
        f"{table.path}, {place}: the row does not have the file's {shape.width} field(s), "
        f"separated by {SEPARATORS[shape.separator]}. Correct or remove it"
        + (", or pass --layout lists for one line per user." if may_be_lists else ".")
    )


def _blank(table: Table) -> str:
    return " and ".join(f"""coalesce("{role}", '') = ''""" for role in table.columns)


def _check(table: Table, schema: Schema) -> None:
    table.drop(_blank(table), "blank")
    for role in schema.required:
        table.refuse(
            f"""contains("{role}", '\n') or contains("{role}", '\r')""",
            role,
            f"the {role} runs over several lines. Close its quote.",
        )
    for role in set(schema.optional) & set(table.columns):
        if not table.one(f"""select 1 from rows where "{role}" != '' limit 1"""):
            table.ignored.append(table.columns.pop(role))
