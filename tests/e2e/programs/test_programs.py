"""An installed program gives the same output on the host, in a new sandbox and in a held one."""

import os
import pwd
import subprocess

import pytest

from commands import FULL, QUICK
from support.held import Held
from support.product import NOBODY, PATIENCE, Site

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def output_on_host(script):
    """Root runs it as an ordinary user, and with no network."""
    is_root = os.geteuid() == 0
    prefix = ["unshare", "--net", f"--setuid={NOBODY}", f"--setgid={NOBODY}"] if is_root else []
    user = pwd.getpwuid(NOBODY if is_root else os.geteuid()).pw_name
    with Site(NOBODY if is_root else None) as site:
        home = site.write("home/.keep", "").parent
        variables = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": home, "USER": user, "LOGNAME": user}
        done = subprocess.run([*prefix, "bash", "-c", script], env=variables, cwd=home, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0 and done.stdout.strip(), done.stderr
    return done.stdout


@pytest.mark.parametrize("name", {**QUICK, **FULL})
def test_a_program_behaves_as_on_its_host(shared, request, name):
    if name in FULL and not request.config.getoption("full"):
        pytest.skip("its package is installed only with --full")
    script = "set -e; " + {**QUICK, **FULL}[name]
    expected = output_on_host(script)

    held = Held(shared)
    assert shared.shell(script, f"--env=PATH={PATH}") == expected
    assert held.shell(script, env={"PATH": PATH}) == expected
    held.call("Release")
