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

from tuner.data.columns import INTERACTIONS, Schema, assign_roles, parse_columns
from tuner.data.options import MAX_FILE_BYTES, MAX_ROWS, DataOptions
from tuner.data.table import Table
from tuner.data.text import SEPARATORS, TITLE_ROWS, Shape, TextFile, find_shape
from tuner.errors import InputError, SearchError

_NO_DOWNLOADS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # else it spills into the current folder
}
# With an unused `nullstr` empty fields stay empty, so NULL marks a row that ends early.
_LENIENT = "strict_mode=false, null_padding=true, parallel=false"
_SPARE_COLUMNS = 3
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
        chosen["label"] = None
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
        _fill_named(table, chosen, source, relation.columns)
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
    lines = file.first_lines()
    if lines and "\0" in lines[0]:  # UTF-16 can pass for other encodings, but for its zero bytes
        raise _not_text(path, schema, asked.encoding)
    if _is_json(lines):
        table.format = "JSON"
        # Without the last two, records whose keys vary would be taken for one map.
        flat = "maximum_depth=1, map_inference_threshold=-1, field_appearance_threshold=0"
        keys = table.db.sql(f"from read_json({name}, records=true, {flat})").columns
        as_text = ", ".join(f"{_literal(key)}: 'varchar'" for key in keys)
        source = f"read_json({name}, records=true, columns={{{as_text}}})"
        _fill_named(table, chosen, source, keys)
        return
    given = [column for column in chosen.values() if isinstance(column, str)]
    layout = asked.layout or ("rows" if chosen else None)
    separator = "\t" if file.sheet else None
    shape = find_shape(path, lines, schema, given, layout, separator, known, asked.rules)
    table.text = file, shape
    if shape.titles:
        table.dropped["title"] = shape.titles
    options = f"{name}, auto_detect=false, header=false, nullstr='\x02'"
    if shape.lists:
        if file.gzipped or file.path.stat().st_size > MAX_ROWS:  # here each item is a row
            _limit_rows(path, sum(each.count(b" ") + each.count(b"\t") for each in file.blocks()))
        _fill_lists(table, shape, options)
    else:
        roles = assign_roles(path, schema, chosen, shape.header, shape.sample, shape.width)
        _fill_rows(table, file, shape, roles, options)


def _is_json(lines: list[str]) -> bool:
    """Records under a title or comment count too: cut at commas, they would pass for a table."""
    records = sum(line.startswith(('{"', "{'")) for line in lines)
    opening = "".join("".join(lines[:5])[:200].split())
    return opening.startswith(('{"', '[{"')) or 2 * records > len(lines)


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
    table: Table, chosen: dict[str, str | int | None], source: str, keys: list[str]
) -> None:
    roles = assign_roles(table.path, table.schema, chosen, keys, [], len(keys))
    _name_columns(table, roles, keys)
    values = {role: f"coalesce(c{index}::varchar, '')" for role, index in roles.items()}
    select = ", ".join(f'{_trimmed(value)} as "{role}"' for role, value in values.items())
    _create(table, f"n, {select}", f"{source} t({', '.join(f'c{i}' for i in range(len(keys)))})")


def _words(options: str) -> str:
    """Each line as the list `words`, however many spaces or tabs part them."""
    lines = (
        f"read_csv({options}, delim='\x01', quote='', escape='', {_LENIENT}, "
        "columns={line: 'varchar', rest: 'varchar'})"
    )
    cleaned = "replace(replace(replace(line, '\t', ' '), '\n', ''), '\"', '')"
    words = f"list_filter(string_split({cleaned}, ' '), lambda word: word != '')"
    return f"(select {words} as words from {lines})"


def _fill_lists(table: Table, shape: Shape, options: str) -> None:
    table.format = "adjacency lists"
    table.columns = {"user": "first on each line", "item": "the rest"}
    items = "unnest(case when len(words) > 1 then words[2:] else [''] end)"
    _create(
        table, f"n, coalesce(words[1], '') as user, {items} as item", _words(options), shape.skip
    )
    table.drop("item = '' and \"user\" != ''", "users without items")


def _csv(options: str, separator: str, width: int) -> str:
    cells = ", ".join(f"c{i}: 'varchar'" for i in range(width))
    return f"read_csv({options}, delim='{separator}', quote='\"', escape='\"', columns={{{cells}}})"


def _fill_rows(
    table: Table, file: TextFile, shape: Shape, roles: dict[str, int], options: str
) -> None:
    table.format = f"text separated by {SEPARATORS[shape.separator]}"
    _name_columns(table, roles, shape.header or [f"column {i + 1}" for i in range(shape.width)])
    fields = ", ".join(f'{_trimmed(f"c{index}")} as "{role}"' for role, index in roles.items())
    last, spare = max(roles.values()), shape.width + _SPARE_COLUMNS
    if shape.separator == " ":
        cells = ", ".join(f"words[{i + 1}] as c{i}" for i in range(spare))
        _fill_uneven(table, shape, fields, last, f"(select {cells} from {_words(options)})")
    else:
        try:
            _create(table, f"n, {fields}", _csv(options, shape.separator, shape.width), shape.skip)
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
    _create(table, f"n, {fields}, {flags}", source, shape.skip)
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
        if not table.one(f"""select 1 from rows where "{role}" != '' limit 1"""):
            table.ignored.append(table.columns.pop(role))
