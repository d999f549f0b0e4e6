"""Saved processes end with the right under which they were started, wherever they are kept."""

import fcntl
import os

import pytest

from support.gvisor import needs_gvisor
from support.held import Held, folders_of
from support.product import ROLES, wait_for

pytestmark = needs_gvisor

EVERYTHING = 'sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}'


def has_sleeper(held):
    return "sleep" in held.shell("cat /proc/[0-9]*/comm; true")


def users_of(site, *roles):
    """They all reach the same sandbox, each with a token of its own."""
    return [Held(site, site.token(role, "both"), "k") for role in roles]


def first_token_revoke(site):
    site.output("token", "revoke", min(one["token_id"] for one in site.listing("token", "list")))


def test_in_a_stopped_sandbox_and_in_its_checkpoints(site):
    site.serve(ROLES, slots=1)
    careless, latest = users_of(site, "agent", "agent")
    careless.call("Acquire", isolation="gvisor")
    careless.shell("sleep 1003 &")
    latest.call("Checkpoint")
    latest.call("Stop")
    first_token_revoke(site)

    assert not has_sleeper(latest)
    latest.call("Restore")
    assert "policy" in latest.run("true").processes_lost
    assert not has_sleeper(latest)


@pytest.mark.both_stores
def test_if_the_right_goes_while_no_broker_runs(site):
    policy = ROLES + "    passing: {%s}\nbounds: {lease: 3s}"
    broker = site.serve(policy % EVERYTHING, slots=1)
    tokens = [site.token(role, "both") for role in ("passing", "agent")]
    careless, latest = (Held(site, token, "k") for token in tokens)
    careless.call("Acquire", isolation="gvisor")
    careless.shell("sleep 1003 &")
    assert has_sleeper(latest) and broker.stop() == 0

    site.serve(policy % "sandbox: {allow: false}", slots=1)
    assert not has_sleeper(Held(site, tokens[1], "k"))


def test_in_a_checkpoint_of_a_sandbox_that_has_since_run_on_the_hosts_kernel(site):
    site.serve(ROLES + f"    wary: {{{EVERYTHING}, isolation: gvisor}}", slots=1)
    careless, plain, latest = users_of(site, "wary", "agent", "wary")
    plain.shell("true")
    careless.shell("sleep 1003 &")
    careless.call("Checkpoint")
    assert plain.run("true").enforced.isolation == "sandbox"
    first_token_revoke(site)

    latest.call("Restore")
    assert not has_sleeper(latest)


def test_in_a_fork_that_was_asked_for_before_they_started(site):
    site.serve(ROLES, slots=1)
    careless, latest, forker, fork = users_of(site, *["agent"] * 4)
    fork.key = "fork"
    latest.call("Acquire", isolation="gvisor")
    lock = os.open(folders_of(site)[0], os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        forker.caller.send("Sandboxes/Fork", sandbox="k", new_sandbox=fork.key)
        wait_for(lambda: fork.state)
        careless.shell("sleep 1003 &")
    finally:
        os.close(lock)
    wait_for(lambda: all(job["state"] == "finished" for job in site.listing("jobs")))
    assert has_sleeper(fork)
    first_token_revoke(site)
    wait_for(lambda: fork.state == "stopped")
    assert not has_sleeper(fork)


def test_in_a_fork_that_was_made_during_a_notebooks_first_cell(site):
    site.serve(ROLES, slots=1)
    careless, latest, fork = users_of(site, *["agent"] * 3)
    fork.key = "fork"
    latest.call("Acquire", isolation="gvisor")
    careless.caller.call("Jobs/Submit", sandbox="k", language="python", session="main",
                         code="import os; os.system('setsid -f sleep 1003; touch begun; sleep 99')")
    latest.await_file("begun")
    latest.call("Fork", new_sandbox=fork.key)
    assert has_sleeper(fork)
    first_token_revoke(site)
    wait_for(lambda: fork.state == "stopped")
    assert not has_sleeper(fork)
