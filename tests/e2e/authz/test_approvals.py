"""Approval by a second person."""

import json
import subprocess

import pytest

from support.product import ROLES, wait_for
from support.spy import Spy

POLICY = ROLES + """\
    lead:
      sandbox: {allow: true}
      tools: {allow: "*"}
      profiles: {allow: "*"}
      routes: {allow: ["approvals:decide", "principals:delegate"]}
  default_role: lead
profiles:
  careful: {safety: {require_approval: true}}
"""


def ask(site, token, text="echo ran", *arguments):
    return site.submit(text, "--profile", "careful", *arguments, token=token)


def test_a_job_waits_is_shown_whole_and_runs_once_granted(site):
    site.serve(POLICY)
    agent, lead = site.token("agent"), site.token("lead")
    site.write("data", "in a file")
    client = site.start("run", "--profile", "careful", "--file", "data", "--env", "A=b", "--shell",
                        "cat\n# \x1b[2K\u202e", token=agent, stdin=subprocess.PIPE, bufsize=0)
    assert b"read to the end" in client.stderr.readline()
    client.stdin.write(b"piped")
    client.stdin.close()
    job_id = client.stderr.readline().split()[-1].decode()

    assert [job["job_id"] for job in site.listing("approval", "list", token=lead)] == [job_id]
    assert len(site.listing("jobs", "--status", "awaiting_approval", token=agent)) == 1
    shown = site.output("approval", "show", job_id, token=lead)
    assert shown.isascii() and "\x1b" not in shown
    for part in ['requester: "agent"', '"cat"', r"\u001B[2K\u202E", '{"A": "b"}', "piped",
                 "in a file"]:
        assert part in shown

    site.output("approval", "grant", job_id, token=lead)
    assert (client.stdout.read(), client.wait()) == (b"piped", 0)
    assert ("lead", "Admin/GrantApproval") in [
        (record["principal"], record["method"])
        for record in site.listing("audit", "--job", job_id)]


@pytest.mark.both_stores
def test_two_approvals_give_one_run(site):
    site.serve(POLICY, slots=0)
    spy = Spy(site)
    job_id = ask(site, site.token("agent"))
    spy.assert_heard_nothing()
    one, other = (site.caller(site.token("lead", name)) for name in ("one", "other"))
    for _ in range(2):
        answer = one.call("Admin/GrantApproval", job_id=job_id, idempotency_key="k")
        assert answer.state == "granted"
    for method in ("Admin/GrantApproval", "Admin/RejectApproval"):
        assert other.refusal(method, job_id=job_id, idempotency_key="k").code \
            == "approval.not_pending"
    assert [order.hold.job_id for order in spy.orders()] == [job_id]
    spy.assert_heard_nothing()


def test_after_expiry_there_is_no_run(site):
    site.serve(POLICY + "bounds: {approval: 200ms}", slots=0)
    spy = Spy(site)
    job_id = ask(site, site.token("agent"))
    assert site.wait(job_id)["error"]["code"] == "approval.expired"
    assert "approval.expired" in site.command("approval", "grant", job_id).err
    spy.assert_heard_nothing()


def test_a_rejection_tells_the_requester_why(site):
    site.serve(POLICY)
    agent = site.token("agent")
    job_id = ask(site, agent)
    site.output("approval", "reject", job_id, "--reason", "too broad", token=site.token("lead"))
    done = site.command("wait", job_id, token=agent)
    assert done.returncode == 77 and "rejected by lead: too broad" in done.err
    assert not site.listing("approval", "list")


def test_nobody_approves_their_own_job(site):
    site.serve(POLICY, slots=0)
    for token in (None, site.token("lead")):
        done = site.command("approval", "grant", ask(site, token), token=token)
        assert done.returncode == 77 and "approval.self" in done.err


