import bz2
import csv
import gzip
import io
import lzma
import sys
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streameval.core.errors import UsageError
from streameval.sources import limits, text
from tests.sources.logs import EXPECTED, ROWS, read, table


def comma(rating):
    return str(rating).replace(".", ",")


SAVED = {
    "clean": table(),
    "tabs": table("\t"),
    "colons": table("::", header=None),
    "pipes": table("|", header=None),
    "spaces": table(" ", header=None),
    "aligned": table("    ").replace("\n", "\n  "),
    "padded": table(" , "),
    "no header": table(header=None),
    "movielens": table(header="userId,movieId,rating,timestamp"),
    "recbole": table("\t", header="user_id:token,item_id:token,rating:float,timestamp:float"),
    "shouted": table(header="USER ID,Product-ID,Rating (1-5),TIME"),
    "numbered by pandas": table(header="0,1,2,3"),
    "excel": "\ufeff" + table(";", rating=comma, end="\r\n"),
    "decimal commas without a header": table(";", header=None, rating=comma),
    "wide digits": table(rating=lambda stars: str(stars).replace("5", "\uff15")),
    "separator hint": "sep=;\n" + table(";"),
    "old mac": table(end="\r"),
    "no last line end": table()[:-1],
    "title": "User item ratings, 2023\n\n" + table(),
    "title without a header": "Ratings,,,\n,,,\n" + table(header=None),
    "empty rows": table(end="\n\n,,,\n  \n"),
    "trailing separators": table(end=",,\n"),
    "quoted": '"' + table('","', end='"\n"')[:-1],
    "quoted after spaces": '"' + table('", "', end='"\n"')[:-1],
    "joined files": table().replace("\nu3,", "\nuser,item,rating,timestamp\nu3,"),
    "rating last": "".join(f"{u},{i},{t},{r}\n" for u, i, r, t in ROWS),
    "other order": "time,note,stars,item,user\n"
    + "".join(f'{t},"a,\nb ""c""",{r},{i},{u}\n' for u, i, r, t in ROWS),
    "stray quotes": "user\titem\ttitle\trating\ttime\n"
    + "".join(f'{u}\t{i}\t"Weird\t{r}\t{t}\n' for u, i, r, t in ROWS),
    "row numbers from R": "user,item,rating,time\n"
    + "".join(f"{n},{u},{i},{r},{t}\n" for n, (u, i, r, t) in enumerate(ROWS, 1)),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_events(file, form):
    log = read(file(SAVED[form]))
    assert (log.rows, log.rejected, log.rating_scale) == (EXPECTED, 0, (1, 5))


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, partial(bz2.compress, compresslevel=1), lzma.compress, text.zstd.compress],
)
def test_compressed_files_are_read_and_truncated_ones_refused(file, pack):
    packed = pack(table().encode())
    assert read(file(packed)).rows == EXPECTED
    with pytest.raises(UsageError, match="damaged"):
        read(file(packed[:-20]))


def test_standard_input_is_read_and_left_open(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(table().encode()))))
    assert read("-").rows == EXPECTED


def test_bad_rows_are_named_by_their_true_lines(file):
    lines = [
        "A title",
        "user,item,rating,timestamp,review",
        'u1,a,1,1700000001,"two',
        'lines"',
        "",
        "u2,b,NaN,1700000002,",
        ",c,3,1700000003,",
        "u4,d,4,5,1700000004,x",
        'u5,"e,4,1700000005,',
        "u6,f,3,yesterday,",
        "u7,g,3,4070908800,",
        "u8,h,,1700000008,",
        "u9,i,3,,",
        ",,,,only a review",
        "u10,j,99,1700000010,",
        *["u11,k,5,1700000011,"] * 30,
    ]
    path = file("\n".join(lines))
    log = read(path)
    assert [problem.removeprefix(path) for problem in log.problems] == [
        ":6: rating 'NaN' is not a finite number",
        ":7: user is missing",
        ":8: the row has more than 5 cells; a cell that holds the separator needs quotes",
        ":9: a quote is opened and never closed",
        ":10: timestamp 'yesterday' is not a time; set time_format",
        ":11: timestamp 2099-01-01T00:00:00Z is in the future",
        ":12: rating is missing",
        ":13: timestamp is missing",
        ":14: user is missing",
        ":15: rating 99 is outside rating_scale [1, 5], which the other ratings suggest",
    ]
    assert (log.events, log.rejected, log.rating_scale) == (31, 10, (1, 5))


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(file):
    log = read(file('user,item,title\nu1,a,"Heroes\nu2,b,Help\nu3,c,Single 7"\n'))
    assert log.frame["item"].to_list() == ["a", "b", "c"]


