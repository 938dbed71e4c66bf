"""The SQL that copies a file's fields into the table `rows`, as trimmed text."""

from pathlib import Path

import duckdb

from tuner.data.columns import INTERACTIONS
from tuner.data.options import MAX_ROWS
from tuner.data.table import Table
from tuner.data.text import SEPARATORS, Shape, TextFile
from tuner.errors import InputError

# With an unused `nullstr` empty fields stay empty, so NULL marks a row that ends early.
_LENIENT = "strict_mode=false, null_padding=true, parallel=false"
_SPARE_COLUMNS = 3
TOO_LARGE = "Keep a sample of the users, or a shorter period."


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _create(table: Table, select: str, source: str, skip: int = 0) -> None:
    # Numbered afterwards, since row_number() or a limit would have one thread read the file.
    table.db.execute(f"create table rows as select {select} from {source}")
    limit_rows(table.path, table.count() - skip)
    table.db.execute("alter table rows add column n bigint")
    table.db.execute("update rows set n = rowid")
    table.db.execute(f"delete from rows where n < {skip}")


def limit_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit. {TOO_LARGE}")


def _trimmed(value: str) -> str:
    # Plain comparisons first: trimming every field would take longer than reading the file.
    padded = f"{value} < '!' or suffix({value}, ' ') or contains({value}, '\xa0')"
    return f"case when {padded} then trim({value}, ' \t\r\n\xa0') else {value} end"


def fill_records(table: Table, fields: dict[str, int], source: str) -> None:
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


def fill_lists(table: Table, shape: Shape, options: str) -> None:
    table.format = "adjacency lists"
    table.columns = {"user": "first on each line", "item": "the rest"}
    items = "unnest(case when len(words) > 1 then words[2:] else [''] end)"
    _create(table, "words", _words(options, shape.separator), shape.skip)
    table.db.execute(
        "create or replace table rows as "
        f"select n, coalesce(words[1], '') as user, {items} as item from rows"
    )
    limit_rows(table.path, table.count())
    unclosed = """starts_with(item, '"') and not contains(item[2:], '"')"""
    table.refuse(unclosed, "item", "the quote in {} is not closed. Keep each list on one line.")
    table.drop("item = '' and \"user\" != ''", "users without items")


def _csv(options: str, separator: str, width: int) -> str:
    cells = ", ".join(f"c{i}: 'varchar'" for i in range(width))
    return f"read_csv({options}, delim='{separator}', quote='\"', escape='\"', columns={{{cells}}})"


def fill_rows(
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
        same = (f'"{role}" = {literal(name)}' for role, name in table.columns.items())
        table.drop(" and ".join(same), "repeated header")


def _fill_uneven(table: Table, shape: Shape, fields: str, last: int, source: str) -> None:
    """Rows may differ in length if they are comments, are blank, or have every needed field."""
    beyond = " or ".join(f"trim(c{shape.width + i}) != ''" for i in range(_SPARE_COLUMNS))
    flags = f"(c{last} is null or {beyond}) as ragged, starts_with(c0, '#') as comment"
    _create(table, f"{fields}, {flags}", source, shape.skip)
    table.drop("ragged and comment", "comment")
    table.drop(f"ragged and {blank(table)}", "blank")
    may_be_lists = shape.separator in " \t" and not shape.header and table.schema is INTERACTIONS
    table.refuse(
        "ragged",
        table.schema.required[0],
        f"the row does not have the file's {shape.width} field(s), separated by "
        f"{SEPARATORS[shape.separator]}. Correct or remove it"
        + (", or pass --layout lists for one line per user." if may_be_lists else "."),
    )


def blank(table: Table) -> str:
    return " and ".join(f"""coalesce("{role}", '') = ''""" for role in table.columns)
