"""Get, Update, Pause, Measure and GetAccessToken."""

import os
import signal

import pytest

from support.held import Held, is_growing
from support.product import ROLES, descendants, wait_for

CALLS = ["Get", "Update", "Pause", "Measure", "GetAccessToken"]


@pytest.mark.parametrize("method", CALLS)
def test_none_makes_a_sandbox_or_reaches_anothers(shared, method):
    mine = Held(shared)
    mine.call("Acquire")
    stranger = Held(shared, shared.token("owner", f"stranger-{method}"), mine.key)
    assert stranger.refusal(method).code == "sandbox.not_found"
    assert stranger.state is None
    mine.call("Release")


def test_labels_are_added_replaced_dropped_and_bounded(held):
    held.call("Acquire", labels={"a": "1", "b": "2"})
    held.call("Update", labels={"b": "3", "c": "x" * 40_000}, drop_labels=["a"])
    assert held.refusal("Update", labels={"d": "x" * 40_000}).target == "labels"
    labels = held.call("Get").labels
    assert (sorted(labels), labels["b"]) == (["b", "c"], "3")


def is_suspended(pid):
    try:
        with open(f"/proc/{pid}/stat") as facts:
            return ") T " in facts.read()
    except OSError:
        return False


def test_a_pause_suspends_processes_until_the_next_use(site):
    site.serve()
    held = Held(site)
    held.call("Acquire", lifetime_seconds=999)
    ticks = held.ticker_start()
    paused = held.call("Pause")
    assert (paused.paused, paused.state, paused.expires_at) == (True, "running", "")
    wait_for(lambda: not is_growing(ticks))
    assert held.call("Get").paused and not is_growing(ticks)
    held.shell("true")
    assert not held.call("Get").paused
    wait_for(lambda: is_growing(ticks))


@pytest.mark.parametrize("text, fields", [
    ("sleep 999 & until grep -q sleep /proc/$!/comm; do :; done", {}),
    ("exec sleep 999", {"reports_process_id": True}),
])
def test_a_job_that_starts_late_does_not_undo_a_pause(site, text, fields):
    site.serve(slots=0)
    worker = site.worker()
    wait_for(lambda: site.status().get("workers"))
    held = Held(site)
    held.call("Acquire")
    held.call("Stop")
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        held.submit(text, **fields)
        held.call("Pause")
    finally:
        os.kill(worker.pid, signal.SIGCONT)
    wait_for(lambda: any(map(is_suspended, descendants(worker.pid))))
    assert held.call("Get").paused


def test_measuring_needs_its_tool(site):
    site.serve(ROLES + "    blind: {sandbox: {allow: true}, profiles: {allow: '*'}, "
                       "tools: {allow: '*', deny: [list_dir]}}")
    blind, seeing = Held(site, site.token("blind")), Held(site)
    blind.call("Acquire")
    assert "list_dir" in blind.refusal("Measure").message
    seeing.shell("head -c 1000000 /dev/zero > file")
    assert 1_000_000 <= seeing.call("Measure").disk_bytes < 2_000_000


@pytest.mark.both_stores
def test_lifetimes_labels_and_access_tokens_outlast_the_broker(site):
    broker = site.serve()
    kept, brief = Held(site), Held(site)
    before = kept.call("Acquire", labels={"a": "b"}, lifetime_seconds=999, at_expiry="pause")
    secret = kept.call("GetAccessToken").secret
    brief.call("Acquire", lifetime_seconds=1)
    broker.stop()
    site.serve()
    kept, brief = Held(site, key=kept.key), Held(site, key=brief.key)
    after = kept.call("Get")
    assert (after.expires_at, after.at_expiry, after.labels) \
        == (before.expires_at, "pause", {"a": "b"})
    assert kept.call("GetAccessToken").secret == secret
    wait_for(lambda: brief.state is None)


@pytest.mark.parametrize("fields", [
    {"login": "../x"}, {"login": "a:b"}, {"login": "a\nroot"}, {"login": "root"},
    {"login": "x" * 99}, {"at_expiry": "explode"}, {"only_hosts": ["a b"]},
], ids=str)
def test_bad_settings_make_no_sandbox(shared, fields):
    held = Held(shared)
    assert held.refusal("Acquire", **fields).category == "invalid"
    assert held.state is None


def test_a_login_gives_a_user_a_home_and_a_boot_id(held):
    held.call("Acquire", login="ada")
    assert held.shell("touch /home/ada/f; whoami; echo ~; ls /sandbox") == "ada\n/home/ada\nf\n"
    before = held.shell("cat /proc/sys/kernel/random/boot_id")
    held.call("Pause", stop=True)
    assert held.shell("cat /proc/sys/kernel/random/boot_id") != before
