import zipfile
from datetime import date, datetime

import pytest
from openpyxl import Workbook

from tests.data.helpers import read
from tuner.data import DataOptions, describe, load, read_groups, workbook
from tuner.errors import InputError

HEADER = ["User ID", "SKU", "Rating"]
BODY = [[1, "007", 4.5], [1, 7, 0], ["2", "007", "3"]]
RATED = {("1", "007"): 4.5, ("1", "7"): 0, ("2", "007"): 3}


@pytest.fixture
def book(tmp_path):
    def book(merge=None, hide=None, **sheets):
        made = Workbook()
        made.remove(made.active)
        for name, rows in sheets.items():
            sheet = made.create_sheet(name)
            sheet.sheet_state = "hidden" if name == hide else "visible"
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        made.save(tmp_path / "export")
        return tmp_path / "export"

    return book


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": [HEADER, *BODY]},
        {"a": BODY},
        {"a": [["Export, May\n2024"], [], HEADER, BODY[0], [], *BODY[1:]]},
        {"a": [[], [], *([None, None, *row] for row in BODY)]},
        {"a": [[*row, 'a "b",\tc\nd'] for row in [HEADER, *BODY]]},
        {"empty": [], "notes": [["Made by a script"]], "a": [HEADER, *BODY]},
        {"old": [HEADER, [9, 9, 1]], "a": [HEADER, *BODY], "hide": "old"},
        {"a": [HEADER, *BODY], "merge": "A2:A3"},
    ],
)
def test_layouts_read_the_same(book, sheets):
    assert read(book(**sheets)) == RATED


def test_two_tables_need_the_flag(book):
    path = book(May=[HEADER, [9, 9, 1]], June=[HEADER, *BODY])
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        read(path)
    assert read(path, sheet="june") == RATED
    assert "sheet 'June'" in describe(DataOptions(data=path, sheet="June"))["notes"][1]
    with pytest.raises(InputError, match="Choose from: 'May', 'June'"):
        read(path, sheet="July")


def test_date_cells_order_ratings(book):
    rows = [[1, 2, 5, datetime(2024, 2, 1, 9)], [1, 2, 1, date(2024, 1, 2)]]
    assert read(book(a=[[*HEADER, "Date"], *rows])) == {("1", "2"): 5}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [[], ["A\ntitle"], HEADER, *BODY, [3, 8, "good"]],
            "row 7 of sheet 'a': the rating 'good'",
        ),
        ([HEADER, *BODY, [3, 12345678901234567, 1]], "row 5 .*rounded"),
        ([], "no visible sheet"),
    ],
)
def test_bad_sheets(book, rows, message):
    with pytest.raises(InputError, match=message):
        read(book(a=rows))


@pytest.mark.parametrize(("limit", "message"), [("MAX_FILE_BYTES", "limit"), ("_LAST_ROW", "cuts")])
def test_limits(book, monkeypatch, limit, message):
    monkeypatch.setattr(workbook, limit, 3)
    with pytest.raises(InputError, match=message):
        read(book(a=BODY))


def test_other_archives_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ratings.csv", "1,2\n")
    with pytest.raises(InputError, match="unpack it"):
        read(tmp_path / "a.zip")


def test_groups_from_a_workbook(book):
    split, names = load(DataOptions(data="demo:500")).split, []
    path = book(a=[["Segment", "Customer"], ["old", split.users[0]], ["new", split.users[1]]])
    assert read_groups(path, split, None, names)[:3].tolist() == [1, 0, -1]
    assert names == ["new", "old"]
