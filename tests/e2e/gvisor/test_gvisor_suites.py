"""The other suites' tests again, with every job under gVisor."""

import os
import re
import subprocess
import sys

import pytest

from support.gvisor import RUNSC, needs_gvisor
from support.product import PROJECT

pytestmark = needs_gvisor

E2E = PROJECT / "tests/e2e"
SUITES = ["sandbox", "limits", "held", "images", "judging", "profiles", "e2b", "gvisor",
          "python/frameworks"]
FILES = [str(path.relative_to(E2E)) for suite in SUITES
         for path in sorted(E2E.glob(f"{suite}/test_*.py")) if not path.samefile(__file__)]
QUICK_FILES = ["sandbox/test_view.py", "sandbox/test_limits.py", "held/test_sessions.py",
               "held/test_views.py", "images/test_image_jobs.py", "images/test_held_users.py",
               "images/test_user_changes.py",
               "held/test_day.py::test_an_empty_write_to_a_terminal_returns"]
RELEASES = {"debian": RUNSC, "later": PROJECT / "build-tools/runsc/runsc"}


def pytest_generate_tests(metafunc):
    """gVisor's own tests choose their isolation, so they are repeated only for the later runsc."""
    runs = [(name, "debian") for name in QUICK_FILES]
    if metafunc.config.getoption("full"):
        runs = [(name, release) for name in FILES for release in RELEASES
                if release == "later" or not name.startswith("gvisor/")]
    metafunc.parametrize("name, release", runs)


@pytest.mark.timeout(3000)
def test_under_gvisor(name, release):
    if not os.path.exists(RELEASES[release]):
        pytest.skip("that runsc is not installed; tests/run --full builds it with micromamba's Go")
    options = [] if name.startswith("gvisor/") else ["--gvisor"]
    settings = {"SANDGATE_RUNSC": str(RELEASES[release]), "SANDGATE_TEST_PATIENCE": "500"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:xdist", "--timeout=1500", *options, E2E / name],
        env={**os.environ, **settings}, cwd=PROJECT,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    if re.search(r"^0 passed, 0 failed", done.stdout, re.MULTILINE):
        pytest.skip("all of its tests are skipped under gVisor")
