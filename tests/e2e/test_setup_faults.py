"""Each call that builds a sandbox is made to fail in turn. No job runs, and nothing is left."""

import os
import re
import shutil

import pytest

from support.cage import Cage
from support.mounts import after_mounting
from support.product import BUILD, PROGRAMS

SHARES = 4


@pytest.mark.parametrize("share", range(SHARES))
def test_a_failed_step_never_runs_the_job_and_leaks_nothing(site, share):
    cage = Cage(site)
    site.programs = site.home / "bin"
    site.programs.mkdir()
    for name in PROGRAMS:
        shutil.copy(BUILD / name, site.programs)
    shutil.copy(BUILD / "tests/faulty-launcher", site.programs / "sandgate-launcher")
    site.write("repo/file", "")
    site.write(site.config, "schema_version: 1\nprofiles: {default: {access: development, "
                            f"workspaces: [{site.home}/repo]}}}}")
    site.output("policy", "confirm")
    run_log = site.write("run_log", bytes(65536))
    job = ["run", "--cpus", "1", "echo", "ran"]

    assert site.output(*job, env={"FAULT_LOG": str(run_log)}) == "ran\n"
    places = sorted(set(re.findall(r"\w+@-?\d+", run_log.read_text("latin-1"))))
    assert len(places) > 40

    for place in places[share::SHARES]:
        done = site.command(*job, env={"FAULT_PLACE": place})
        assert (done.returncode, done.out) == (125, ""), place
        assert re.search(r"\[(sandbox\.\w+|job\.path_failed)\]", done.err), place
        assert not cage.processes() and not cage.cgroups(), place
        assert not list(site.home.glob("sandgate-*")), place


@pytest.mark.parametrize("device", ["null", "urandom"])
def test_a_file_in_place_of_a_host_device_is_never_shown(site, device):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    site.write("impostor", "thrown away")
    site.prefix = after_mounting(f"mount --bind impostor /dev/{device}")
    done = site.command("run", "head", "-c", "11", f"/dev/{device}")
    assert (done.returncode, done.out) == (125, "")
    assert "is not a device" in done.err


def test_the_next_start_removes_the_cgroups_of_a_killed_launcher(site):
    cage = Cage(site)
    for folder in cage.folders:
        (folder / "sandgate.jobs-leftover/lane-0").mkdir(parents=True)
    site.output("run", "true")
    assert not cage.cgroups()
