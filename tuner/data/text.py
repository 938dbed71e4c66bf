"""The shape of a delimited file, from its first lines: separator, title, header and width."""

import csv
import gzip
import io
import re
import shutil
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

from tuner.data import layouts
from tuner.data.columns import INTERACTIONS, Schema, is_plainly_header
from tuner.data.contents import NUMBER, TIME, mostly
from tuner.errors import InputError

SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "'|'",
    " ": "spaces",
}
_SAMPLE_CHARACTERS = 200_000
LONGEST_LINE = 2**24  # a file may be one line
_FEWEST_LINES = 5
_VOTING_LINES, _VOTING_CHARACTERS = 200, 50_000
TITLE_ROWS = 50
_WITH_DIGITS = re.compile(r".*\d.*")
_LETTERED = re.compile(r".*[A-Za-z].*")
_SPACED_NUMBERS = re.compile(r"\w+ +\w+ +\d+,\d+( +\d+)?")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


@dataclass(frozen=True)
class TextFile:
    path: Path
    gzipped: bool = False
    sheet: str | None = None  # of the workbook that this text was taken from

    def open(self, encoding: str = "utf-8-sig") -> TextIO:
        if self.gzipped:
            return gzip.open(self.path, "rt", encoding=encoding)
        return self.path.open(encoding=encoding)

    def as_utf8(self, encoding: str, to: Path) -> "TextFile":
        with self.open(encoding) as source, to.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(source, copy)
        return TextFile(to)

    def first_lines(self, rules: int) -> list[str]:
        with self.open() as file:
            sample = file.read(_SAMPLE_CHARACTERS) + file.readline(LONGEST_LINE)
            for _ in range(sample.count("\n"), _FEWEST_LINES * (rules > 1)):
                sample += file.readline(LONGEST_LINE)
        return io.StringIO(sample).readlines()

    def blocks(self) -> Iterator[bytes]:
        """The content, unpacked."""
        with gzip.open(self.path) if self.gzipped else self.path.open("rb") as file:
            yield from iter(lambda: file.read(2**22), b"")

    def check_quotes(self, separator: str) -> None:
        """Raise `csv.Error` with the line of a stray or unclosed quote."""
        with self.open() as file:
            if any('"' in block for block in iter(lambda: file.read(2**20), "")):
                file.seek(0)
                deque(records(file, separator, strict=True), maxlen=0)


