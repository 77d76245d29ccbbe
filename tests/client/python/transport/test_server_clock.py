"""The estimate of the server's clock."""

import pytest

from daggerfleet._transport.server_clock import ServerClock


def test_offset_follows_jumps_of_the_wall_clock():
    clock = ServerClock()
    assert clock.get_offset(steady_time=10, wall_time=400) == 0
    clock.synchronize(server_time=1000, request_time=10, response_time=10.5)
    assert (clock.get_offset(15, 405), clock.get_offset(15, 2005)) == (600, -1000)


@pytest.mark.parametrize(
    ("server_time", "request_time", "expected_offset"),
    [(1090, 20, 990), (5000, 99.5, 4900.5), (500, 99.5, 400.5), (5000, 20, 4901)],
    ids=["request waited", "server set forward", "server set back", "waited and set forward"],
)
def test_tightest_possible_estimate_is_kept(server_time, request_time, expected_offset):
    clock = ServerClock()
    clock.synchronize(1000, 10, 10.5)
    clock.synchronize(server_time, request_time, response_time=100)
    assert clock.get_offset(0, 0) == expected_offset
