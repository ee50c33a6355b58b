import functools
import shutil
import signal

import pytest

pytest.register_assert_rewrite("support", "recording")

from support import generate_ascend  # noqa: E402

# The first four are the inputs of the expected tables.
ASCEND_INPUTS = {
    "clean": "--ranks 4 --steps 3 --seed 1 --slow-rank 2 --slow-range attention",
    "messy": "--ranks 4 --steps 3 --ranges-per-step 20 --seed 2 --messy",
    "slow8": "--ranks 8 --steps 4 --ranges-per-step 20 --seed 3 --slow-rank 5 --slow-range mlp",
    "slow104": "--ranks 104 --steps 2 --ranges-per-step 10 --seed 4 --slow-rank 77"
    " --slow-range mlp",
    "small": "--ranks 2 --steps 2 --ranges-per-step 10",
}


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, so a test that sends it would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """Maps a name in ASCEND_INPUTS to a folder that must not be changed."""
    return functools.cache(
        lambda name: generate_ascend(tmp_path_factory.mktemp(name), ASCEND_INPUTS[name])
    )


@pytest.fixture
def ascend(generated, tmp_path):
    """Two ranks and two steps, to change at will."""
    return shutil.copytree(generated("small"), tmp_path / "profiles")