def records(
    lines: Iterable[str], separator: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line's number. Like DuckDB, it passes over empty lines."""
    if separator == " ":
        for number, line in enumerate(lines, 1):
            if line != "\n":
                yield number, [cell.strip('"') for cell in line.split()]
        return
    if separator == "::":
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    reader = csv.reader(lines, delimiter=separator, strict=strict)
    number = 1
    try:
        for cells in reader:
            if cells:
                yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(number) from error


@dataclass(frozen=True)
class Shape:
    """`skip` counts the rows above the data, `titles` those of them that hold a title."""

    separator: str
    skip: int
    titles: int
    header: list[str] | None
    sample: list[list[str]]
    width: int
    lists: bool = False


def find_shape(
    path: Path,
    lines: list[str],
    schema: Schema,
    names: Sequence[str],
    layout: str | None,
    separator: str | None,
    known: Container[str],
    rules: int,
) -> Shape:
    """`names` are header names that the user gave; `layout` is the flag of that name.

    A line that is one of the `known` ids is data, whatever it looks like.
    """
    voters = [line for line in lines if line.strip() not in known]
    separator = separator or _find_separator(voters, schema)
    if layout == "lists" and (rules == 1 or _spaced_after_tab(voters, separator)):
        separator = " "
    rows = [cells for _, cells in records(lines, separator)]
    checked = rules > 1 and schema is INTERACTIONS
    if checked:
        layouts.refuse_blocks(path, rows)
    if rules > 1 and len(schema.roles) == 1 and _commonest(map(len, rows)) == 1:
        start, has_header = _find_first_id(rows, schema, known)
    else:
        start, has_header = _find_start(rows, schema, names, rules)
    skip = start + has_header
    sample = [cells for cells in rows[skip:] if any(cells)]
    if not sample:
        raise InputError(
            f"{path} has no rows of data. {schema.advice if start else 'Check the file.'}"
        )
    titles = sum(map(any, rows[:start]))
    header = rows[start] if has_header else None
    width = len(header) if header else _commonest(map(len, sample))
    may_be_lists = schema is INTERACTIONS and separator == " " and not has_header
    if checked and not has_header:
        layouts.refuse_counted_lists(path, sample)
    lists = layout == "lists" or (may_be_lists and not layout and _are_lists(path, sample, width))
    if checked and lists:
        layouts.refuse_baskets(path, sample)
    elif checked and not (has_header or layout):
        layouts.refuse_unmarked_lists(path, sample)
    return Shape(separator, skip, titles, header, sample, width, lists)


def _spaced_after_tab(lines: list[str], separator: str) -> bool:
    """A user, a tab, and then items with spaces between them."""
    return separator == "\t" and all(line.strip().count("\t") < 2 for line in lines)


def _commonest(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _find_separator(lines: list[str], schema: Schema) -> str:
    """The one that cuts most lines into equally many fields; spaces only if no other does."""
    rows = (line for line in lines if line.strip(' \t\n,;|"') and not line.startswith("# "))
    voters = [line[:_VOTING_CHARACTERS] for line in islice(rows, _VOTING_LINES)]
    if len(schema.roles) == 1:
        # A lone id may hold spaces, commas and so on; only a header can say that it is a table.
        voters = [
            line for line in voters[:TITLE_ROWS] if schema.roles_named(re.split("[\t;,|]", line))
        ]
    if mostly(_SPACED_NUMBERS, [[line.strip()] for line in voters], 0):
        return " "
    votes = {}
    for separator in list(SEPARATORS)[:-1]:
        widths = [len(cells) for _, cells in records(voters, separator) if len(cells) > 1]
        if 2 * len(widths) >= len(voters) > 0:
            votes[separator] = widths.count(_commonest(widths))
    return max(votes, key=votes.__getitem__, default="\t" if len(schema.roles) == 1 else " ")


def _find_first_id(
    rows: list[list[str]], schema: Schema, known: Container[str]
) -> tuple[int, bool]:
    """The same as `_find_start` for a single column, where most titles could be ids too."""
    top = list(takewhile(lambda text: text not in known, (cells[0] for cells in rows[:TITLE_ROWS])))
    for index, text in enumerate(top[:5]):
        titled = all(not above or " " in above for above in top[:index])
        if schema.roles_named([text]) and (titled or is_plainly_header(text)):
            return index, True
    comments = takewhile(lambda text: not text or (text.startswith("#") and " " in text), top)
    return len(list(comments)), False


def _find_start(
    rows: list[list[str]], schema: Schema, names: Sequence[str], rules: int
) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    filled = [cells for cells in rows[: TITLE_ROWS + _VOTING_LINES] if any(cells)]
    width = _commonest(map(len, filled))
    usual = _commonest(sum(map(bool, cells)) for cells in filled)
    given = {name.casefold() for name in names}
    # One name is weak evidence: an item far down a list may be called "Book".
    for index, cells in enumerate(rows[: TITLE_ROWS if len(schema.required) > 1 else 5]):
        named = len(schema.roles_named(cells)) + sum(cell.casefold() in given for cell in cells)
        if named >= len(schema.required) and len(cells) in (width, usual):
            return index, True
    numbered = mostly(NUMBER, filled, 0)
    for index, cells in enumerate(rows):
        count = sum(map(bool, cells))
        prose = _wordy(cells[0]) and (rules == 1 or cells[0] == "#" or " " in cells[0])
        if count == 0 or (cells[0].startswith("#") and (count != usual or prose)):
            continue
        lone = count == 1 < usual
        if lone or (count != usual and (" " in cells[0] or (numbered and _wordy(cells[0])))):
            continue
        below = [row for row in rows[index + 1 : index + _VOTING_LINES] if any(row)]
        return index, _is_header(cells, below, schema, given, rules)
    return len(rows), False


def _wordy(cell: str) -> bool:
    return bool(cell) and not re.search(r"\d", cell)


def _is_header(
    cells: list[str], below: list[list[str]], schema: Schema, given: set[str], rules: int
) -> bool:
    """A header with names of its own differs from every column that has digits."""
    if any(cell.casefold() in given for cell in cells):
        return True
    names = [(index, cell) for index, cell in enumerate(cells) if cell]
    if [cell for _, cell in names] == [str(n) for n in range(len(names))]:
        # pandas numbers the columns of a frame that has no names.
        return len(names) > 1 and any(
            mostly(TIME, below, index) or mostly(_LETTERED, below, index) for index, _ in names
        )
    differs = [
        not NUMBER.fullmatch(cell) if mostly(NUMBER, below, index) else _wordy(cell)
        for index, cell in names
        if NUMBER.fullmatch(cell) or mostly(_WITH_DIGITS, below, index)
    ]
    # One name among many may hold a digit, as `Tax 1 Name` does.
    no_values = not any(NUMBER.fullmatch(cell) or TIME.fullmatch(cell) for _, cell in names)
    most = rules > 1 and no_values and sum(differs) >= max(3, 2 * differs.count(False))
    return len(schema.roles) > 1 and bool(differs) and (all(differs) or most)


def _are_lists(path: Path, sample: list[list[str]], width: int) -> bool:
    """Adjacency lists give each user one line, of any length."""
    users = {cells[0] for cells in sample}
    regular = sum(len(cells) == width for cells in sample)
    if len(users) < len(sample) or (regular == len(sample) and width <= 2):
        return False
    if 4 * regular < 3 * len(sample) or (width > 4 and regular < len(sample)):
        return True
    if any("." in cell or "," in cell for cells in sample for cell in cells[2:]):
        return False
    layouts.refuse_matrix(path, sample)
    raise InputError(
        f"{path} can be read two ways: its line {' '.join(sample[0][:6])!r} may be a user, an item "
        "and a rating, or a user and their items. Pass --layout rows or --layout lists."
    )
