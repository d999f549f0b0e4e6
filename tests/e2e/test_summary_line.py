"""The last line of a test run counts every outcome."""

import shutil
import subprocess
import sys

from support.product import PROJECT

SAMPLE = """
import pytest

def test_passes(): pass
def test_fails(): assert False
def test_has_an_error(no_such_fixture): pass

@pytest.mark.parametrize("number", range(3))
def test_skips(number): pytest.skip("on purpose")
"""


def test_the_last_line_counts_passes_failures_and_skips(tmp_path):
    shutil.copy(PROJECT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, text=True,
                          capture_output=True, env={})
    assert done.stdout.splitlines()[-1] == "1 passed, 2 failed, 3 skipped"
