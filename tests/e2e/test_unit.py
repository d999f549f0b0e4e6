"""The CUnit tests, each counted on its own."""

import subprocess

import pytest

from support.product import BUILD

UNIT = BUILD / "tests/unit-tests"


@pytest.mark.parametrize("name", subprocess.check_output([UNIT, "--list"], text=True).split())
def test_unit(name):
    assert subprocess.run([UNIT, name], env={"UBSAN_OPTIONS": "halt_on_error=1"}).returncode == 0
