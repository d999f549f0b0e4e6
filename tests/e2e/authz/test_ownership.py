"""Whose jobs a caller sees, who may make tokens, and calls on someone's behalf."""

import pytest

from support.product import ROLES

POLICY = ROLES + """\
    auditor: {routes: {allow: ["jobs:read_any"]}}
    keeper: {routes: {allow: ["tokens:write"]}}
    bridge:
      sandbox: {allow: true}
      tools: {allow: [exec, upload]}
      profiles: {allow: "*"}
      routes: {allow: "*"}
  default_role: guest
  bindings:
    - {principal: bridge, attributes: {guest: "true"}, role: guest}
    - {principal: bridge, channel: C1, role: agent}
"""


def person(user, **more):
    return {"user": user, "channel": "C1", **more}


@pytest.mark.parametrize("method, fields", [
    ("Jobs/Read", {}), ("Jobs/Get", {}), ("Jobs/Cancel", {}), ("Jobs/Write", {}),
    ("Jobs/Signal", {"signal": 9})])
@pytest.mark.parametrize("disabled", ["", "  enabled: false\n"])
def test_anothers_job_looks_like_one_that_does_not_exist(site, method, fields, disabled):
    site.serve(POLICY + disabled, slots=0)
    job_id = site.submit("true", token=site.token("agent", "one"))
    other = site.caller(site.token("agent", "other"))
    theirs, absent = (other.refusal(method, job_id=name, **fields) for name in (job_id, "j_none"))
    assert str(theirs).replace(job_id, "j_none") == str(absent)
    assert not other.call("Jobs/List").jobs


def test_read_any_reads_and_does_no_more(site):
    site.serve(POLICY)
    agent, auditor = site.token("agent"), site.token("auditor")
    job_id = site.submit("echo seen", token=agent)
    assert site.output("logs", "-f", job_id, token=auditor) == "seen\n"
    assert len(site.listing("jobs", "--all-owners", token=auditor)) == 1
    assert site.command("cancel", job_id, token=auditor).returncode == 77
    assert site.command("jobs", "--all-owners", token=agent).returncode == 77


def test_only_the_owner_makes_tokens_for_other_roles(site):
    site.serve(POLICY, slots=0)
    site.token("agent", "taken")
    keeper = site.caller(site.token("keeper"))
    assert keeper.call("Admin/CreateToken", name="new", role="keeper").secret
    for fields in [{"name": "a", "role": "agent"}, {"name": "a", "role": "owner"},
                   {"name": "a", "environment": "default"}, {"name": "taken", "role": "keeper"}]:
        assert keeper.refusal("Admin/CreateToken", **fields).code == "authz.denied"
    assert keeper.refusal("Admin/RevokeToken", token="taken").code == "authz.denied"


def test_a_delegated_call_needs_both_roles(site):
    site.serve(POLICY)
    bridge = site.caller(site.token("bridge"))
    assert bridge.call("Jobs/Run", argv=["true"], on_behalf_of=person("u1")).verdict == "ok"
    assert "(bridge)" in bridge.refusal("Jobs/Run", shell="true", on_behalf_of=person("u1")).message
    for guest in [person("u2", attributes={"guest": "true"}), {"user": "u2"}]:
        assert bridge.refusal("Jobs/Run", argv=["true"], on_behalf_of=guest).message \
            == "Sandbox execution is not permitted for your role (guest)."
    assert bridge.call("Authz/WhoAmI", on_behalf_of=person("u1")).user_role == "agent"
    assert bridge.refusal("Admin/ListAudit", on_behalf_of=person("u1")).code == "authz.denied"
    assert bridge.refusal("Jobs/Run", argv=["true"], on_behalf_of={}).code == "request.invalid"

    record = site.listing("audit", "--principal", "u2")[-1]
    assert [record[key] for key in ("principal", "user", "channel", "user_role", "outcome")] \
        == ["bridge", "u2", "C1", "guest", "denied"]


def test_jobs_and_keys_belong_to_the_pair(site):
    site.serve(POLICY, slots=0)
    bridge = site.caller(site.token("bridge"))
    one, again, other = (
        bridge.call("Jobs/Submit", argv=["true"], idempotency_key="k", on_behalf_of=person(user))
        for user in ("u1", "u1", "u2"))
    assert one.job_id == again.job_id != other.job_id
    assert bridge.call("Jobs/Get", job_id=one.job_id, on_behalf_of=person("u1")).owner \
        == "bridge/u1"
    assert bridge.refusal("Jobs/Get", job_id=one.job_id, on_behalf_of=person("u2")).code \
        == "job.not_found"


def test_a_batch_line_can_be_delegated(site):
    site.serve(POLICY)
    job = {"argv": ["wc", "-c"], "stdin": "x" * 2_000_000, "on_behalf_of": person("u1")}
    token = site.token("bridge")
    assert site.batch([job], token=token)[0]["stdout"] == "2000000\n"


def test_authorize_and_filter(site):
    site.serve(POLICY, slots=0)
    guest, bridge = site.caller(site.token("guest")), site.caller(site.token("bridge"))
    assert guest.call("Authz/Authorize", resource="tool", target="upload").allowed
    answer = guest.call("Authz/Authorize", resource="sandbox", action="execute", target="*")
    assert (answer.allowed, answer.denial.code) == (False, "authz.denied")
    assert site.listing("audit", "--principal", "guest")[0]["outcome"] == "denied"
    answer = bridge.call("Authz/Filter", resource="tool", candidates=["upload", "x", "exec"])
    assert answer.allowed == ["upload", "exec"]
    assert bridge.call("Authz/Filter", resource="tool", candidates=["exec", "upload"],
                       on_behalf_of={"user": "u"}).allowed == ["upload"]
    assert "mcp_server" in guest.refusal("Authz/Authorize", resource="tools", target="x").resolution
    assert guest.refusal("Authz/Filter", resource="tool", candidates=["x"] * 1001).code \
        == "request.too_large"
