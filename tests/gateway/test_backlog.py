"""Which tags are late by their source timestamps."""

import numpy as np
import pytest

from softgauge_edge.config import TagMapping
from softgauge_edge.scheduling.clock import utc_offset
from softgauge_edge.sources.tags import WAITING, Changes, TagTable

SECONDS = np.arange(200.0)


def lateness(arrivals, stamps):
    """Of one tag, at each arrival. Another is on time throughout."""
    table, offset = TagTable(), utc_offset() / 1e9
    table.columns([TagMapping(node=f"ns=1;s={name}") for name in "ab"])
    feed = table.feed("opcua")
    found = []
    for now, stamp in zip(arrivals, stamps, strict=True):
        both = offset + np.array([stamp, now])
        feed.receive(Changes(np.arange(2), np.ones(2), np.zeros(2, int), both), now)
        late = feed.behind("server", now)
        assert late is None or late[1] == 0
        found.append(0.0 if late is None else late[0])
    return np.array(found)


@pytest.mark.parametrize(("rounded", "error"), [(np.array, 0.3), (np.floor, 3)])
def test_a_lag_counts_from_when_it_grows_until_it_is_made_up(rounded, error):
    lag = np.clip(0.7 * (SECONDS - 20), 0, 30) * (SECONDS < 150)
    late = lateness(SECONDS, rounded(SECONDS - lag))
    assert late[30:150] == pytest.approx(lag[30:150] - 1, abs=error)
    assert not late[:20].any()
    assert not late[150:].any()


WILD = (SECONDS >= 80) & (SECONDS < 83)


@pytest.mark.parametrize(
    "error",
    [
        pytest.param(-3600 * (SECONDS > 80), id="a clock set back"),
        pytest.param(3600 * (SECONDS > 80), id="a clock set on"),
        pytest.param(-3600 * WILD, id="stamps from the past"),
        pytest.param(3600 * WILD, id="stamps from the future"),
        pytest.param(np.random.default_rng(0).uniform(-1, 1, len(SECONDS)), id="jitter"),
    ],
)
def test_a_known_lag_outlasts_the_faults_of_a_devices_clock(error):
    late = lateness(SECONDS, SECONDS - np.clip(0.7 * (SECONDS - 20), 0, 15) + error)
    assert late[50:] == pytest.approx(14, abs=2.5)


@pytest.mark.parametrize("outage", [0, 10, 30])
def test_a_replayed_buffer_is_late_from_its_first_value(outage):
    arrivals = SECONDS + outage * (SECONDS >= 50)
    assert lateness(arrivals, arrivals - 15 * (SECONDS >= 50))[50:] == pytest.approx(14, abs=0.5)


def test_a_tag_that_came_to_rest_during_an_outage_is_late_only_for_a_moment():
    arrivals = SECONDS + 60 * (SECONDS >= 50)
    late = lateness(arrivals, np.minimum(SECONDS, 50))
    assert late[50] == pytest.approx(59, abs=0.5)
    assert not late[53:].any()


def test_the_first_values_of_two_subscriptions_show_no_lag():
    table, offset = TagTable(), utc_offset() / 1e9
    table.columns([TagMapping(node="ns=1;s=a")])
    feed = table.feed("opcua")
    for now, stamp in (10.0, -100.0), (15.0, -200.0), (16.0, -100.0):
        feed.fail([0], WAITING)
        feed.receive(Changes(np.arange(1), np.ones(1), np.zeros(1, int), np.array([offset + stamp])), now)
        assert feed.behind("server", now) is None


def test_a_late_tag_that_rests_stays_late():
    late = lateness(SECONDS, np.minimum(SECONDS - np.clip(0.7 * (SECONDS - 20), 0, 8), 60))
    assert late[50:] == pytest.approx(7, abs=0.5)


def test_a_known_lag_outlasts_a_gap_in_the_reports():
    arrivals = SECONDS + 30 * (SECONDS > 80)
    assert lateness(arrivals, arrivals - np.clip(0.7 * (SECONDS - 20), 0, 8))[50:] == pytest.approx(
        7, abs=0.5
    )


@pytest.mark.parametrize(
    ("arrivals", "stamps"),
    [
        pytest.param(SECONDS, SECONDS - 3600 * (SECONDS > 50), id="a clock set back"),
        pytest.param(SECONDS, SECONDS + 3600 * (SECONDS == 50), id="one stamp from the future"),
        pytest.param(SECONDS, SECONDS + 30 * (SECONDS < 50), id="a fast clock that is put right"),
        pytest.param(SECONDS, 0 * SECONDS, id="a clock that stands"),
        pytest.param(100 * SECONDS, 99.9 * SECONDS, id="a clock that loses 86 s a day"),
        pytest.param(10 * SECONDS, 10 * SECONDS - SECONDS % 10, id="a poll that beats with a scan"),
        pytest.param(28800 * SECONDS, 28800 * SECONDS - 500 * (SECONDS % 7), id="lab results"),
        pytest.param(SECONDS + 7200 * (SECONDS > 50), SECONDS + 3600 * (SECONDS > 50), id="set while quiet"),
    ],
)
def test_stamps_that_show_no_newer_value_on_its_way_are_not_late(arrivals, stamps):
    assert not lateness(arrivals, stamps).any()
