"""The agreement between controller and guard, under every kind of stall."""

from hypothesis import given
from hypothesis import strategies as st

from adp_controller.safety.watch import BEAT, Lease, Watch

STALLS = st.lists(st.tuples(st.integers(20, 400), st.integers(1, 80)), max_size=5)


def run(controller_stalls, guard_stalls):
    """Step by milliseconds. Return when the controller could send, and when the guard took over."""
    lease, watch = Lease(), Watch()
    heartbeats, statuses, sending, taken, yielded = [], [], [], None, False
    for tick in range(600):
        now, beat = tick / 1000, tick % round(1000 * BEAT) == 0
        if not any(start <= tick < start + length for start, length in controller_stalls):
            if not yielded and tick and lease.holds(now):  # before it has read its messages
                sending.append(tick)
            while statuses:
                taken_from, stalls = statuses.pop(0)
                yielded |= bool(taken_from)
                lease.hear(True, stalls)
            if beat:
                lease.renew(now)
                heartbeats.append(lease.stalls)
        if not any(start <= tick < start + length for start, length in guard_stalls):
            if beat and watch.expired(now):
                taken = tick
            while heartbeats:
                watch.hear(1, now)
                statuses.append((watch.taken_from, heartbeats.pop(0)))
    return sending, taken


@given(STALLS, STALLS)
def test_the_controller_never_sends_after_a_takeover(controller_stalls, guard_stalls):
    sending, taken = run(controller_stalls, guard_stalls)
    assert sending[-1] == 599 if taken is None else sending[-1] < taken


@given(st.integers(20, 400))
def test_the_guard_takes_over_within_45_ms(start):
    assert start < run([(start, 1000)], [])[1] <= start + 45


@given(st.integers(20, 400), st.integers(1, 150))
def test_a_stall_of_the_whole_computer_is_no_takeover(start, length):
    sending, taken = run([(start, length)], [(start, length)])
    assert taken is None
    assert sending[-1] == 599
