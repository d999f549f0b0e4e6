"""Who may have a held sandbox, how many, and for how long."""

import shutil

import pytest

from support.held import Held, folders_of, is_growing
from support.product import ROLES, wait_for
from support.spy import Spy

CALLS = {
    "Acquire": {}, "ReadFile": {"path": "f"}, "Tail": {"path": "f"}, "WriteFile": {"path": "f"},
    "EditFile": {"path": "f", "old_text": "a"}, "RemoveFile": {"path": "f"}, "ListDir": {},
    "Glob": {"pattern": "*"}, "Grep": {"pattern": "a"}, "Checkpoint": {}, "Restore": {},
    "Fork": {"new_sandbox": "n"}, "Connect": {"port": 80}, "Stop": {}, "Release": {},
}
TOOLS = {
    "read_file": ["ReadFile", "Tail"], "write_file": ["WriteFile", "EditFile", "RemoveFile"],
    "list_dir": ["ListDir"], "glob": ["Glob"], "grep": ["Grep"], "forward": ["Connect"],
    "checkpoint": ["Checkpoint", "Restore", "Fork"],
}
DENIAL = "Sandbox execution is not permitted for your role (guest)."


def test_a_denied_role_gets_the_friendly_denial_and_can_still_upload(site):
    site.serve(ROLES, slots=0)
    spy = Spy(site, shelf={"shelf_id": "spy", "count_max": 9})
    guest = Held(site, site.token("guest"))
    errors = [guest.refusal(method, **fields) for method, fields in CALLS.items()]
    errors.append(guest.caller.refusal("Jobs/Run", sandbox=guest.key, argv=["true"]))
    uploaded = guest.call("Upload", path="f", content="text")

    assert {(error.code, error.message) for error in [*errors, uploaded.reason]} \
        == {("authz.denied", DENIAL)}
    assert (uploaded.size, uploaded.synced) == (4, False)
    assert site.query("SELECT * FROM sandboxes") == []
    spy.assert_heard_nothing()


@pytest.mark.both_stores
def test_an_upload_is_kept_within_a_bound_and_copied_in_once_that_is_allowed(site):
    site.serve(ROLES + "bounds: {uploads: 1K}")
    guest = Held(site, site.token("guest"))
    guest.call("Upload", path="in/f", content="text")
    assert guest.refusal("Upload", path="g", content="x" * 2000).code == "quota.exceeded"

    site.write(site.config, ROLES.replace("false}, tools: {allow: [upload]",
                                          "true}, profiles: {allow: '*'}, tools: {allow: '*'"))
    site.output("reload")
    assert guest.call("Upload", path="in/f", stored=True).synced
    assert guest.shell("cat in/f") == "text"
    guest.call("Release")
    assert guest.refusal("Upload", path="in/f", stored=True).code == "upload.not_found"


@pytest.mark.parametrize("tool", TOOLS)
def test_each_call_needs_its_tool(site, tool):
    site.serve(ROLES.replace('tools: {allow: "*"}', f'tools: {{allow: "*", deny: [{tool}]}}'), 0)
    spy = Spy(site, shelf={"shelf_id": "spy", "count_max": 9})
    agent = Held(site, site.token("agent"))
    for method in TOOLS[tool]:
        error = agent.refusal(method, **CALLS[method])
        assert (error.code, error.target) == ("authz.denied", tool)
    spy.assert_heard_nothing()


@pytest.mark.parametrize("how", ["reload", "revoke"])
def test_a_right_that_goes_in_mid_conversation_ends_the_processes_and_the_next_call(site, how):
    site.serve(ROLES)
    agent = Held(site, site.token("agent"))
    ticks = agent.ticker_start()
    wait_for(lambda: is_growing(ticks))

    if how == "reload":
        site.write(site.config, ROLES.replace("allow: true", "allow: false"))
    site.output(*(["reload"] if how == "reload" else ["token", "revoke", "agent"]))
    assert agent.refusal("ListDir").category in ("denied", "unauthenticated")
    wait_for(lambda: site.listing("sandbox", "list", "--all")[0]["state"] == "stopped")
    wait_for(lambda: not is_growing(ticks))


@pytest.mark.both_stores
def test_one_owner_cannot_see_or_name_anothers(site):
    site.serve(ROLES)
    first = Held(site, site.token("agent", "first"), "same")
    second = Held(site, site.token("agent", "second"), "same")
    first.shell("echo private > f")
    assert second.state is None
    for method in ["Stop", "Release", "Checkpoint", "Restore", "Fork", "Connect"]:
        assert second.refusal(method, **CALLS[method]).code == "sandbox.not_found"
    assert second.shell("ls -A") == ""
    assert first.shell("cat f") == "private\n"


def test_no_third_user_owns_the_folders_above_the_temporary_ones(held):
    assert set(held.shell("stat -c %u / /tmp /var /var/tmp").split()) <= {"0", "1000"}


