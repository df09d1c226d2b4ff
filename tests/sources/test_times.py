from datetime import UTC, datetime, timedelta, timezone

import pytest

from streameval.core.errors import UsageError
from tests.sources.logs import EXPECTED, ROWS, read, table


def spelt(pattern, hours=0):
    return lambda seconds: datetime.fromtimestamp(seconds, timezone(timedelta(hours=hours))).strftime(pattern)


SPELLINGS = {
    "ms": lambda s: f"{s}000",
    "us": lambda s: f"{s}000000",
    "ns": lambda s: f"{s}000000000",
    "float": lambda s: f"{s}.0",
    "mixed units": lambda s: str(s * 1000 ** (s % 3)),
    "thousands": lambda s: f"{s:,}",
    "thousands with dots": lambda s: f"{s:,}".replace(",", ".") + ",00",
    "iso": spelt("%Y-%m-%dT%H:%M:%SZ"),
    "iso with a zone": spelt("%Y-%m-%d %H:%M:%S.%f%z", hours=5.5),
    "mixed iso": lambda s: spelt("%Y-%m-%dT%H:%M:%S%z", -8)(s) if s % 2 else spelt("%Y-%m-%d %H:%M:%S")(s),
    "bigquery": spelt("%Y-%m-%d %H:%M:%S UTC"),
    "slashes": spelt("%Y/%m/%d %H:%M:%S"),
    "american": spelt("%m/%d/%Y %I:%M:%S %p"),
    "british": spelt("%d/%m/%Y %H:%M:%S"),
    "short years": spelt("%d-%m-%y %H:%M:%S"),
    "german": spelt("%d.%m.%Y %H:%M:%S"),
    "named month": spelt("%B %d, %Y %H:%M:%S"),
    "mail": spelt("%a, %d %b %Y %H:%M:%S %z", hours=1),
    "compact": spelt("%Y%m%d%H%M%S"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_times(file, spelling):
    assert read(file(table(";", time=SPELLINGS[spelling]))).rows == EXPECTED


@pytest.mark.parametrize(
    ("time_format", "time"),
    [
        ("%H.%M.%S on %j of %Y", spelt("%H.%M.%S on %j of %Y")),
        ("spreadsheet", lambda s: str(s / 86400 + 25569)),
    ],
)
def test_a_format_can_be_stated(file, time_format, time):
    assert read(file(table(time=time)), time_format=time_format).rows == EXPECTED


def test_a_date_and_a_time_in_two_columns_are_joined(file):
    content = table(header="User,Item,Rating,Date,Time", time=spelt("%d/%m/%Y,%H:%M:%S"))
    assert read(file(content)).rows == EXPECTED
    assert read(file(content.split("\n", 1)[1]), columns="user,item,rating,date,time").rows == EXPECTED


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'day-first' or 'month-first'"),
        (["45257.31", "45258.5"], "'spreadsheet' or 's'"),
        (["1.70001E+12", "1.70002E+12"], "rounded the times"),
        ([n * 10**9 for n in range(20)], "state their unit"),
    ],
)
def test_ambiguous_times_name_the_option(file, times, message):
    with pytest.raises(UsageError, match=message):
        read(file("user,item,time\n" + "".join(f"u,i,{time}\n" for time in times)))


@pytest.mark.parametrize(("order", "month", "day"), [("day-first", 2, 1), ("month-first", 1, 2)])
def test_the_order_of_day_and_month_can_be_stated(file, order, month, day):
    log = read(file("user,item,date\nu,i,01/02/2024\n"), time_format=order)
    assert log.frame["time"][0] == datetime(2024, month, day, tzinfo=UTC).timestamp() * 10**6


@pytest.mark.parametrize("stray", ["4070908800", "99999999999999999999", "2099-01-01", "1e400", "2023-02-30"])
def test_a_stray_time_sets_no_unit(file, stray):
    log = read(file(f"u,i,3,{stray}\n" + table(header=None)))
    assert (log.rows, log.rejected) == (EXPECTED, 1)
    assert ":1: timestamp" in log.problems[0]


def test_a_log_that_is_set_in_the_future_is_read(file):
    assert read(file(table(time=lambda s: spelt("%Y-%m-%d")(s + 4 * 10**9)))).events == len(ROWS)


def test_without_times_the_rows_keep_their_order(file):
    log = read(file(table()), time_format="none")
    assert log.rows == [(*row[:3], n) for n, row in enumerate(ROWS)]
    assert not log.has_times
    assert "order of their rows" in log.notes[-1]


def test_a_zones_name_is_read_only_if_it_means_utc(file):
    rows = "".join(f"u,i,1970-01-02 00:00 {zone}\n" for zone in ("UTC", "PST", "GMT"))
    log = read(file("user,item,time\n" + rows), time_format="%Y-%m-%d %H:%M %Z")
    assert log.frame["time"].to_list() == [86_400_000_000] * 2
    assert "needs an offset" in log.problems[0]


@pytest.mark.parametrize("time_format", [None, "%Y%m%d%H"])
def test_times_to_the_hour(file, time_format):
    log = read(file("user,item,time\nu,i,2014102100\nu,i,2014102123\n"), time_format=time_format)
    assert log.frame["time"].to_list() == [1_413_849_600_000_000, 1_413_932_400_000_000]
