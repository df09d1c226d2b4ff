import json
import random
from pathlib import Path

import polars as pl
import pytest

import streameval
from streameval.core.errors import UsageError
from streameval.core.events import Kind
from streameval.sources import frames, runs, text
from streameval.sources.log import open_log
from streameval.sources.opening import expand
from streameval.sources.settings import Filter, InputSettings
from tests.sources.logs import EXPECTED, read, table


def ratings(values):
    return pl.DataFrame({"user": "u", "item": "i", "rating": pl.Series(values, dtype=pl.Float64)})


def test_files_merge_with_ties_by_file_and_row(file, tmp_path):
    file("user,item,time\nc,i,2\nd,i,1\n", "day10.csv")
    file("user,item,time\na,i,2\nb,i,2\n", "day9.csv")
    file("", "day11.csv")
    assert read(tmp_path / "day*.csv").frame["user"].to_list() == ["d", "a", "b", "c"]


def test_expand_names_each_file_once_and_takes_a_real_name_as_it_is(file, tmp_path):
    path = file("", "a[1].csv")
    assert expand([path, str(tmp_path / "*.csv"), "-"]) == [path, "-"]
    for wrong, message in [("*.tsv", "no file matches"), ("b.csv", "no such file"), ("", "is a directory")]:
        with pytest.raises(UsageError, match=message):
            expand([tmp_path / wrong])


@pytest.mark.parametrize("distinct_times", [1, 7, 10**6])
def test_a_log_sorted_on_disk_is_in_stable_order(file, monkeypatch, distinct_times):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(runs, "MEMORY_BYTES", 40_000)
    monkeypatch.setattr(runs, "PAGE_ROWS", 23)
    draw = random.Random(distinct_times)
    rows = [
        (f"a-rather-long-name-{n}", 99 if n == 2500 else 1 + n % 5, draw.randrange(distinct_times))
        for n in range(3000)
    ]
    path = file(
        "user,item,rating,time\n" + "".join(f"{user},i,{stars},{time}\n" for user, stars, time in rows)
    )
    expected = [user for user, stars, _ in sorted(rows, key=lambda row: row[2]) if stars != 99]
    with open_log(path, InputSettings(), None) as log:
        assert log.problems[0].startswith(f"{path}:2502: rating 99")
        for size in (64, 1000):
            batches = list(log.batches(size))
            assert pl.concat(batches)["user"].to_list() == expected
            assert {batch.height for batch in batches[:-1]} == {size}


@pytest.mark.parametrize(
    ("values", "scale", "rejected"),
    [
        ([1, 2, 3, 4, 5] * 200 + [99], (1, 5), 1),
        ([1, 2, 3, 4, 5] * 200 + [6, -1, 1e300], (1, 5), 3),
        ([1, 2, 3, 4, 5] * 20 + [99] * 5, (1, 5), 5),
        ([4, 5, 1, 99], (1, 5), 1),
        ([5] * 5000 + [1], (1, 5), 0),
        ([7, 8, 9, 10] * 2000 + [0], (0, 10), 0),
        ([1, 2, 3, 4, 5] * 200 + [6, 7, 8, 9, 10] * 3, (1, 10), 0),
        ([3, 4, 5, 9], (3, 9), 0),
        ([n / 100 for n in range(-1000, 1001)] + [99], (-10, 10), 1),
        ([1] * 5, (0, 1), 0),
    ],
    ids=range(10),
)
def test_the_scale_is_the_files_own_without_its_strays(values, scale, rejected):
    log = read(ratings(values))
    assert (log.rating_scale, log.rejected) == (scale, rejected)


def test_a_stated_scale_rejects_what_is_outside_it():
    log = read(ratings([1, 5, 6]), scale=(0, 5))
    assert (log.rating_scale, log.problems) == ((0, 5), ["frame:3: rating 6 is outside rating_scale [0, 5]"])


def test_files_that_do_not_belong_together_are_refused(file):
    five = file(table(), "five")
    ten = file(table(rating=lambda stars: str(2 * stars)), "ten")
    for other in (ten, file("user,item\nu,i\n", "timeless")):
        with pytest.raises(UsageError, match="--each"):
            read([five, other])
    assert read([five, ten], scale=(1, 10)).events == 120
    assert read([five, file("u,i,3,1700000000\n", "small")]).rating_scale == (1, 5)


def test_item_files_come_first_or_at_their_time(file):
    tags = file("0001,shoes\n0001,red\n0002,hats\n", "tags")
    films = file("0003::A Film, The (1999)::Crime|Film Noir\n", "films")
    stock = file("Product ID;In stock;Time\n0001;no;1701000000\n", "stock")
    log = read(file(table()), items=[tags, films, stock])
    items = (
        log.frame.with_row_index().filter(kind=Kind.ITEM).select("index", "item", "tags", "available", "time")
    )
    first, later = EXPECTED[0][3], 1_701_000_000 * 10**6
    assert items.rows() == [
        (0, "0001", ["shoes", "red"], None, first),
        (1, "0001", ["shoes", "red"], None, first),
        (2, "0002", ["hats"], None, first),
        (3, "0003", ["Crime", "Film Noir"], None, first),
        (4 + sum(row[3] < later for row in EXPECTED), "0001", None, False, later),
    ]
    assert log.kinds == {Kind.RATING, Kind.ITEM}


def test_a_footer_is_no_item(file):
    log = read(file(table()), items=file("item,title\n0001,Tea\n2 items\n", "items"))
    assert log.frame.filter(kind=Kind.ITEM)["item"].to_list() == ["0001"]
    assert log.problems[0].endswith("items:3: the row has only one cell")


