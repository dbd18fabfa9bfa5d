import numpy as np
import pandas as pd
import pytest

from saestack.data import ColumnEncoder, clocks
from saestack.data.window_encoder import WindowEncoder

# Summer time ends within these, so that an hour comes twice.
LOCAL = pd.date_range("2024-10-26", periods=200, freq="15min", tz="Europe/Berlin").tz_localize(None)
FORMS = ["%Y-%m-%d %H:%M", "%m/%d/%y %H:%M", "%d-%b-%y %H:%M", "%a %b %d %H:%M:%S %Y", "%H:%M"]
STAMPS = [LOCAL, *map(LOCAL.strftime, FORMS), (LOCAL - LOCAL[0]).total_seconds() + 1.7e9]


def log_of(stamps):
    return pd.DataFrame({"time": stamps, "flow": np.sin(np.arange(len(stamps)))})


@pytest.mark.parametrize("stamps", STAMPS)
def test_a_clock_is_known_however_it_is_typed(stamps):
    log = log_of(stamps)
    assert [clocks.direction(log["time"][::step]) for step in (1, -1)] == [1, -1]
    assert clocks.direction(log["time"].sample(frac=1, random_state=0)) == 0


@pytest.mark.parametrize("values", [[f"S{n:03}" for n in range(50)], np.arange(50) / 7])
def test_other_sorted_columns_are_no_clock(values):
    assert clocks.direction(pd.Series(values, name="time")) == 0


@pytest.mark.parametrize("stamps", STAMPS[:5])
def test_a_clock_is_a_feature_in_any_order_and_is_held_near_its_span(stamps):
    log = log_of(stamps)
    columns = ColumnEncoder.learn(log[:100].sample(frac=1, random_state=0))
    hours = (columns.encode(log)[:, 0] - LOCAL[0].timestamp()) / 3600
    expected = (LOCAL - LOCAL[0]).total_seconds() / 3600
    np.testing.assert_allclose(hours, np.minimum(expected, 1.25 * expected[99]))


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_the_order_of_a_short_log_tells_its_day_from_its_month(form):
    times = pd.date_range("2024-03-01", periods=60, freq="h")
    assert ColumnEncoder.learn(log_of(times.strftime(form))).date_columns == {"time": form}


def test_windows_never_hold_the_future():
    log = log_of(LOCAL)
    windows = WindowEncoder.over(ColumnEncoder.learn(log, {"time": "id"}), 3, None, log)
    assert windows.encode(log).shape == (200, 3)
    with pytest.raises(ValueError, match="'time' has the newest row first"):
        windows.encode(log[::-1])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%S", "%d.%m.%Y %H:%M:%S,%f", "%Y-%m-%d %H:%M:%S,%f"],
)
def test_the_timestamps_of_databases_and_loggers_are_no_ids(form):
    times = pd.date_range("2024-03-01", periods=60, freq="h")
    log = log_of(times.strftime(form))
    assert ColumnEncoder.learn(log).encode(log)[:, 0].tolist() == [t.timestamp() for t in times]
