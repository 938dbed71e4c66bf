import gzip
import json
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

from tests.data.helpers import read
from tuner.data import DataOptions, describe, filling, reading
from tuner.errors import InputError, SearchError

CLEAN = "user,item,rating\n1,007,4.5\n1,7,0\n2,007,3\n"
BODY = CLEAN.partition("\n")[2]
RATED = {("1", "007"): 4.5, ("1", "7"): 0, ("2", "007"): 3}
TIMED = BODY.replace("\n", ",881250949\n")
RECORDS = [
    {"reviewerID": u, "asin": i, "overall": r, "text": "a\nb"} for (u, i), r in RATED.items()
]

SPELLINGS = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs and times": TIMED.replace(",", "\t"),
    "double colons": TIMED.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": BODY.replace(",", "  ").replace("\n", " \r\n"),
    "spaces and decimal commas": "1 007 4,5\n1 7 0,0\n2 007 3,0\n",
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "three decimals": "1;007;4,500\n1;7;0,000\n2;007;3,000\n",
    "quoted": '"User-ID";"ISBN";"Book-Rating"\n"1";"007";"4.5"\n"1";"7";"0"\n"2";"007";"3"\n',
    "recbole": "user_id:token,item_id:token,rating:float,timestamp:float\n" + TIMED,
    "letter case": "USERID,MovieId,Rating\n" + BODY,
    "other order": ",rating,title,item_id,user\n0,4.5,a,007,1\n1,0,b,7,1\n2,3,a,007,2\n",
    "padded": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + BODY,
    "bare CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": BODY.replace("\n", ",\n"),
    "title": "Ratings, by user, as of May, 2024\nShop export,,\n\n" + CLEAN,
    "title without header": "Shop export\n" + BODY,
    "comments": "# made by a script\n# user, item, rating\n" + BODY + "# the end\n",
    "counts above": "2\n2\n" + BODY,
    "repeated header": CLEAN + CLEAN,
    "time before rating": "1,007,2024-01-02,4.5\n1,7,2024-01-02,0\n2,007,2024-01-02,3\n",
    "text over two lines": 'user,item,rating,x\n1,007,4.5,"a\nb"\n1,7,0,"c,""d"""\n2,007,3,\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "JSON array": json.dumps(RECORDS, indent=2),
    "gzipped JSON": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(write, spelling):
    assert read(write(SPELLINGS[spelling], "it's [a]*.data")) == RATED


def test_parquet_ids_become_text(tmp_path):
    rows = "(values (1, '007', 4.5), (1, '7', 0), (2, '007', 3)) t(user_id, movie_id, rating)"
    duckdb.sql(f"from {rows}").write_parquet(str(tmp_path / "ratings"))
    assert read(tmp_path / "ratings") == RATED


def test_parent_asin_is_the_item(write):
    line = '{"user_id": "2020-1-2", "asin": "child", "parent_asin": "parent", "rating": 5}'
    assert read(write(line)) == {("2020-1-2", "parent"): 5}


@pytest.mark.parametrize(
    "content",
    [
        "1,a\n2,b\n",
        "1,a,881250949\n2,b,881250950\n",
        "userID\tartistID\tweight\n1\ta\t13883\n2\tb\t4\n",
        "1,a,purchase,1,0\n1,a,play,273,0\n2,b,purchase,1,0\n",
        "user,item,rating\n1,a,\n2,b,\n",
    ],
)
def test_times_counts_and_events_are_not_ratings(write, content):
    assert read(write(content)) == {("1", "a"): None, ("2", "b"): None}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Who,What,Marks\n" + BODY, "user=who,item=What,rating=marks"),
        ("Who,What,rating\n" + BODY, {"user": "Who", "item": 2}),
        ("Who,What,Marks\n" + BODY, ["user", "item", "rating"]),
        ("0,1,2,3\n" + TIMED, "user,item,rating,timestamp"),
        ("x,007,1,4.5\nx,7,1,0\nx,007,2,3\n", "_,item,user,rating"),
    ],
)
def test_columns_flag(write, content, columns):
    assert read(write(content), columns=columns) == RATED


def test_item_first_amazon_needs_the_flag_that_the_message_gives(write):
    path = write("B000000001,A1EXAMPLE0001,5.0,1005177600\n123456789X,A2EXAMPLE02,3.0,1005177600\n")
    with pytest.raises(InputError, match="--columns item,user,rating,time"):
        read(path)
    assert read(path, columns="item,user,rating,time")["A2EXAMPLE02", "123456789X"] == 3


