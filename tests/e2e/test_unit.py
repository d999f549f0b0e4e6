"""The CUnit tests, each counted on its own."""

import subprocess

import pytest

from support.product import BUILD

PROGRAMS = [BUILD / f"tests/{name}-tests" for name in ("unit", "store", "queue", "lifecycle")]
TESTS = {name: program for program in PROGRAMS
         for name in subprocess.check_output([program, "--list"], text=True).split()}


@pytest.mark.parametrize("name", TESTS)
def test_unit(name):
    done = subprocess.run([TESTS[name], name], env={"UBSAN_OPTIONS": "halt_on_error=1"})
    assert done.returncode == 0