def test_delegated_users_are_compared(site):
    site.serve(POLICY, slots=0)
    bridge, second = (site.caller(site.token("lead", name)) for name in ("bridge", "second"))
    job_id = bridge.call("Jobs/Submit", shell="true", profile="careful",
                         on_behalf_of={"user": "u1"}).job_id
    for caller, person in [(bridge, {"user": "u1"}), (second, {"user": "u1"}), (bridge, None)]:
        assert caller.refusal("Admin/GrantApproval", job_id=job_id, on_behalf_of=person).code \
            == "approval.self"
    assert bridge.call("Admin/GrantApproval", job_id=job_id,
                       on_behalf_of={"user": "u2"}).decided_by == "bridge/u2"


def test_nothing_can_be_added_to_what_is_approved(site):
    site.serve(POLICY, slots=0)
    agent = site.caller(site.token("agent"))
    job = {"argv": ["sh"], "profile": "careful"}
    assert agent.refusal("Jobs/Submit", stdin_open=True, **job).code == "approval.input_open"
    job_id = agent.call("Jobs/Submit", **job).job_id
    site.output("approval", "grant", job_id)
    assert agent.refusal("Jobs/Write", job_id=job_id, data=b"id").code == "approval.input_open"


def test_an_approver_sees_no_other_job(site):
    site.serve(POLICY, slots=0)
    job_id = site.submit("true", token=site.token("agent"))
    lead = site.caller(site.token("lead"))
    for method in ("Admin/GetApproval", "Admin/GrantApproval", "Jobs/Read"):
        assert lead.refusal(method, job_id=job_id).code == "job.not_found"


@pytest.mark.parametrize("is_granted_before", [False, True])
@pytest.mark.both_stores
def test_approvals_outlive_the_broker(site, is_granted_before):
    broker = site.serve(POLICY, slots=0)
    job_id = ask(site, site.token("agent"))
    if is_granted_before:
        site.output("approval", "grant", job_id)
    broker.kill()
    site.serve()
    if not is_granted_before:
        site.output("approval", "grant", job_id)
    assert site.wait(job_id)["stdout"] == "ran\n"


def test_a_retry_needs_a_new_approval(site):
    site.serve(POLICY, slots=0)
    worker = site.worker()
    job_id = ask(site, site.token("agent"), "echo begun; sleep 100", "--retries", "1")
    site.output("approval", "grant", job_id)
    site.await_output(job_id, "begun")
    worker.kill()
    assert wait_for(lambda: site.listing("approval", "list"))[0]["job_id"] == job_id


def test_a_queued_job_waits_if_its_profile_comes_to_need_approval(site):
    site.serve(POLICY.replace("require_approval: true", "require_approval: false"), slots=0)
    job_id = ask(site, site.token("agent"))
    site.write(site.config, POLICY)
    site.output("reload")
    Spy(site).assert_heard_nothing()
    assert json.loads(site.output("approval", "show", "--json", job_id))["state"] == "pending"


def test_with_no_broker_there_is_nobody_to_approve(site):
    site.write(site.config, POLICY)
    done = site.command("run", "--profile", "careful", "true")
    assert done.returncode == 125 and "sandgate serve" in done.err


@pytest.mark.both_stores
def test_a_long_list_comes_in_pages(site):
    site.serve(POLICY, slots=0)
    agent = site.caller(site.token("agent"))
    jobs = [agent.call("Jobs/Submit", argv=["true"], profile="careful", attached=True).job_id
            for _ in range(600)]
    assert [approval["job_id"] for approval in site.listing("approval", "list")] == jobs


def test_an_approval_that_is_not_used_in_time_expires(site):
    site.serve(POLICY + "bounds: {approval: 2s}", slots=0)
    agent, lead = site.token("agent"), site.token("lead")
    job_id = ask(site, agent)
    site.output("approval", "grant", job_id, token=lead)
    assert site.wait(job_id, token=agent)["error"]["code"] == "approval.expired"


@pytest.mark.both_stores
def test_a_token_makes_no_second_self_and_none_that_outlasts_it(site):
    site.serve(POLICY.replace('"principals:delegate"', '"tokens:write"'), slots=0)
    lead = site.token("lead", "lead", "--expires", "1h")
    create = ["token", "create", "--role", "lead", "--name"]
    assert site.command(*create, "other", token=lead).returncode == 77
    site.output(*create, "lead", token=lead)
    first, second = site.listing("token", "list")
    assert first["expires_at"] == second["expires_at"] != ""
