"""Views show folders of /sandbox under /mnt too."""

import errno
import os

import pytest

from support.gvisor import runsc_is_debians
from support.held import Held
from support.mounts import PRIVATE

VIEWS = [{"name": "data", "folder": "kept"},
         {"name": "tools", "folder": ".t", "read_only": True, "local_locks": True}]


def test_a_view_is_the_same_folder_at_a_real_path(held):
    held.call("Acquire", views=VIEWS)
    held.call("WriteFile", path="/mnt/data/in/a", content="one ")
    held.call("WriteFile", path=".t/b", content="two ")
    assert held.shell("cd -P /mnt/data; mv in/a a; rmdir in; cat ~/kept/a /mnt/tools/b; pwd") \
        == "one two /mnt/data\n"
    assert held.refusal("WriteFile", path="/mnt/tools/b").error_number == errno.EROFS
    assert "Read-only" in held.run("mkdir /mnt/more").stderr
    assert held.shell("rm -rf kept; echo again > /mnt/data/a; ls kept") == "a\n"


def test_views_outlast_a_restore_and_are_in_a_fork(held):
    held.call("Acquire", views=VIEWS)
    held.shell("echo first > /mnt/data/a")
    held.call("Checkpoint")
    held.shell("echo second > /mnt/data/a")
    held.call("Restore")
    fork = Held(held.site)
    held.call("Fork", new_sandbox=fork.key)
    assert fork.shell("echo more >> /mnt/data/a; cat kept/a") == "first\nmore\n"
    assert held.shell("cat /mnt/data/a") == "first\n"
    fork.call("Release")


@pytest.mark.both_stores
def test_only_acquire_changes_views_and_they_are_stored(site):
    broker = site.serve()
    held = Held(site)
    held.shell("mkdir kept; echo old > kept/a")
    assert held.caller.refusal("Jobs/Run", sandbox=held.key, shell="true", views=VIEWS).code \
        == "sandbox.profile_mismatch"
    held.call("Acquire", views=VIEWS)
    held.call("Acquire")
    assert held.shell("cat /mnt/data/a") == "old\n"
    broker.stop()
    site.serve()
    assert Held(site, key=held.key).shell("cat /mnt/data/a") == "old\n"


def test_a_link_or_a_file_in_the_folders_place_is_not_shown(held):
    held.shell("ln -s /usr kept; touch .t")
    held.call("Acquire", views=VIEWS)
    assert held.shell("find /mnt -mindepth 2") == ""


def test_a_profiles_folder_keeps_its_place_and_its_rights(site):
    if os.geteuid() != 0:
        pytest.skip("it needs root, to give the worker a /mnt of its own")
    site.write("mnt/data/a", "the host's\n")
    site.prefix = [*PRIVATE, "sh", "-c", 'mount --bind "$0" /mnt && exec "$@"', site.home / "mnt"]
    site.serve("schema_version: 1\nenforcement: best_effort\n"
               "profiles: {default: {mounts: [{path: /mnt/data, access: read_write}]}}")
    site.output("policy", "confirm")
    if "Landlock" in site.command("run", "true").err:
        pytest.skip("it needs Landlock")
    held = Held(site)
    held.shell("ln -s /mnt/data .t")
    held.call("Acquire", views=[*VIEWS, {"name": "beside", "folder": "b"}])
    done = held.run("touch /mnt/beside/x; ls b; rm /mnt/data/a .t/a; cat /mnt/data/a")
    assert done.stdout == "x\nthe host's\n"


@pytest.mark.parametrize("views", [
    [{"name": "a", "folder": ".."}], [{"name": "a/b", "folder": "a"}], [{"name": "a"}],
    [{"name": "a" * 65, "folder": "a"}], VIEWS * 2,
    [{"name": str(number), "folder": "a"} for number in range(9)],
])
def test_bad_views_are_refused(shared, views):
    assert Held(shared).refusal("Acquire", views=views).target == "views"


def test_views_need_a_held_sandbox(shared):
    assert shared.caller().refusal("Jobs/Run", shell="true", views=VIEWS).target == "views"


def test_a_lock_holds_at_every_path_of_its_file(held):
    held.call("Acquire", views=VIEWS, login="ann")
    paths = "/sandbox/kept/a /mnt/data/a /home/ann/kept/a"
    assert held.shell(f"""
        for other in {paths}; do flock /mnt/data/a flock -n $other true || echo refused; done
        flock /sandbox/b flock -n /home/ann/b true || echo refused""") == "refused\n" * 4


@pytest.mark.parametrize("local_locks", [False, True])
def test_a_read_only_view_shares_its_folders_locks_wherever_it_can(held, local_locks):
    shares = held.site.isolation != "gvisor" or not runsc_is_debians()
    held.call("Acquire", views=[{"name": "tools", "folder": "t", "read_only": True,
                                 "local_locks": local_locks or not shares}])
    held.shell("sleep 600 > /dev/null 2>&1 &")
    for _ in range(2):
        assert held.run("flock t/a flock -n /mnt/tools/a true").exit_code == int(shares)
        assert "Read-only" in held.run("touch /mnt/tools/a").stderr
        held.call("Stop")
