"""Sandboxes follow their state folder when the broker and the worker are split or joined."""

import pytest

from baselines import state
from baselines.surface import BASELINES
from support.held import Held, folders_of
from support.product import ROLES, Site, wait_for
from support.spy import Spy

CONFIG = ROLES + "environments: {other: {}}\n"


def split(site, *arguments, token=None):
    """A broker with no slots, and one worker that has registered with it."""
    broker = site.serve(slots=0)
    worker = site.worker(*arguments, token=token)
    wait_for(lambda: site.status()["workers"])
    return broker, worker


def make(site, key):
    site.shell(f"echo {key} > f", f"--sandbox={key}")


def assert_resumed(site, *keys):
    assert [site.shell("cat f", f"--sandbox={key}").strip() for key in keys] == list(keys)


@pytest.mark.both_stores
def test_they_resume_after_a_split_and_after_joining_again(site):
    broker = site.serve(CONFIG)
    for key in "used", "forked", "released", "untouched":
        make(site, key)
    site.output("sandbox", "checkpoint", "used")
    broker.stop()

    broker, worker = split(site)
    site.shell("rm f", "--sandbox=used")
    site.output("sandbox", "restore", "used")
    site.output("sandbox", "fork", "forked", "fork")
    site.output("sandbox", "release", "released")
    make(site, "later")
    assert_resumed(site, "used")
    wait_for(lambda: len(folders_of(site)) == 5)
    worker.stop()
    broker.stop()

    site.serve()
    assert_resumed(site, "used", "forked", "untouched", "later")
    assert site.shell("cat f", "--sandbox=fork") == "forked\n"


def test_those_of_the_last_release_resume(account_site):
    answers = state.unpack(account_site, BASELINES / "state-0.1.0.tar.xz")
    split(account_site)
    assert account_site.shell("cat link", "--sandbox=work", token=answers["secrets"]["ci"]) \
        == "second\n"


@pytest.mark.parametrize("how", ["token", "scratch"])
def test_they_resume_under_a_worker_with_a_token_or_a_scratch_folder(site, how):
    arguments = [f"--scratch={site.home}/scratch"] if how == "scratch" else []
    broker = site.start("serve", "--drain-time=1ms", *arguments)
    wait_for(lambda: site.command("run", "--sandbox=k", "--shell", "echo k > f").returncode == 0)
    token = site.output("token", "create", "--name=w", "--worker=default").strip()
    site.end(broker)

    split(site, *arguments, token=token if how == "token" else None)
    assert_resumed(site, "k")


def test_a_running_worker_takes_over_from_one_that_exits(site):
    _, first = split(site)
    make(site, "k")
    site.worker()
    wait_for(lambda: len(site.status()["workers"]) == 2)
    first.stop()
    assert_resumed(site, "k")


def test_no_worker_of_another_environment_or_folder_takes_them(site):
    broker = site.serve(CONFIG)
    make(site, "k")
    [folder] = folders_of(site)
    tokens = {name: site.output("token", "create", f"--name={name}", f"--worker={name}").strip()
              for name in ("default", "other")}
    broker.stop()

    site.serve(CONFIG + "bounds: {lease: 2s}", slots=0)
    site.worker(token=tokens["other"])
    with Site() as elsewhere:
        elsewhere.serve().stop()
        elsewhere.worker(f"--broker=ipc://{site.state}/broker.sock", token=tokens["default"])
        wait_for(lambda: len(site.status()["workers"]) == 2)
        assert Held(site, key="k").refusal("ListDir").code == "sandbox.worker_away"

    assert folders_of(site) == [folder]
    site.worker()
    wait_for(lambda: site.command("run", "--sandbox=k", "--", "true").returncode == 0)
    assert_resumed(site, "k")


def test_the_local_shelf_cannot_be_claimed_by_its_name(site):
    broker = site.serve(CONFIG)
    make(site, "k")
    broker.stop()
    site.serve(CONFIG + "bounds: {lease: 1s}", slots=0)
    Spy(site, shelf={"shelf_id": "spy", "count_max": 9, "vacant_ids": ["embedded", "h_wrong"],
                     "vacant_local_id": "h_wrong"})
    assert Held(site, key="k").refusal("ListDir").code == "sandbox.worker_away"
    assert [row["shelf"] for row in site.query("SELECT shelf FROM sandboxes")] \
        == ["default/embedded"]
