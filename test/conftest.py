"""Settings and fixtures of every test."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from stalls import StallWatcher, blame_fault

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Localhost discovery finds only 32 processes in a domain, so each worker has its own.
if WORKER := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["ROS_DOMAIN_ID"] = str(
        (int(os.environ.get("ROS_DOMAIN_ID", 40)) + int(WORKER[2:])) % 100
    )

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whatever modules are loaded, which would make the
# examples depend on the tests that a worker ran before. It has no setting for that.
providers._get_local_constants = providers.Constants

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def public_data():
    """Public demonstrations, bags and URDFs, which lie outside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not beside the checkout")
    return folder


@pytest.fixture(scope="module")
def browser():
    """A real Chromium, which calls nobody."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def probe(tmp_path):
    """A ROS node that starts processes, watches them, and ends them after the test."""
    pytest.importorskip("rclpy")
    from ros_tools import Probe

    probe = Probe(tmp_path)
    yield probe
    probe.close()


@pytest.fixture
def stalls(tmp_path):
    """Watches the machine during a test that needs it to run in real time."""
    watcher = StallWatcher(tmp_path / "stalls.log")
    yield watcher
    watcher.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Tell a real-time test that failed from one whose machine did not keep time."""
    try:
        return (yield)
    except AssertionError:
        fixtures = getattr(item, "funcargs", {})
        if "stalls" in fixtures and "probe" in fixtures:
            blame_fault(fixtures["stalls"].seen(), fixtures["probe"].unexpected.values())
        raise