def test_triples_or_lists_needs_a_choice(write):
    path = write("0 5 3\n1 6 4\n")
    with pytest.raises(InputError, match="--layout rows or --layout lists"):
        read(path)
    assert read(path, layout="rows") == {("0", "5"): 3, ("1", "6"): 4}
    assert set(read(path, layout="lists")) == {("0", "5"), ("0", "3"), ("1", "6"), ("1", "4")}


def test_ragged_lines_are_lists(write):
    long = " ".join(map(str, range(30_000)))
    found = describe(DataOptions(data=write(f"0 5 3\n1 6 4 4 2 \n2\n3 {long}\n")))
    assert (found["users"], found["interactions"], found["merged"]) == (3, 30_005, 1)
    assert found["dropped"] == {"users without items": 1}


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_flag(write, encoding):
    path = write("user,item\n1,café\n".encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding) == {("1", "café"): None}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Title\n\n" + CLEAN + "\n3,8,good\n", {}, "line 8: the rating 'good'"),
        ("u1,i1,good\nu2,i1,3\nu2,i2,3\n", {}, "line 1: the rating 'good'"),
        (CLEAN + "3,8,inf\n", {}, "line 5: the rating 'inf'"),
        (CLEAN + '3,8,"1,234"\n', {}, "line 5: .*decimals or thousands"),
        (CLEAN + "3,8,4,5\n", {}, "line 5: .*3 field"),
        (CLEAN + "3,8,4,,5\n", {}, "line 5: .*3 field"),
        (CLEAN + "3;8;4\n", {}, "line 5: .*3 field"),
        ("1 2 3\n1 3 3\n\n1 4 3 9\n2 2 3\n", {}, "line 4: .*--layout lists"),
        (CLEAN + '3,"8,4\n4,8,4\n', {}, "line 5: a quote"),
        (CLEAN + '"3,8,4\n4,8,4\n', {}, "line 5: a quote"),
        (CLEAN + '3,"Big" Al,4\n', {}, "line 5: a quote"),
        ('user,item,text\n1,2,"open\n1,3,x\n', {}, "line 2: a quote"),
        (CLEAN + "3,9.78045E+12,4\n", {}, "line 5: .*spreadsheet"),
        ("who,what,marks\n" + BODY, {}, "no user column.*'who'.*--columns"),
        ("user,movie_id,book_id\n" + BODY, {}, "several possible item columns"),
        ("0,1,7,4,881250949\n1,1,8,3,881250949\n", {}, "5 columns and no header"),
        ("0,1,7,4\n1,1,8,3\n2,2,8,3\n", {}, "4 columns and no header"),
        (CLEAN, {"columns": "user=buyer"}, "'buyer', which is not in"),
        (CLEAN, {"columns": "user,thing"}, "cannot use 'thing'"),
        (CLEAN, {"columns": "user=1,item=1"}, "two roles"),
        (BODY, {"columns": "user,item,rating,time"}, "columns 1 to 3"),
        ("", {}, "no rows"),
        ("user,item\n", {}, "no rows"),
        ("1713353,A1EXAMPLE0001,5,1005177600\n", {}, "--columns item,user,rating,time"),
        (b"PK\x03\x04", {}, "workbook"),
        ("// export\n" + '{"user": 1, "item": 2, "time": 3}\n' * 3, {}, "JSON"),
        ("{'user': 1, 'item': 2}\n" * 3, {}, "JSON"),
        (CLEAN.encode("utf-16"), {"encoding": "latin-1"}, "not latin-1"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "damaged gzip"),
        (b"PAR1 and no more", {}, "Cannot read"),
    ],
)
def test_bad_input_names_its_cause(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read(write(content), **options)


def test_a_cut_gzip_file_is_refused_beyond_its_first_lines(write):
    whole = gzip.compress("".join(f"{n},{n * 7919 % 10007}\n" for n in range(100_000)).encode())
    with pytest.raises(InputError, match=r"(?i)gzip"):
        read(write(whole[:-20_000]))


def test_bad_json_does_not_show_the_record(write):
    with pytest.raises(InputError, match="line") as error:
        read(write('{"user": 1, "item": 2}\n{"user": 1, "text": "private", "item": }\n'))
    assert "private" not in str(error.value)


def test_dropped_and_merged_rows_are_counted(write):
    found = describe(DataOptions(data=write("Export\n" + CLEAN + ",,\n,9,1\n3,9,NA\n1,7,2\n")))
    assert (found["users"], found["items"], found["interactions"]) == (3, 3, 4)
    assert found["dropped"] == {"title": 1, "blank": 1, "incomplete": 1}
    assert found["merged"] == 1
    assert found["files"]["all"]["first_incomplete"] == "line 7"
    assert json.loads(json.dumps(found))["ratings"] == [1, 4.5]


def test_doubtful_ids_are_pointed_out(write):
    notes = "".join(describe(DataOptions(data=write("user,item\nNULL,7\n1,7.0\n")))["notes"])
    assert "'NULL' counts as one user" in notes
    assert "'7' and '7.0' count as two items" in notes


def repeated(write, *times):
    rows = "".join(f"1;a;{rating};{time}\n" for rating, time in enumerate(times, 1))
    return write("user;item;rating;date\n" + rows)


@pytest.mark.parametrize(
    "times",
    [
        ("1000000000", "999999999.0"),
        ("1 000 000 000", "999 999 999"),
        ("2024-01-02", "2023-12-31"),
        ("2024/1/2", "2023/12/31"),
        ("2024-01-02T10:00:00Z", "2024-01-02T11:00:00+02:00"),
        ("02.01.2024", "31.12.2023"),
        ("1/2/24 1:00 PM", "12/31/23 2:00 PM"),
        ("Jan 2nd, 2024", "31-Dec-2023"),
        ("05/02/2024", "04/01/2024"),
        ("2024-01-02", ""),
    ],
)
def test_a_repeated_pair_keeps_its_latest_rating(write, times):
    assert read(repeated(write, *times)) == {("1", "a"): 1}
    assert read(repeated(write, *reversed(times))) == {("1", "a"): 2}


def test_ratings_are_averaged_where_time_does_not_decide(write):
    path = repeated(write, "5", "9", "9", "1", "2", "3")
    assert read(path) == {("1", "a"): 2.5}
    assert read(path, columns="time=") == {("1", "a"): 3.5}


@pytest.mark.parametrize(
    ("times", "message"),
    [(("01/02/2024", "02/01/2024"), "line 2: .*day first"), (("5", "soon"), "line 3: .*'soon'")],
)
def test_unclear_times_are_refused_where_they_matter(write, times, message):
    with pytest.raises(InputError, match=message):
        read(repeated(write, *times))


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_ROWS"])
def test_size_limits(write, monkeypatch, limit):
    monkeypatch.setattr(filling if limit == "MAX_ROWS" else reading, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read(write(CLEAN))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_FILE_BYTES", "u1,i1\n" * 20_000),
        ("MAX_ROWS", "u1,i1\n" * 20_000),
        ("MAX_ROWS", "".join(f"u{n} {'i1 ' * (900 + n)}\n" for n in range(20))),
    ],
    ids=["bytes", "rows", "lists"],
)
def test_a_gzip_is_held_to_the_limits_before_a_row_is_stored(write, monkeypatch, limit, content):
    path = write(gzip.compress(content.encode()))
    monkeypatch.setattr(filling if limit == "MAX_ROWS" else reading, limit, 10_000)
    monkeypatch.setattr(filling, "_create", lambda *_: pytest.fail("rows were stored"))
    assert path.stat().st_size < 10_000
    with pytest.raises(InputError, match="limit"):
        read(path)


