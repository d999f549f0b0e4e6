"""Rights that are taken away stop working at once, and a bad change changes nothing."""

import signal

import pytest

from support.product import ROLES, wait_for
from support.spy import Spy
from support.wire import Refused

NARROWED = ROLES.replace('tools: {allow: "*"}', "tools: {allow: [exec]}")


def running_and_waiting(site, token):
    jobs = [site.submit("echo begun; sleep 100", token=token) for _ in range(2)]
    site.await_output(jobs[0], "begun")
    return jobs


def endings(site, jobs):
    return [(result["verdict"], result["error"]["code"], result["stdout"])
            for result in map(site.wait, jobs)]


def test_revoking_a_token_stops_its_jobs_and_no_others(site):
    site.serve(ROLES, slots=0)
    site.worker("--slots=1", "--max-jobs=1")
    token = site.token("agent")
    jobs = running_and_waiting(site, token)
    other = site.submit("true", token=site.token("agent", "other"))
    site.output("token", "revoke", "agent")
    assert endings(site, jobs) == [("denied", "auth.invalid_token", "begun\n"),
                                   ("denied", "auth.invalid_token", "")]
    assert site.wait(other)["verdict"] == "ok"
    assert site.command("whoami", token=token).returncode == 77
    assert site.listing("token", "list")[0]["revoked"]


def test_a_token_that_expires_stops_its_jobs(site):
    site.serve(ROLES, slots=0)
    secret = site.caller().call("Admin/CreateToken", name="a", role="agent",
                                expires_in_seconds=3).secret
    job_id = site.caller(secret).call("Jobs/Submit", argv=["true"]).job_id
    assert endings(site, [job_id]) == [("denied", "auth.invalid_token", "")]


@pytest.mark.parametrize("how", ["reload", "SIGHUP", "restart"])
def test_narrowing_a_role_stops_the_jobs_that_needed_the_right(site, how):
    broker = site.serve(ROLES, slots=0)
    site.worker("--slots=1", "--max-jobs=1")
    token = site.token("agent")
    jobs = running_and_waiting(site, token)
    spared = site.output("submit", "true", token=token).strip()
    site.write(site.config, NARROWED)
    if how == "reload":
        assert "now in force" in site.output("reload")
    elif how == "SIGHUP":
        broker.process.send_signal(signal.SIGHUP)
    else:
        broker.kill()
        site.serve(slots=0)
    assert endings(site, jobs) == [("denied", "authz.denied", "begun\n"),
                                   ("denied", "authz.denied", "")]
    assert site.wait(spared)["verdict"] == "ok"
    assert site.listing("audit", "--job", jobs[1], "--outcome", "denied")[0]["rule"] \
        == "authorization.roles.agent.tools.allow"


def test_a_waiting_job_gets_the_new_limits(site):
    site.serve(ROLES, slots=0)
    site.submit("true")
    site.write(site.config, ROLES + "profiles: {default: {resources: {tasks: 7}}}")
    site.output("reload")
    assert Spy(site).orders()[0].start.limits.tasks == 7


def test_a_reader_that_is_already_waiting_gets_nothing_more(site):
    site.serve(ROLES + '    auditor: {routes: {allow: ["jobs:read_any"]}}')
    owner, auditor = site.caller(), site.caller(site.token("auditor"))
    job_id = owner.call("Jobs/Submit", argv=["cat"], stdin_open=True).job_id
    auditor.send("Jobs/Read", job_id=job_id, wait_ms=30_000)
    wait_for(lambda: site.listing("audit", "--principal", "auditor"))
    site.output("token", "revoke", "auditor")
    owner.call("Jobs/Write", job_id=job_id, data=b"secret")
    with pytest.raises(Refused, match="auth.invalid_token"):
        auditor.receive("Jobs/Read")


def test_a_worker_whose_token_is_revoked_gets_nothing_more(site):
    site.serve(ROLES, slots=0)
    worker = site.worker(token=site.output("token", "create", "--name=w", "--worker=default"))
    job_id = site.submit("echo begun; sleep 100")
    site.await_output(job_id, "begun")
    site.output("token", "revoke", "w")
    assert site.wait(job_id)["verdict"] == "lost"
    assert worker.process.wait() == 77


@pytest.mark.parametrize("text, words", [
    (NARROWED.replace("guest: {sandbox", "guest: {sandbx"), "sandgate.yaml:7: "),
    (NARROWED + "listen: {nng: 'tcp://127.0.0.1:9'}", "config.restart_required"),
    ("", "schema_version"),
    (None, "No such file"),
], ids=["misspelt", "listener", "emptied", "removed"])
def test_a_bad_reload_keeps_the_old_policy_and_says_why(site, text, words):
    broker = site.serve(ROLES)
    token = site.token("agent")
    if text is None:
        site.config.unlink()
    else:
        site.write(site.config, text)
    broker.process.send_signal(signal.SIGHUP)
    broker.await_log("The old policy stays")
    done = site.command("reload")
    assert done.returncode == 125 and words in done.err and words in broker.log
    assert site.shell("echo still", token=token) == "still\n"


def test_a_broker_with_the_built_in_policy_takes_up_a_new_file(site):
    site.serve()
    site.output("init")
    site.output("reload")
    assert site.shell("echo hi", token=site.token("agent")) == "hi\n"
