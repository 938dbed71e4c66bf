"""A sheet of an Excel workbook as tab-separated text, one line for each row."""

import csv
import re
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tuner.data.columns import INTERACTIONS, Schema
from tuner.data.options import MAX_FILE_BYTES
from tuner.data.text import TITLE_ROWS
from tuner.errors import InputError

_LAST_ROW = 2**20
_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_BREAKS = re.compile(r"[\r\n]+")


def save_sheet(path: Path, name: str | None, schema: Schema, to: Path) -> str:
    """Write the sheet called `name`, or else the one that holds the table, and give its name."""
    try:
        _limit_size(path)
        # An open file is recognised by its content, and a path by its ending.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _named(path, book, name) if name else _find(path, book, schema)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). If it is a zip archive, unpack it; "
            "else save it as xlsx or CSV, without a password."
        ) from error
    rows = sheet.to_python(skip_empty_area=False)
    if len(rows) == _LAST_ROW:
        raise InputError(
            f"{path}: sheet {sheet.name!r} reaches row {_LAST_ROW:,}, where a spreadsheet cuts off "
            "longer data. Use the original export, or clear that row if nothing is missing."
        )
    # A cell that is merged down a column stands for each of its rows.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    used = [index for index, cells in enumerate(zip(*rows, strict=True)) if set(cells) != {""}]
    with to.open("w", encoding="utf-8", newline="") as text:
        lines = ([_text(row[index]) for index in used] for row in rows)
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(lines)
    return sheet.name


def _limit_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 2**30:.1f} GiB; the limit is "
                f"{MAX_FILE_BYTES // 2**30} GiB a file. Save the columns that are needed as CSV."
            )


def _named(path: Path, book: CalamineWorkbook, name: str) -> CalamineSheet:
    for each in book.sheet_names:
        if each.casefold() == name.casefold():
            return book.get_sheet_by_name(each, load_merged_cells=True)
    names = ", ".join(map(repr, book.sheet_names))
    raise InputError(f"--sheet {name!r} is not in {path}. Choose from: {names}.")


def _find(path: Path, book: CalamineWorkbook, schema: Schema) -> CalamineSheet:
    """The only visible sheet with content, or the only one whose header names the columns."""
    visible = (
        book.get_sheet_by_name(each.name, load_merged_cells=True)
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in visible if sheet.height]
    headed = [sheet for sheet in filled if _has_header(sheet, schema)]
    if len(found := headed or filled) == 1:
        return found[0]
    if not found:
        raise InputError(f"{path} has no visible sheet with content. Check the file.")
    way_out = "Name one with --sheet" if schema is INTERACTIONS else "Save one in a file of its own"
    names = ", ".join(repr(sheet.name) for sheet in found)
    raise InputError(f"{path} has several sheets that may hold the table: {names}. {way_out}.")


def _has_header(sheet: CalamineSheet, schema: Schema) -> bool:
    rows = sheet.to_python(nrows=TITLE_ROWS)
    return any(set(schema.required) <= schema.roles_named(list(map(str, row))) for row in rows)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return _BREAKS.sub(" ", cell)
    if isinstance(cell, float | int) and abs(cell) >= _EXACT_BELOW:
        return f"{cell:.15E}"  # still a time, but refused as an id
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