def test_json_records_with_many_different_keys_are_read(write):
    records = [{"user": f"u{n % 7}", "item": f"i{n}", f"extra{n}": n} for n in range(400)]
    assert len(read(write("\n".join(map(json.dumps, records))))) == 400


def test_a_parquet_file_damaged_anywhere_gets_a_message(write):
    frame = pd.DataFrame({"user": [f"u{n % 9}" for n in range(60)], "item": range(60)})
    whole, refused = frame.to_parquet(), 0
    for at in range(4, len(whole), len(whole) // 25):
        try:
            read(write(whole[:at] + b"\xff" * 12 + whole[at + 12 :]))
        except InputError:
            refused += 1
    assert refused > 5


def test_running_out_of_memory_gets_a_message(write, monkeypatch):
    monkeypatch.setitem(reading._NO_DOWNLOADS, "memory_limit", "1MB")
    with pytest.raises(SearchError, match="too little memory"):
        read(write("".join(f"u{n},i{n}\n" for n in range(100_000))))


def test_float_ids_too_long_to_be_exact_are_refused(write):
    frame = pd.DataFrame({"user": [7.0, 2.0**53], "item": ["a", "b"]})
    with pytest.raises(InputError, match=r"record 2: .* too long to be exact"):
        read(write(frame.to_parquet()))


def test_a_first_user_may_start_like_a_comment(write):
    content = "# users, items\n#go,i1\n#go,i2\nann,i1\n"
    assert set(read(write(content))) == {("#go", "i1"), ("#go", "i2"), ("ann", "i1")}


def test_imports_stay_light(write):
    script = f"""
import sys
from tuner.data import DATASETS, DataOptions
assert not {{"scipy", "duckdb", "pooch"}} & set(sys.modules)
from tuner.data import describe
describe(DataOptions(data={str(repeated(write, "2024-01-02", "2024-01-03"))!r}))
print(sorted({{"pandas", "torch", "pyarrow"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