def test_a_tables_types_impressions_and_filters(file):
    path = file(
        "visitorid,event,itemid,clicked,country\n"
        "a,view,i,1,DE\nb,Transaction,i,1,DE\nc,remove_from_cart,i,1,DE\nd,view,i,0,DE\ne,view,i,1,FR\n"
    )
    log = read(path, filters=[{"field": "Country", "keep": ["DE"]}])
    assert (log.frame["user"].to_list(), log.ignored, log.kinds) == (["a", "b"], 3, {Kind.CLICK})
    assert read(path, event_types={"transaction": "purchase"}).frame["user"].to_list() == ["b"]
    with pytest.raises(UsageError, match="5 records were ignored"):
        read(path, event_types={"basket": "click"})
    with pytest.raises(UsageError, match="did you mean 'country'"):
        read(path, filters=[{"field": "contry", "keep": ["DE"]}])


def test_an_id_that_different_events_share_removes_no_repeats(file):
    shared = read(file("id,user,item\n" + "".join(f"{n // 3},u,{n}\n" for n in range(30))))
    assert shared.frame["id"].null_count() == 30
    assert read(file("id,user,item\n1,u,a\n1,u,a\n2,u,b\n")).frame["id"].to_list() == ["1", "1", "2"]


def test_json_lines_may_mix_the_kinds(file):
    examples = Path(__file__).parents[2] / "topics" / "examples"
    log = read(file("\n".join(path.read_text() for path in sorted(examples.iterdir())) + "\n{broken\n"))
    assert log.frame["kind"].to_list() == [
        Kind.ITEM,
        Kind.LOGIN,
        Kind.LIST,
        Kind.CLICK,
        Kind.RATING,
        Kind.CLICK,
        Kind.RATING,
        Kind.MEASUREMENT,
        Kind.ITEM,
    ]
    assert (log.ignored, log.rejected) == (0, 1)
    assert ":16: not valid JSON" in log.problems[0]


def test_nested_json_is_found_by_its_names(file):
    records = [{"user": {"id": u}, "props": {"productId": i, "stars": r}, "ts": t} for u, i, r, t in EXPECTED]
    assert read(file("\n".join(map(json.dumps, records)))).rows == EXPECTED


def test_a_null_among_ratings_is_no_click(file):
    records = [{"user": "u", "item": "i", "rating": rating} for rating in [1, None, *[5] * 8]]
    log = read(file("\n".join(map(json.dumps, records))))
    assert (log.kinds, log.rejected) == ({Kind.RATING}, 1)


def test_rows_without_times_are_numbered_across_chunks_and_files(file, monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_ROWS", 2)
    assert read(ratings([1, 2, None, 4, 5])).frame["time"].to_list() == [0, 1, 2, 3]
    assert read([file("b,i\nc,i\n", "1"), file("a,i\n", "2")]).frame["user"].to_list() == ["b", "c", "a"]


def test_columns_that_are_not_used_are_named_and_a_label_of_zero_is_no_click(tmp_path):
    (tmp_path / "log.csv").write_text("user,item,grade,label\na,x,4,1\nb,x,2,0\n")
    with open_log(tmp_path / "log.csv", InputSettings(), None) as log:
        assert log.notes[0].endswith("not used: grade")
        assert (log.events, log.ignored) == (1, 1)


def test_an_item_file_that_describes_no_item_of_the_log_is_named(file):
    strangers = file("item,tags\nsku-1,tea\n", "strangers")
    log = read(file(table()), items=[strangers, file("item,tags\n0001,tea\n", "items")])
    assert [note for note in log.notes if "no item" in note] == [
        f"{strangers}: describes no item of the log; its first id is 'sku-1'"
    ]


def test_files_that_each_number_their_rows_lose_none_but_an_export_made_twice_counts_once(file):
    def export(name, user):
        rows = "".join(f"{row},{user}{row % 5},i{row % 7},{1_700_000_000 + row}\n" for row in range(50))
        return file("id,user,item,timestamp\n" + rows, name)

    paths = [export(f"{number}.csv", user) for number, user in enumerate("abcab")]
    events = streameval.evaluate(paths, ["popularity"], metrics=["hit_rate"]).events
    assert (events["accepted"], events["duplicate"]) == (150, 100)


def test_a_path_that_the_settings_name_and_no_record_has_is_told_of(file):
    record = {"user": "u", "item": "i", "meta": {"at": 1_700_000_000}, "context": {"agent": "bot"}}
    path, fields = file(json.dumps(record), "log.jsonl"), {"timestamp": "meta.at"}

    def note(field):
        chosen = InputSettings(fields=fields, filters=[Filter(field=field, drop=["crawler"])])
        with open_log(path, chosen, None) as log:
            return log.notes[0]

    assert "no record has contxt.agent, which filters[0] names (did you mean context.agent?)" in note(
        "contxt.agent"
    )
    assert "no record has" not in note("context.agent")
    with pytest.raises(UsageError, match=r"no record has meta.att, .*did you mean meta.at\?"):
        read(path, fields={"timestamp": "meta.att"})
    assert len(read(path, fields={"timestamp": "meta.att"}, time_format="none").frame) == 1


def test_json_that_gives_no_event_is_refused_with_its_fields(file):
    record = {"user": "u", "data": {"products": [{"sku": "s1"}]}}
    with pytest.raises(UsageError, match=r"item is missing.*has the fields .*data.products\[0\].sku"):
        read(file(json.dumps(record), "log.jsonl"))
