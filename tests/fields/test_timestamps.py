"""Timestamps are learned as their hour and weekday, whichever way they come."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamlearn import Perceptron
from streamlearn.errors import BadRecord, StreamlearnError
from streamlearn.records.dicts import named_values
from tests.formats.support import decode, messages, published, read

MOMENTS = [datetime(2024, 1, 20) + timedelta(minutes=1597 * step) for step in range(150)]


def parts(moment, hour=True):
    return {f"when.weekday={moment:%a}": 1} | ({f"when.hour={moment.hour}": 1} if hour else {})


def table(texts):
    return "when;label\n" + "".join(f"{text};a\n" for text in texts)


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f+05:30",
        "%Y-%m-%d %H:%M:%S -0800 PST",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M+01:00[Europe/Paris]",
        "%Y%m%dT%H%M%SZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y, %I:%M:%S %p",
        "%m/%d/%y %H:%M",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%a %b %d %H:%M:%S %Y",
        "%B %d, %Y at %I:%M %p",
        "%d%b%Y:%H:%M:%S",
        "%Y-%m-%d",
        "%d-%m-%Y",
        "%d-%b-%y",
        "%A, %B %d, %Y",
    ],
)
def test_spellings(file, layout):
    result = read(path := file(table(moment.strftime(layout) for moment in MOMENTS)))
    assert result.features == [parts(moment, ":" in layout or "T" in layout) for moment in MOMENTS]
    assert result.told("hour and weekday") == 1 and not result.left_out
    assert decode(messages(published(path), 7)) == result
    assert read(path, state=result.decoder.state(), training=False).features == result.features
    for batch in result.batches[1:]:
        assert dict(named_values(batch.record_as_learned(0))) in result.features


@pytest.mark.parametrize(
    "text",
    ["1.10.12", "10.11.12", "20-11-12", "1234-5-6", "2024-02-30", "9999-12-31", "May 5", "25:10"],
)
def test_lookalikes_stay_categories(text):
    assert decode(messages([{"when": text}])).features == [{f"when={text}": 1}]
    assert named_values({"when": text}) == [(f"when={text}", 1)]


@pytest.mark.parametrize("size", [1, 100])
def test_the_order_of_day_and_month_is_never_guessed(size):
    texts = ["01/02/2024 10:00", "01/02/2024", "13/02/2024", "01/02/2024", "02/14/2024"]
    result = decode(messages([{"when": text} for text in [*texts, texts[0]]], size))
    days = [f"weekday={day}" for day in ("Tue", "Thu", "Wed")]
    expected = ["when.hour=10", "when=01/02/2024", *(f"when.{day}" for day in days), "when.hour=10"]
    assert result.features == [{name: 1} for name in expected]
    assert result.told("the day or the month may come first") == 1


@pytest.mark.parametrize("option", ["category", "keep"])
def test_an_option_keeps_them_whole(option):
    result = decode(messages([{"when": "2024-05-31"}]), **{option: ("when",)})
    assert result.features == [{"when=2024-05-31": 1}]
    assert named_values(result.batches[0].record_as_learned(0)) == [("when=2024-05-31", 1)]


def test_the_time_field_and_a_gap_are_no_features():
    records = [{"t": "2024-05-31T12:00:00Z", "when": "1900-01-01"}]
    assert decode(messages(records), time="t", missing=("1900-01-01",)).features == [{}]


@pytest.mark.parametrize("trained", [0, 1])
def test_predict_refuses_a_field_that_changes_between_timestamps_and_numbers(file, trained):
    tables = [table(MOMENTS), table(moment.timestamp() for moment in MOMENTS)]
    state = read(file(tables[trained])).decoder.state()
    with pytest.raises(StreamlearnError, match="'when'"):
        read(file(tables[1 - trained]), state=state, training=False)


def test_typed_values_are_read_in_local_time(tmp_path):
    moment = datetime(2024, 5, 31, 23, 30, tzinfo=ZoneInfo("America/New_York"))
    record = {"when": moment, "day": date(2024, 6, 2), "at": time(7), "took": timedelta(minutes=1)}
    expected = parts(moment) | {"day.weekday=Sun": 1, "at.hour=7": 1, "took": 60}
    frame = pl.DataFrame({name: [value] for name, value in record.items()})
    frame.with_columns(label=1).write_parquet(path := tmp_path / "times.parquet")
    assert read(path).features == [expected] == decode(messages(published(path))).features
    assert dict(named_values(record)) == expected
    for one in frame, pd.DataFrame([record]):
        model = Perceptron()
        model.learn_many(one, [True])
        assert dict(model.weights) == expected


def test_numpy_and_pandas_times():
    record = {"when": np.datetime64("2024-05-31T23", "h"), "took": np.timedelta64(2, "m")}
    gaps = {"a": pd.NaT, "b": np.datetime64("NaT"), "c": np.timedelta64("NaT")}
    assert dict(named_values(record | gaps)) == parts(datetime(2024, 5, 31, 23)) | {"took": 120}
    with pytest.raises(BadRecord):
        named_values({"took": np.timedelta64(2, "M")})
