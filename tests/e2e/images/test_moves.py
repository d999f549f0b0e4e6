"""A worker that drains moves its held sandboxes, and a kill at any step loses none."""

import os
import shutil

import pytest

from support.gvisor import count, counter_start, needs_gvisor, without_pipes
from support.held import Held, folders_of
from support.images import ImageSite, SubordinateSite, run
from support.product import NOBODY, PATIENCE, wait_for
from support.registry import Fleet

FILL = ("mkdir -p d/empty; echo text > d/a; ln d/a hard; ln -s d/a soft; mkfifo pipe; "
        "chmod 640 d/a; touch -d '2020-01-02 03:04:05' d/a; head -c 300000 /dev/urandom > big; "
        "truncate -s 100G d/holes d/data; echo middle >> d/data; truncate -s 200G d/data")
LOOK = ("find . ! -type d | sort | xargs stat -c '%n %F %a %h %u %s %Y'; find . -type d; "
        "md5sum big; dd if=d/data bs=1K skip=100M count=1 status=none | md5sum")
PUSH_STEPS = ["POST /v2/fleet/blobs", "PUT /v2/fleet/manifests"]
PULL_STEPS = ["GET /v2/fleet/manifests", "GET /v2/fleet/blobs"]


@pytest.fixture
def fleet(site, registry):
    with Fleet(site, registry, "bounds: {lease: 3s, result_retention: 5s}") as made:
        made.first = made.add_host()
        made.held = Held(site)
        made.held.shell(without_pipes(FILL))
        made.files = made.held.shell(LOOK)
        yield made


def assert_whole_and_only_on(fleet, host, *others):
    assert fleet.site.shell(LOOK, "--sandbox", fleet.held.key) == fleet.files
    assert len(folders_of(host)) == 1
    wait_for(lambda: not any(map(folders_of, others)))


@pytest.mark.both_stores
def test_sandboxes_move_with_their_checkpoints_forks_and_images(fleet, site, layout):
    held, fork, imaged = fleet.held, Held(site), Held(site)
    held.call("Checkpoint", name="start")
    held.call("Fork", new_sandbox=fork.key)
    held.shell("rm big")
    fork.shell("rm -r d; echo own > own")
    site.add("box", layout)
    imaged.shell("rm -r /opt/old; mkdir /opt/old; echo mine > /mine; chown 500 /mine || true",
                 image="box")
    owner = imaged.shell("stat -c %u /mine")

    second = fleet.add_host()
    assert fleet.first.daemon.stop() == 0
    assert not folders_of(fleet.first)
    site.remove_when_free("box")

    assert imaged.shell("cat /mine; ls /opt/old; stat -c %u /mine") == f"mine\n{owner}"
    assert fork.shell("ls") == "big\nhard\nown\npipe\nsoft\n"
    held.shell("! test -e big")
    held.call("Restore", name="start")
    assert held.shell(LOOK) == fleet.files
    assert len(folders_of(second)) == 3
    wait_for(lambda: not fleet.registry.tags("fleet"))


def test_a_sandbox_waits_in_the_registry_while_there_is_no_worker(fleet):
    fleet.first.daemon.stop()
    fleet.restart_broker()
    job_id = fleet.site.submit(LOOK, "--sandbox", fleet.held.key)
    second = fleet.add_host()
    assert fleet.site.wait(job_id)["stdout"] == fleet.files

    second.daemon.stop()
    fleet.start_worker(fleet.first)
    assert_whole_and_only_on(fleet, fleet.first, second)


@needs_gvisor
def test_a_gvisor_sandbox_moves_only_to_a_worker_that_has_gvisor(site, registry):
    with Fleet(site, registry) as fleet:
        first = fleet.add_host()
        held = counter_start(site)
        assert count(held).stdout == "0 0"
        plain = fleet.enter_context(ImageSite())
        plain.environment["SANDGATE_RUNSC"] = "/nonexistent"
        fleet.start_worker(plain)
        assert first.daemon.stop() == 0

        job_id = held.submit("true")
        fleet.add_host()
        result = held.result_of(job_id)
        assert (result.enforced.isolation, result.processes_lost) == ("gvisor", ""), result
        assert count(held).stdout == "1 1" and not folders_of(plain)