def test_settings_are_fixed_when_it_is_made(site):
    site.serve(ROLES + "profiles: {small: {resources: {memory: 64M}}}")
    held = Held(site)
    held.call("Acquire", profile="small", env={"A": "1"})
    assert held.run("true").limits.memory_mib == 64
    assert held.call("Acquire").profile == "small"
    for fields in [{"profile": "default"}, {"env": {"A": "2"}}, {"limits": {"tasks": 9}}]:
        assert held.refusal("Acquire", **fields).code == "sandbox.profile_mismatch"


@pytest.mark.parametrize("cap", ["--max-sandboxes=2", "--sandbox-memory=200M"])
def test_a_full_worker_refuses_retryably_until_one_stops(site, cap):
    site.serve(slots=0)
    site.worker(cap)
    first, second, third = (Held(site) for _ in range(3))
    wait_for(lambda: site.command("run", "--", "true").returncode == 0)
    for held in (first, second):
        held.call("Acquire", limits={"memory_mib": 100})

    error = third.refusal("Acquire", limits={"memory_mib": 100})
    assert (error.code, error.retryable, third.state) == ("sandbox.no_capacity", True, None)
    first.call("Stop")
    third.call("Acquire", limits={"memory_mib": 100})
    assert first.refusal("ListDir").code == "sandbox.no_capacity"


def test_the_quota_of_sandboxes(site):
    site.serve(ROLES.replace("agent: {", "agent: {quota: {sandboxes: 1}, "))
    token = site.token("agent")
    first, second = Held(site, token), Held(site, token)
    first.call("Acquire")
    for error in [second.refusal("ListDir"), first.refusal("Fork", new_sandbox="n")]:
        assert (error.code, error.target) == ("quota.exceeded", "sandboxes")
    first.call("Release")
    second.call("Acquire")


@pytest.mark.both_stores
def test_an_idle_one_is_stopped_and_an_old_one_removed(site):
    site.serve(ROLES + "bounds: {idle_timeout: 200ms}")
    held = Held(site)
    held.shell("echo kept > f; touch /tmp/gone; sleep 0.6; ls /tmp/gone")
    wait_for(lambda: held.state == "stopped")
    assert held.shell("cat f; ls /tmp") == "kept\n"

    site.write(site.config, ROLES + "bounds: {keep_for: 200ms}")
    site.output("reload")
    wait_for(lambda: held.state is None and not folders_of(site))


def test_a_template_is_not_removed_for_being_unused_until_it_has_run(site):
    site.serve(ROLES)
    source, template = Held(site), Held(site)
    source.shell("echo kept > f")
    source.call("Fork", new_sandbox=template.key, settings={"is_template": True})
    source.shell("true")

    site.write(site.config, ROLES + "bounds: {keep_for: 200ms}")
    site.output("reload")
    wait_for(lambda: source.state is None)
    assert template.shell("cat f") == "kept\n"
    wait_for(lambda: template.state is None)


@pytest.mark.both_stores
def test_it_outlasts_its_broker_and_is_never_passed_off_as_empty(site):
    broker = site.serve()
    Held(site, key="k").shell("echo kept > f")
    broker.kill()
    broker = site.serve()
    assert Held(site, key="k").shell("cat f") == "kept\n"

    broker.stop()
    shutil.rmtree(site.state / "held")
    site.serve()
    held = Held(site, key="k")
    assert held.refusal("ListDir").code == held.run("true").error.code == "sandbox.lost"
    held.call("Release")
    assert held.shell("ls -A") == ""


@pytest.mark.both_stores
def test_with_its_worker_away_a_call_says_so_and_a_release_is_carried_out_later(site):
    site.serve(ROLES + "bounds: {lease: 1s}", slots=0)
    worker = site.worker()
    held = Held(site)
    site.shell("true")
    held.call("Acquire")
    worker.stop()

    error = held.refusal("ListDir")
    assert (error.code, error.retryable) == ("sandbox.worker_away", True)
    held.call("Release")
    site.worker()
    wait_for(lambda: not folders_of(site))


def test_a_profile_holds_in_a_held_sandbox_too(site):
    site.write("data/f", "host")
    site.write("key", "s3cret")
    site.serve(ROLES + f"""profiles:
      default:
        mounts: [{{path: {site.home}/data}}]
        local_locks: true
        secrets: {{KEY: {{file: {site.home}/key}}}}
        network: {{mode: restricted, endpoints: [{{host: listed.invalid}}]}}""")
    held = Held(site)
    assert held.refusal("Acquire").code == "sandbox.resolution_unconfirmed"
    site.output("policy", "confirm")

    assert held.call("ReadFile", path=f"{site.home}/data/f").data == b"host"
    assert held.refusal("WriteFile", path=f"{site.home}/data/f").code == "sandbox.file_failed"
    result = held.run("echo $KEY; curl -so /dev/null http://other.invalid/")
    assert (result.stdout, result.network_denied[0].host) == ("s3cret\n", "other.invalid")
    assert not held.run("true").network_denied

    site.write(site.config, ROLES)
    site.output("reload")
    assert held.refusal("ReadFile", path=f"{site.home}/data/f").code == "sandbox.file_failed"
