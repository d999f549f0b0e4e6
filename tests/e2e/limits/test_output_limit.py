"""The output of one job."""

import subprocess

import pytest

from limits.trial import GIB, KIB, MIB
from support.product import ROLES

WRITER = "yes 0123456789 | head -c %d"


def profile(max_output):
    return ROLES + f"profiles: {{default: {{resources: {{max_output: {max_output}B}}}}}}"


@pytest.mark.parametrize("is_raised", [False, True], ids=["by default", "raised"])
def test_all_up_to_the_limit_is_kept(trial, is_raised):
    limit = (GIB if trial.is_full else 20 * MIB) if is_raised else 16 * MIB
    site = trial.open(profile(limit) if is_raised else ROLES)
    client = site.start("run", "--shell", WRITER % trial.amount(limit))
    assert subprocess.check_output("cksum", stdin=client.stdout) \
        == subprocess.check_output(f"{WRITER % limit} | cksum", shell=True)
    assert client.wait() == (0 if trial.fits else 137)
    assert (b"--max-output" in client.stderr.read()) == (not trial.fits)


def test_how_far_a_profile_may_raise_it(trial, site):
    site.write(site.config, profile(trial.amount(GIB)))
    done = site.command("policy", "check")
    assert (done.returncode == 0) == trial.fits
    assert trial.fits or ("max_output" in done.err and f"at most {GIB // KIB}" in done.err)
