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
    unread_time,
)
from tuner.data.layouts import refuse_matrix
from tuner.data.options import MAX_COLUMNS, MAX_FILE_BYTES, MAX_ROWS, DataOptions
from tuner.data.table import Table
from tuner.data.text import LONGEST_LINE, SEPARATORS, TITLE_ROWS, Shape, TextFile, find_shape
from tuner.errors import InputError, SearchError

_NO_DOWNLOADS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # else it spills into the current folder
}
# With an unused `nullstr` empty fields stay empty, so NULL marks a row that ends early.
_LENIENT = "strict_mode=false, null_padding=true, parallel=false"
_SPARE_COLUMNS = 3
_SAMPLED_RECORDS = 50
_EXACT_BITS = {"FLOAT": 24, "DOUBLE": 53}
_TOO_LARGE = "Keep a sample of the users, or a shorter period."


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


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
        raise SearchError(f"There is too little memory to read {path}. {_TOO_LARGE}") from error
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
            + _TOO_LARGE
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
        _limit_rows(path, table.db.execute(f"select count(*) from {source}").fetchall()[0][0])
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
        _limit_rows(file.path, lines - TITLE_ROWS)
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
    return f"{_literal(glob.escape(str(path.resolve())))}, hive_partitioning=false"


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
        as_text = ", ".join(f"{_literal(key)}: 'varchar'" for key in keys)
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
            _limit_rows(path, sum(each.count(mark) for each in file.blocks() for mark in marks))
        _fill_lists(table, shape, options)
    else:
        fields = _choose_columns(table, chosen, asked, shape.header, shape.sample, shape.width)
        _fill_rows(table, file, shape, fields, options)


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


def _create(table: Table, select: str, source: str, skip: int = 0) -> None:
    # Numbered afterwards, since row_number() or a limit would have one thread read the file.
    table.db.execute(f"create table rows as select {select} from {source}")
    _limit_rows(table.path, table.count() - skip)
    table.db.execute("alter table rows add column n bigint")
    table.db.execute("update rows set n = rowid")
    table.db.execute(f"delete from rows where n < {skip}")


def _limit_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit. {_TOO_LARGE}")


def _trimmed(value: str) -> str:
    # Plain comparisons first: trimming every field would take longer than reading the file.
    padded = f"{value} < '!' or suffix({value}, ' ') or contains({value}, '\xa0')"
    return f"case when {padded} then trim({value}, ' \t\r\n\xa0') else {value} end"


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
    values = {role: f"coalesce(c{index}::varchar, '')" for role, index in fields.items()}
    select = ", ".join(f'{_trimmed(value)} as "{role}"' for role, value in values.items())
    _create(table, select, source)


def _words(options: str, separator: str = " ") -> str:
    """Each line as the list `words`, however many separators part them. A tab counts as a space."""
    lines = (
        f"read_csv({options}, delim='\x01', quote='', escape='', {_LENIENT}, "
        "columns={line: 'varchar', rest: 'varchar'})"
    )
    if separator == " ":
        cleaned = "replace(replace(replace(line, '\t', ' '), '\n', ''), '\"', '')"
        words = f"list_filter(string_split({cleaned}, ' '), lambda word: word != '')"
    else:  # an empty first field stays, or the first item would become the user
        cells = f"""regexp_extract_all(' ' || line, ' *"([^"]|"")*" *|[^{separator}]+')"""
        trimmed = "trim(cell, ' \t\r\n\xa0')"
        plain = f"""replace(regexp_replace({trimmed}, '^"(.*)"$', '\\1'), '""', '"')"""
        words = f"list_filter([{plain} for cell in {cells}], lambda word, i: word != '' or i = 1)"
    return f"(select {words} as words from {lines})"


def _fill_lists(table: Table, shape: Shape, options: str) -> None:
    table.format = "adjacency lists"
    table.columns = {"user": "first on each line", "item": "the rest"}
    items = "unnest(case when len(words) > 1 then words[2:] else [''] end)"
    _create(table, "words", _words(options, shape.separator), shape.skip)
    table.db.execute(
        "create or replace table rows as "
        f"select n, coalesce(words[1], '') as user, {items} as item from rows"
    )
    _limit_rows(table.path, table.count())
    unclosed = """starts_with(item, '"') and not contains(item[2:], '"')"""
    table.refuse(unclosed, "item", "the quote in {} is not closed. Keep each list on one line.")
    table.drop("item = '' and \"user\" != ''", "users without items")


def _csv(options: str, separator: str, width: int) -> str:
    cells = ", ".join(f"c{i}: 'varchar'" for i in range(width))
    return f"read_csv({options}, delim='{separator}', quote='\"', escape='\"', columns={{{cells}}})"


def _fill_rows(
    table: Table, file: TextFile, shape: Shape, columns: dict[str, int], options: str
) -> None:
    table.format = f"text separated by {SEPARATORS[shape.separator]}"
    fields = ", ".join(f'{_trimmed(f"c{index}")} as "{role}"' for role, index in columns.items())
    last = max(index for role, index in columns.items() if role not in ("quantity", "event"))
    spare = shape.width + _SPARE_COLUMNS
    if shape.separator == " ":
        cells = ", ".join(f"words[{i + 1}] as c{i}" for i in range(spare))
        _fill_uneven(table, shape, fields, last, f"(select {cells} from {_words(options)})")
    else:
        try:
            _create(table, fields, _csv(options, shape.separator, shape.width), shape.skip)
        except duckdb.InvalidInputException:
            # The lenient reader takes titles and mixed line ends, but loses text at a stray quote.
            file.check_quotes(shape.separator)
            source = _csv(f"{options}, {_LENIENT}", shape.separator, spare)
            _fill_uneven(table, shape, fields, last, source)
    if shape.header:
        same = (f'"{role}" = {_literal(name)}' for role, name in table.columns.items())
        table.drop(" and ".join(same), "repeated header")


def _fill_uneven(table: Table, shape: Shape, fields: str, last: int, source: str) -> None:
    """Rows may differ in length if they are comments, are blank, or have every needed field."""
    beyond = " or ".join(f"trim(c{shape.width + i}) != ''" for i in range(_SPARE_COLUMNS))
    flags = f"(c{last} is null or {beyond}) as ragged, starts_with(c0, '#') as comment"
    _create(table, f"{fields}, {flags}", source, shape.skip)
    table.drop("ragged and comment", "comment")
    table.drop(f"ragged and {_blank(table)}", "blank")
    may_be_lists = shape.separator in " \t" and not shape.header and table.schema is INTERACTIONS
    table.refuse(
        "ragged",
        table.schema.required[0],
        f"the row does not have the file's {shape.width} field(s), separated by "
        f"{SEPARATORS[shape.separator]}. Correct or remove it"
        + (", or pass --layout lists for one line per user." if may_be_lists else "."),
    )


def _blank(table: Table) -> str:
    return " and ".join(f"""coalesce("{role}", '') = ''""" for role in table.columns)


def _check(table: Table) -> None:
    table.drop(_blank(table), "blank")
    for role in table.schema.required:
        table.refuse(
            f"""contains("{role}", '\n') or contains("{role}", '\r')""",
            role,
            f"the {role} runs over several lines. Close its quote.",
        )
    for role in [role for role in table.columns if role not in table.schema.required]:
        if not table.has(f""""{role}" != ''"""):
            table.ignore(role)
