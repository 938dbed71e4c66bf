"""Fill a `Table` from a delimited, Parquet, JSON or workbook file, refusing its bad rows."""

import csv
import glob
import gzip
import zlib
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from tuner.data.columns import (
    INTERACTIONS,
    Schema,
    assign_roles,
    locate_named,
    parse_columns,
)
from tuner.data.contents import unread_time
from tuner.data.filling import (
    TOO_LARGE,
    blank,
    fill_lists,
    fill_records,
    fill_rows,
    limit_rows,
    literal,
)
from tuner.data.layouts import refuse_matrix
from tuner.data.options import MAX_COLUMNS, MAX_FILE_BYTES, MAX_ROWS, DataOptions
from tuner.data.table import Table
from tuner.data.text import LONGEST_LINE, TITLE_ROWS, TextFile, find_shape
from tuner.errors import InputError, SearchError

_NO_DOWNLOADS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # else it spills into the current folder
}
_SAMPLED_RECORDS = 50
_EXACT_BITS = {"FLOAT": 24, "DOUBLE": 53}


@contextmanager
def open_table(
    path: Path, schema: Schema, options: DataOptions | None = None, known: Container[str] = ()
) -> Iterator[Table]:
    """Read a file of any format, telling them apart by content. `known` ids are never titles."""
    options = options or DataOptions()
    try:
        with ExitStack() as stack, duckdb.connect(config=_NO_DOWNLOADS) as db:
            db.execute("set enable_progress_bar = false")
            table = Table(path, schema, db)
            _fill(table, options, known, stack)
            _check(table)
            yield table
    except UnicodeError as error:
        raise _not_text(path, schema, options.encoding) from error
    except csv.Error as error:
        raise InputError(
            f"{path}, line {error}: a quote is not closed, or text follows it. "
            'Put the whole field in quotes and double those inside it: "a ""b"" c".'
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (duckdb.OutOfMemoryException, MemoryError) as error:
        raise SearchError(f"There is too little memory to read {path}. {TOO_LARGE}") from error
    except duckdb.Error as error:
        # Only the first line: the rest quotes the record, which may be private.
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {reason[:300]} Correct the file.") from error


def _not_text(path: Path, schema: Schema, encoding: str) -> InputError:
    flag = ", or pass --encoding cp1252 (Windows), latin-1 or utf-16" * (schema is INTERACTIONS)
    return InputError(f"{path} is not {encoding} text. Save it as UTF-8{flag}.")


def _fill(table: Table, options: DataOptions, known: Container[str], stack: ExitStack) -> None:
    """`stack` keeps a text copy of the file for as long as its lines may need naming."""
    path, chosen = table.path, parse_columns(options.columns)
    if options.rules == 1 and table.schema is INTERACTIONS:
        chosen |= dict.fromkeys(INTERACTIONS.by_name)
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is {size / 2**30:.1f} GiB; the limit is {MAX_FILE_BYTES // 2**30} GiB a file. "
            + TOO_LARGE
        )
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the data in one, and name that.")
    with path.open("rb") as raw:
        magic = raw.read(4)
    is_workbook = magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    if options.sheet and not is_workbook:
        raise InputError(f"--sheet {options.sheet!r}: {path} is no workbook. Leave the flag out.")
    if magic == b"PAR1":
        table.format = "Parquet"
        source = f"read_parquet({_source(path)})"
        limit_rows(path, table.db.execute(f"select count(*) from {source}").fetchall()[0][0])
        relation = table.db.sql(f"from {source}")
        _fill_named(table, chosen, options, source, relation.columns)
        if options.rules > 1:
            _refuse_inexact_ids(table, dict(zip(relation.columns, relation.types, strict=True)))
        return
    file = TextFile(path, magic[:2] == b"\x1f\x8b")
    if options.rules > 1 and not is_workbook and (file.gzipped or size > MAX_ROWS):
        _limit_text(file)
    if is_workbook or options.encoding != "utf-8":
        copy = Path(stack.enter_context(TemporaryDirectory(prefix="tuner-")), "table")
        if is_workbook:
            from tuner.data.workbook import save_sheet

            file = TextFile(copy, sheet=save_sheet(path, options.sheet, table.schema, copy))
        else:
            file = file.as_utf8(options.encoding, copy)
    _fill_text(table, file, chosen, options, known)
    if file.sheet:
        table.format = f"sheet {file.sheet!r} of a workbook"


def _limit_text(file: TextFile) -> None:
    """Before any row is stored: a small gzip can unpack to more than memory holds."""
    size = lines = 0
    for block in file.blocks():
        size, lines = size + len(block), lines + (block.count(b"\n") or block.count(b"\r"))
        limit_rows(file.path, lines - TITLE_ROWS)
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{file.path} unpacks to more than {MAX_FILE_BYTES // 2**30} GiB, the limit for a "
                f"file. Keep only the columns that are needed, or a sample of the users."
            )


def _refuse_inexact_ids(table: Table, types: dict[str, Any]) -> None:
    for role in {"user", "item"} & table.columns.keys():
        if bits := _EXACT_BITS.get(str(types[table.columns[role]])):
            table.refuse(
                f"abs(try_cast(nullif(\"{role}\", 'nan') as double)) >= {2**bits}",
                role,
                f"the {role} {{}} is a float too long to be exact, which merges different ids. "
                "Store the column as text or as integers.",
            )


def _source(path: Path) -> str:
    return f"{literal(glob.escape(str(path.resolve())))}, hive_partitioning=false"


def _fill_text(
    table: Table,
    file: TextFile,
    chosen: dict[str, str | int | None],
    asked: DataOptions,
    known: Container[str],
) -> None:
    path, schema = table.path, table.schema
    name = f"{_source(file.path)}, compression='{'gzip' if file.gzipped else 'none'}'"
    lines = file.first_lines(asked.rules)
    if lines and "\0" in lines[0]:  # UTF-16 can pass for other encodings, but for its zero bytes
        raise _not_text(path, schema, asked.encoding)
    if _is_json(lines):
        table.format = "JSON"
        # Without the last two, records whose keys vary would be taken for one map.
        flat = "maximum_depth=1, map_inference_threshold=-1, field_appearance_threshold=0"
        flat += ", sample_size=-1" * (asked.rules > 1)  # a key may first appear in any record
        keys = table.db.sql(f"from read_json({name}, records=true, {flat})").columns
        as_text = ", ".join(f"{literal(key)}: 'varchar'" for key in keys)
        source = f"read_json({name}, records=true, columns={{{as_text}}})"
        _fill_named(table, chosen, asked, source, keys)
        return
    given = [column for column in chosen.values() if isinstance(column, str)]
    layout = asked.layout or ("rows" if chosen else None)
    separator = "\t" if file.sheet else None
    shape = find_shape(path, lines, schema, given, layout, separator, known, asked.rules)
    table.text = file, shape
    if shape.titles:
        table.dropped["title"] = shape.titles
    options = f"{name}, auto_detect=false, header=false, nullstr='\x02', "
    options += f"max_line_size={LONGEST_LINE}, buffer_size={2 * LONGEST_LINE}"
    if shape.lists:
        for column, flag in asked.named_columns.items():
            raise InputError(
                f"{flag} names the column {column!r}, and the lists in {path} have no columns. "
                "Leave the flag out."
            )
        marks = [b" ", b"\t"] if shape.separator == " " else [shape.separator.encode()]
        if file.gzipped or file.path.stat().st_size > MAX_ROWS:  # here each item is a row
            limit_rows(path, sum(each.count(mark) for each in file.blocks() for mark in marks))
        fill_lists(table, shape, options)
    else:
        fields = _choose_columns(table, chosen, asked, shape.header, shape.sample, shape.width)
        fill_rows(table, file, shape, fields, options)


def _is_json(lines: list[str]) -> bool:
    """Records under a title or comment count too: cut at commas, they would pass for a table."""
    records = sum(line.startswith(('{"', "{'")) for line in lines)
    opening = "".join("".join(lines[:5])[:200].split())
    return opening.startswith(('{"', '[{"')) or 2 * records > len(lines)


def _choose_columns(
    table: Table,
    chosen: dict[str, str | int | None],
    asked: DataOptions,
    header: list[str] | None,
    sample: list[list[str]],
    width: int,
) -> dict[str, int]:
    """The index in the file of each column that the table gets."""
    path, names = table.path, header or [f"column {i + 1}" for i in range(width)]
    if width > MAX_COLUMNS and table.text and asked.rules > 1:
        refuse_matrix(path, sample)
        raise InputError(
            f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Remove the unused."
        )
    roles = assign_roles(path, table.schema, chosen, header, sample, width, asked.rules)
    named = locate_named(path, asked.named_columns, roles, header, width)
    table.columns = {role: names[index] for role, index in roles.items()}
    role_of = {index: role for role, index in roles.items()}
    table.named = {name: role_of.get(index, f"named{index}") for name, index in named.items()}
    fields = roles | {table.named[name]: index for name, index in named.items()}
    table.ignored = [name for i, name in enumerate(names) if name and i not in fields.values()]
    if asked.rules > 1 and (index := unread_time(names, sample, roles, chosen)) is not None:
        table.unread_time = names[index] if header else str(index + 1)
    return fields


def _fill_named(
    table: Table,
    chosen: dict[str, str | int | None],
    asked: DataOptions,
    source: str,
    keys: list[str],
) -> None:
    source = f"{source} t({', '.join(f'c{i}' for i in range(len(keys)))})"
    first = f"select coalesce(columns(*)::varchar, '') from {source} limit {_SAMPLED_RECORDS}"
    sample = [list(record) for record in table.db.execute(first).fetchall()]
    fields = _choose_columns(table, chosen, asked, keys, sample, len(keys))
    fill_records(table, fields, source)


def _check(table: Table) -> None:
    table.drop(blank(table), "blank")
    for role in table.schema.required:
        table.refuse(
            f"""contains("{role}", '\n') or contains("{role}", '\r')""",
            role,
            f"the {role} runs over several lines. Close its quote.",
        )
    for role in [role for role in table.columns if role not in table.schema.required]:
        if not table.has(f""""{role}" != ''"""):
            table.ignore(role)