def test_a_sandbox_that_is_released_in_the_registry_is_deleted_there(fleet):
    fleet.first.daemon.stop()
    assert fleet.registry.tags("fleet")
    fleet.add_host()
    fleet.held.call("Release")
    wait_for(lambda: not fleet.registry.tags("fleet"))


@pytest.mark.parametrize("step", PUSH_STEPS)
def test_a_worker_that_is_killed_while_it_pushes_still_has_the_sandbox(fleet, step):
    second = fleet.add_host()
    with fleet.registry.holding(step) as await_step:
        fleet.first.daemon.process.terminate()
        await_step()
        fleet.first.daemon.kill()
    fleet.start_worker(fleet.first)
    assert_whole_and_only_on(fleet, fleet.first, second)


def test_a_worker_that_is_killed_before_it_removes_its_copy_does_so_later(fleet):
    [folder] = folders_of(fleet.first)
    second = fleet.add_host()
    with fleet.registry.holding(PUSH_STEPS[-1]) as await_step:
        fleet.first.daemon.process.terminate()
        await_step()
        run("cp", "-a", folder, fleet.first.home / "copy")
    fleet.first.daemon.process.wait(PATIENCE)
    fleet.held.shell("echo newer > big")
    fleet.files = fleet.held.shell(LOOK)

    shutil.move(fleet.first.home / "copy", folder)
    fleet.start_worker(fleet.first)
    assert_whole_and_only_on(fleet, second, fleet.first)


@pytest.mark.parametrize("step", PULL_STEPS)
def test_a_worker_that_is_killed_while_it_pulls_leaves_the_sandbox_to_another(fleet, step):
    fleet.first.daemon.stop()
    second = fleet.add_host()
    with fleet.registry.holding(step) as await_step:
        job_id = fleet.site.submit("true", "--sandbox", fleet.held.key)
        await_step()
        second.daemon.kill()
    fleet.site.wait(job_id)
    third = fleet.add_host()
    assert_whole_and_only_on(fleet, third)
    fleet.start_worker(second)
    assert_whole_and_only_on(fleet, third, fleet.first, second)


@pytest.mark.both_stores
def test_a_broker_that_is_killed_during_each_half_loses_nothing(fleet):
    second = fleet.add_host()
    with fleet.registry.holding(PUSH_STEPS[-1]) as await_step:
        fleet.first.daemon.process.terminate()
        await_step()
        fleet.broker.kill()
    fleet.restart_broker()
    assert fleet.first.daemon.process.wait(PATIENCE) == 0

    with fleet.registry.holding(PULL_STEPS[-1]) as await_step:
        fleet.site.submit("true", "--sandbox", fleet.held.key)
        await_step()
        fleet.broker.kill()
    fleet.restart_broker()
    assert_whole_and_only_on(fleet, second, fleet.first)


def test_a_sandbox_stays_on_its_disk_if_the_registry_is_away(fleet):
    fleet.registry.cleanup.close()
    fleet.first.daemon.stop()
    assert "stays on this worker's disk" in fleet.first.daemon.log
    fleet.start_worker(fleet.first)
    assert_whole_and_only_on(fleet, fleet.first)


@pytest.mark.parametrize("kind", [lambda: ImageSite(NOBODY), SubordinateSite],
                         ids=["ordinary-user", "subordinate"])
def test_sandboxes_move_between_root_and_an_ordinary_user(fleet, site, layout, kind):
    if os.geteuid() != 0:
        pytest.skip("it runs only as root")
    if site.isolation == "gvisor":
        pytest.skip("these ordinary users have no cgroup, which gVisor needs")
    site.add("box", layout)
    imaged, look = Held(site), LOOK.replace(" %u", "")
    imaged.shell("echo mine > /mine; rm /opt/old/note; chmod 0 /mine", image="box")
    files = fleet.held.shell(look)
    fleet.held.call("Checkpoint")

    host = fleet.first
    for fleet.make_host in (kind, ImageSite):
        host.daemon.stop()
        host = fleet.add_host()
        fleet.held.shell("rm -r d; echo more >> big")
        fleet.held.call("Restore")
        assert fleet.held.shell(look) == files
        assert imaged.shell("cat /mine; touch /mine; ls /opt/old") == "mine\n"
