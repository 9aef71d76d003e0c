from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.errors import RecapError
from recap.core.tabular.dates import parse_date, parse_dates, parse_times

DAYS = st.dates(date(1970, 1, 1), date(2068, 12, 31))
PLAIN = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y%m%d.0", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"]
ORDERED = {"%d/%m/%Y": "dmy", "%d.%m.%y": "dmy", "%m/%d/%Y": "mdy", "%m-%d-%y": "mdy"}


@given(DAYS, st.sampled_from(PLAIN), st.sampled_from(["dmy", "mdy"]))
def test_plain_spellings_need_no_order(day, spelling, order):
    assert parse_date(day.strftime(spelling), order) == day.isoformat()


@given(st.lists(DAYS, min_size=1, max_size=4), st.sampled_from(list(ORDERED)))
def test_a_column_is_read_rightly_or_refused(days, spelling):
    places = {day.strftime(spelling): "row" for day in days}
    expected = {day.strftime(spelling): day.isoformat() for day in days}
    assert parse_dates(places, ORDERED[spelling]) == expected
    if all(day.day <= 12 for day in days) and any(day.day != day.month for day in days):
        with pytest.raises(RecapError, match="--date-order"):
            parse_dates(places)
    else:
        assert parse_dates(places) == expected


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M%S", "%d %b %Y at %H:%M:%S UTC"]),
)
def test_moments(moment, spelling):
    expected = moment.replace(microsecond=0).isoformat().removesuffix("T00:00:00")
    assert parse_date(moment.strftime(spelling), "mdy") == expected


@given(st.text("0123456789 -/.:+Tmarpz", max_size=26) | st.text(max_size=12))
def test_anything_is_a_date_or_none(text):
    found = parse_date(text, "dmy")
    assert found is None or parse_date(found, "mdy") == found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2017", "2017"),
        ("2017.0", "2017"),
        ("March 2020", "2020-03"),
        ("03/2020", "2020-03"),
        ("4th of Sept. 2020", "2020-09-04"),
        ("43894", "2020-03-04"),
        ("43894.75", "2020-03-04T18:00:00"),
        ("2020-03-04 00:00:00", "2020-03-04"),
        ("2020-03-04T23:30:00-05:00", "2020-03-05T04:30:00"),
        ("2020年3月4日", "2020-03-04"),
        ("2020-02-30", None),
        ("March 4", None),
        ("12", None),
        ("?", None),
    ],
)
def test_precision_and_oddities(text, expected):
    assert parse_date(text, "dmy") == expected


def test_rows_that_contradict_each_other_are_named():
    with pytest.raises(RecapError, match=r"line 2: 25/04/2020 has the day first, but 04/25/2020 \(line 3\)"):
        parse_dates({"25/04/2020": "line 2", "04/25/2020": "line 3"})


@pytest.mark.parametrize(
    "column",
    [
        {"4512.5": "00:45:12.500000", "130000": "13:00:00"},
        {"930": "09:30:00", "1415": "14:15:00", "2599": None},
        {"12:05 AM": "00:05:00", "2 p.m.": "14:00:00", "9h30": "09:30:00", "noon": None},
        {"0.5": "12:00:00", "0.395833333": "09:30:00"},
        {"9.30": "09:30:00", "14.5": "14:50:00"},
    ],
)
def test_times_are_read_by_the_column(column):
    assert parse_times(column) == column