def test_an_overlong_line_or_id_is_rejected_alone(file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    long_line, long_id = "x" * 3 * limits.RECORD_BYTES, "x" * (limits.ID_BYTES + 1)
    log = read(file(f"user,item\nu1,a\nu2,{long_line}\nu3,{long_id}\nu4,{long_id[1:]}\n,b\n"))
    assert log.frame["user"].to_list() == ["u1", "u4"]
    assert [problem.split(":")[1] for problem in log.problems] == ["3", "4", "6"]
    assert limits.TOO_LARGE in log.problems[0]


CELLS = st.text('ab ,"\n;é', min_size=1, max_size=5).filter(lambda cell: cell == cell.strip())


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), block=st.integers(40, 90))
def test_what_the_csv_module_writes_is_read_back_across_blocks(file, monkeypatch, rows, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    written = io.StringIO()
    csv.writer(written).writerows([("user", "item", "time", "a", "b"), *[(*row, 1, "", "") for row in rows]])
    last_line = written.getvalue().count("\n") + 1
    log = read(file(written.getvalue() + ",x,1,,\n"))
    assert log.frame.select("user", "item").rows() == rows
    assert log.problems[0].endswith(f":{last_line}: user is missing")


def test_a_third_column_that_counts_up_is_a_time_and_no_rating(file):
    log = read(file("".join(f"u,i,{n}\n" for n in range(50))))
    assert (log.rating_scale, log.frame["time"][-1]) == (None, 49_000_000)


def test_bad_rows_do_not_hide_what_a_column_is(file):
    assert read(file("u1,i1,abc,1700000000\nu2,i1,4,1700000000\n")).rows == [("u2", "i1", 4, 17 * 10**14)]


def test_ids_stay_text(file):
    ids = ["007", "7", "7.0", "1e3", "NA", "null", "True", "é"]
    path = file("user,item\n" + "".join(f"{each},{each}\n" for each in ids))
    log = read(path)
    assert log.frame["user"].to_list() == log.frame["item"].to_list() == ids
    assert "missing_ids" in log.notes[0]
    assert read(path, missing_ids=["null", "NA"]).rejected == 2


def test_another_encoding_is_a_setting_and_never_merges_ids(file):
    content = "user,item,title\nJosé,a,\nJosè,a,\nAnn,b,Café\n"
    log = read(file(content.encode("cp1252")))
    assert (log.events, log.rejected) == (1, 2)
    assert "set encoding" in log.problems[0]
    with pytest.raises(UsageError, match="utf-16"):
        read(file(content.encode("utf-16")))
    for encoding in ("cp1252", "utf-16"):
        assert read(file(content.encode(encoding)), encoding=encoding).frame["user"][1] == "Josè"


@pytest.mark.parametrize(
    "content",
    [
        "user,items\nu1,a|b\nu2,a|café\nu3,\n",
        '{"items": ["a", "b"]}\n{"items": ["a", "café"]}\n{"items": []}\n',
    ],
)
def test_a_list_with_an_unreadable_id_is_rejected(file, content):
    log = read(file(content.encode("cp1252")))
    assert (log.frame["items"].to_list(), log.rejected) == ([["a", "b"], []], 1)
    assert "set encoding" in log.problems[0]


def test_unknown_names_are_settled_by_columns_or_fields(file):
    path = file(table(header="Kunde,Artikel,Note,Zeit"))
    with pytest.raises(UsageError, match=r"no user among the columns Kunde.*--columns"):
        read(path)
    by_position = read(path, columns="user,item,rating,timestamp")
    assert (by_position.rows, by_position.rejected) == (EXPECTED, 0)
    assert (
        read(path, fields={"user": "kunde", "item": "Artikel", "rating": "Note", "timestamp": "Zeit"}).rows
        == EXPECTED
    )


def test_header_and_separator_can_be_stated(file):
    path = file("who~what\nann~tea\n")
    assert read(path, separator="~", header=True, columns="user,item").rows == [("ann", "tea", None, 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "has no rows"),
        ("u,i,3,,1700000000\n", "--columns"),
        ("one\ntwo\n", "set separator"),
        ("1,2014-04-07T10:51:09Z,214536502,0\n", "--columns"),
        ("user,item,rating\nu,i,good\n", r":2: rating 'good' is not a finite number; no row can be used"),
        ("user,item,rating,rating\nu,i,1,2\n", "two columns are named 'rating'"),
        ("user,item\n1,2.14537E+08\n", "rounded the item ids"),
        ('[{"user": "u", "item": "i"}]', "one record on each line"),
        ("PK\x03\x04", "save it as CSV"),
        ("x" * 5_500_000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_file_is_refused_with_the_cause(file, content, message):
    with pytest.raises(UsageError, match=message):
        read(file(content))
