"""What a step got of the CPU, the size of its input, and the state of its device."""

import pytest

from recording import PROGRAMS, record
from support import summary

SETUP = """
import ctypes
library = ctypes.CDLL(os.environ["NVTX_INJECTION64_PATH"])
"""
WATCHING = """
sw.step(); library.stepwatch_watch_device({driver}, 1); time.sleep(0.6); sw.step_end()
"""


def test_a_step_has_its_threads_cpu_time_and_its_input(tmp_path):
    script = """
for seconds in (0.05, 0):
    sw.step(); end = time.thread_time() + seconds
    for _ in range(2): library.stepwatch_step_input(ctypes.c_int64(int(seconds * 100)))
    while time.thread_time() < end: pass
    time.sleep(0.05)
sw.step()
"""
    record(tmp_path, SETUP + script)
    busy, idle = summary(tmp_path)["vitals"][:2]
    assert 50e6 <= busy["cpu_ns"] < 60e6
    assert idle["cpu_ns"] < 10e6
    assert (busy["input"], idle["input"], busy["clock_mhz"]) == (10, None, None)


def test_a_program_that_closes_every_file_keeps_its_own(tmp_path):
    script = """
sw.step(); sw.step()
number = next(int(one) for one in os.listdir("/proc/self/fd")
              if os.path.realpath(f"/proc/self/fd/{one}").endswith("schedstat"))
os.dup2(1, number)
for _ in range(3): sw.step()
os.write(number, b"still mine"); sw.step_end()
"""
    assert record(tmp_path, script).stdout == "still mine"
    assert summary(tmp_path)["vitals"][-1]["run_queue_ns"] is not None


@pytest.mark.parametrize(
    ("driver", "settings", "state"),
    [
        (1, {"FAKE_STATE": f"1 1100 88 {0x48}"}, (1100, 88, "temperature")),
        (1, {"FAKE_STATE": f"1 1980 50 {0x1}"}, (1980, 50, "none")),
        (1, {"FAKE_STATE": f"1 900 50 {0x4 | 0x8}"}, (900, 50, "power, hardware")),
        (1, {"FAKE_STATE": "0 1980 50 0"}, (None, None, None)),
        (1, {"FAKE_STATE": "hang"}, (None, None, None)),
        (1, {"LD_LIBRARY_PATH": ""}, (None, None, None)),
        (2, {"FAKE_STATE": "5 800 70", "ASCEND_RT_VISIBLE_DEVICES": "4,5"}, (800, 70, None)),
        (2, {"FAKE_STATE": "1 800 70", "ASCEND_RT_VISIBLE_DEVICES": "1"}, (None, None, None)),
    ],
)
def test_the_devices_state_comes_from_its_management_library(tmp_path, driver, settings, state):
    libraries = ":".join(str(PROGRAMS / name) for name in ("cuda", "nvml", "dcmi"))
    script = SETUP + WATCHING.format(driver=driver)
    assert record(tmp_path, script, env={"LD_LIBRARY_PATH": libraries} | settings).stderr == ""
    (step,) = summary(tmp_path)["vitals"]
    assert (step["clock_mhz"], step["celsius"], step["throttled_by"]) == state
