"""MindIO's functions."""

import pytest

from recording import python
from stepwatch import repair


@pytest.mark.parametrize(
    ("start", "end", "repairable", "refused"),
    [
        (10, 20, [11, 19, 21], [None, 0, 9, 10, 20]),
        (20, 10, [21], [9, 10, 15, 20]),
        (10, 10, [11], [9, 10]),
        (0, 20, [], [15, 25]),
        (10, 0, [], [15]),
    ],
)
def test_the_truth_table(start, end, repairable, refused):
    times = repairable + refused
    assert [time for time in times if repair.tft_can_do_uce_repair(time, start, end)] == repairable


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("HBM MULTI BIT ECC, device_id=3, event_id=0x80e01801, time us=1234567.", 1234567),
        ("time us= 42, time us=43", 42),
        ("time us=, then time us=7", 7),
        ("time us=-5", None),
        ("time us=" + "9" * 30, None),
        ("time us=", None),
        ("\udc80 nothing", None),
    ],
)
def test_the_time_in_a_log(text, time):
    assert repair.get_l2_hbm_error_time(text) == time


def test_times_may_be_floats():
    assert repair.tft_can_do_uce_repair(15.5, 10.0, 2e1)
    assert not repair.tft_can_do_uce_repair(9.5, 10.0, 2e1)


def test_stored_times_need_no_torch():
    python("""
        from stepwatch.repair import *
        assert get_update_start_end_time() == (None, None) and not tft_can_do_uce_repair(5)
        tft_set_update_start_time(10)
        assert not tft_can_do_uce_repair(15) and tft_can_do_uce_repair(15, end_time=20)
        tft_set_update_end_time(20)
        assert tft_can_do_uce_repair(15) and not tft_can_do_uce_repair(15, start_time=16)
        before = time.time_ns() // 1000
        tft_set_update_start_time()
        assert before <= get_update_start_end_time()[0] <= now() and get_event_time() == 0
        assert "torch" not in sys.modules
    """)


def test_an_npus_clock_is_used_and_never_compared_with_the_hosts():
    python("""
        from types import SimpleNamespace
        from stepwatch.repair import *

        class Event:
            def __init__(self, enable_timing): pass
            def record(self): pass
            def synchronize(self): pass
            def recorded_time(self): return 500

        tft_set_update_end_time()
        npu = SimpleNamespace(is_initialized=lambda: True, Event=Event)
        sys.modules["torch"] = SimpleNamespace(npu=npu)
        tft_set_update_start_time()
        assert get_event_time() == now() == 500 and not tft_can_do_uce_repair(600)
        tft_set_update_end_time()
        assert tft_can_do_uce_repair(600)

        del Event.recorded_time
        tft_set_update_start_time()
        assert get_update_start_end_time() == (0, 500) and not tft_can_do_uce_repair(600)
    """)
