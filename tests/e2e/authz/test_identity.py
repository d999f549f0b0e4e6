"""Who gets in, and what a denial looks like."""

import os
import shutil

import pytest

from support.product import NOBODY, ROLES, Site, free_port, wait_for
from support.spy import Spy


def test_a_guest_gets_a_friendly_denial_and_no_worker_hears(site):
    site.serve(ROLES, slots=0)
    spy = Spy(site)
    done = site.command("run", "--", "echo", "hi", token=site.token("guest"))
    assert (done.returncode, done.out) == (77, "")
    assert done.err.splitlines() == [
        "sandgate: Sandbox execution is not permitted for your role (guest).",
        "sandgate: Ask an administrator for a role that may use the sandbox. [authz.denied]"]
    spy.assert_heard_nothing()
    denials = wait_for(lambda: site.query("SELECT * FROM audit WHERE outcome = 'denied'"))
    assert [(record["principal"], record["rule"]) for record in denials] \
        == [("guest", "authorization.roles.guest.sandbox.allow")]


def test_no_token_a_wrong_token_an_unknown_role_and_a_missing_policy(site):
    url = f"tcp://127.0.0.1:{free_port()}"
    broker = site.serve(ROLES + "    gone: {}\n", slots=0)
    gone = site.token("gone")
    broker.stop()
    site.serve(ROLES + f"    vague: {{sandbox: {{allow: true}}}}\nlisten: {{nng: '{url}'}}", 0)
    spy = Spy(site)
    for token, code in [(None, "auth.required"), ("sg_wrong", "auth.invalid_token"),
                        (gone, "authz.unknown_role"), (site.token("vague"), "authz.no_policy")]:
        done = site.command("run", "--broker", url, "true", token=token)
        assert done.returncode == 77 and f"[{code}]" in done.err
    spy.assert_heard_nothing()


def test_a_token_wins_over_the_socket(site):
    site.serve(ROLES, slots=0)
    assert site.listing("whoami")[0]["role"] == "owner"
    assert site.listing("whoami", token=site.token("guest"))[0]["role"] == "guest"
    assert site.command("whoami", token="sg_wrong").returncode == 77
    assert site.command("whoami", "--token-file", site.write("empty", "\n")).returncode == 125


def test_another_user_on_the_socket_is_nobody(site):
    if os.geteuid() != 0:
        pytest.skip("it takes root to be two users")
    site.serve(slots=0)
    with Site(NOBODY) as stranger:
        done = stranger.command("whoami", "--state", site.state)
        assert done.returncode == 77 and "auth.required" in done.err
        assert stranger.spawn(["ls", site.state / "data"]).wait() != 0


def test_the_owners_uid_in_another_user_namespace_is_nobody(site):
    site.serve(slots=0)
    site.prefix = [shutil.which("unshare"), "--map-current-user"]
    assert "auth.required" in site.command("whoami").err


def test_a_job_cannot_reach_the_broker(site):
    port = free_port()
    site.serve(ROLES + f"listen: {{nng: 'tcp://127.0.0.1:{port}'}}")
    result = site.result("--shell", f"test -e {site.state} || echo > /dev/tcp/127.0.0.1/{port}")
    assert "Connection refused" in result["stderr"]


def test_a_request_may_only_tighten_its_profile(site):
    site.serve(ROLES + "profiles: {small: {resources: {preset: constrained, memory: 256M}}}")
    token = site.token("agent")
    limits = site.result("--profile", "small", "--tasks", "9", "true", token=token)["limits"]
    assert (limits["memory_mib"], limits["tasks"], limits["wall_ms"]) == (256, 9, 300_000)
    done = site.command("run", "--profile", "small", "--memory", "257M", "true", token=token)
    assert done.returncode == 77 and "limit.too_high" in done.err


def test_with_no_configuration_the_owner_may_raise_limits(shared):
    assert shared.result("--memory", "9G", "true")["limits"]["memory_mib"] == 9216


def test_the_worker_gets_the_repacked_job_and_the_granted_limits(site):
    site.serve(ROLES, slots=0)
    spy = Spy(site)
    site.caller(site.token("agent")).call("Jobs/Submit", argv=["true"], idempotency_key="private")
    order = spy.orders()[0]
    assert spy.job_of(order).idempotency_key == ""
    assert order.start.limits.memory_mib == 4096


def test_tokens_and_variables_are_never_stored_or_logged(site):
    broker = site.serve(ROLES)
    token = site.token("agent")
    site.shell("true", "--env", "KEY=hunter2", token=token)
    site.command("token", "revoke", token)
    broker.stop()
    assert token.encode() not in site.stored_bytes()
    assert "hunter2" not in str(site.query("SELECT * FROM audit")) + broker.log


def test_a_broken_configuration_does_not_start(site):
    site.write(site.config, ROLES.replace("tools", "tols", 1))
    for command in (["serve"], ["run", "echo", "ran"]):
        done = site.command(*command)
        assert (done.returncode, done.out) == (125, "")
        assert f"{site.config}:6: " in done.err and "'tools'" in done.err
    assert not site.state.exists()
