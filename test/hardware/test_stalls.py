"""When a failed real-time test may be run again."""

import pytest
from stalls import MachineStalledError, assert_in_time, blame_fault

STALLS = [(10.0, 10.04)]


def test_only_a_timing_fault_right_after_a_stall_is_blamed_on_it():
    with pytest.raises(MachineStalledError, match="40 ms"):
        blame_fault(STALLS, [("fault: no state has arrived for 50 ms", 10.2)])
    for since in (9.9, 12.0):
        blame_fault(STALLS, [("fault: no state has arrived for 50 ms", since)])
    blame_fault(STALLS, [("fault: joint 'elbow' nears its speed limit", 10.2), ("tracking", 10.2)])


def test_a_missed_deadline_is_excused_only_as_far_as_the_machine_stood_still():
    assert_in_time(STALLS, 9.99, 10.03, 0.05)
    with pytest.raises(MachineStalledError):
        assert_in_time(STALLS, 9.99, 10.07, 0.05)
    for start, end in ((9.99, 10.2), (11.0, 11.06)):
        with pytest.raises(AssertionError):
            assert_in_time(STALLS, start, end, 0.05)
