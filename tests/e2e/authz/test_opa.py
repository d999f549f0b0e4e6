"""The external provider, against a real Open Policy Agent."""

import concurrent.futures
import contextlib
import signal
import socket

import pytest

from support.product import PROJECT, ROLES, free_port, wait_for
from support.tools import tool
from support.spy import Spy
from support.wire import Refused

ODD_RULES = """package odd
word := "yes"
number := {"allow": 1}
bare := input.resource != "model"
huge := numbers.range(0, 30000)
conflict := true if input.resource
conflict := false if input.resource
partial := false if input.resource == "tool"
picky := input.principal.name != "denied" if input.principal.name != "undecided"
"""


class Opa:
    def __init__(self, site):
        self.site = site
        self.port = free_port()
        self.start()

    def start(self):
        self.process = self.site.spawn([
            tool("opa"), "run", "--server", "--skip-version-check", "--log-level=error",
            f"--addr=127.0.0.1:{self.port}", PROJECT / "deploy/examples/sandgate.rego",
            self.site.write("odd.rego", ODD_RULES)])
        wait_for(self.is_listening)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def policy(self, path="v1/data/sandgate/decision", fail_closed=True, timeout="10s"):
        """The roles would answer the opposite way, so it shows who decided."""
        roles = ROLES.replace("agent:", "other:").replace("guest:", "agent:") \
            .replace("other:", "guest:")
        return roles + f"""\
    bridge: {{routes: {{allow: ["principals:delegate"]}}}}
  fail_closed: {str(fail_closed).lower()}
  provider: {{opa: "http://127.0.0.1:{self.port}/{path}", timeout: {timeout}}}
  bindings: [{{role: agent}}]
"""


@pytest.fixture
def opa(site):
    return Opa(site)


@pytest.mark.parametrize("fail_closed", [True, False])
def test_its_answers_hold_and_so_do_the_routes(site, opa, fail_closed):
    site.environment["http_proxy"] = f"http://127.0.0.1:{free_port()}"
    site.serve(opa.policy(fail_closed=fail_closed))
    agent = site.token("agent")
    assert site.shell("echo hi", token=agent) == "hi\n"
    done = site.command("run", "true", token=site.token("guest"))
    assert done.returncode == 77 and "not permitted for your role (guest)" in done.err
    assert site.command("audit", token=agent).returncode == 77
    assert {(record["rule"], record["code"]) for record in site.listing("audit")
            if record["method"] == "Jobs/Submit"} \
        == {("authorization.provider", ""), ("authorization.provider", "authz.denied")}


def test_it_is_told_about_the_delegated_user_and_may_give_a_reason(site, opa):
    site.serve(opa.policy(), slots=0)
    error = site.caller().refusal("Jobs/Submit", argv=["true"], on_behalf_of={
        "user": 'u"\n', "attributes": {"suspended": "true"}})
    assert error.code == "authz.denied" and "Your account is suspended." in error.message


def test_filter_and_explain_ask_it(site, opa):
    site.serve(opa.policy(), slots=0)
    candidates = ["shell", "nope", "exec"] * 333
    assert site.caller(site.token("agent")).call(
        "Authz/Filter", resource="tool", candidates=candidates).allowed == ["shell", "exec"] * 333
    site.write(site.config, opa.policy("v1/data/odd/bare"))
    question = ["policy", "explain", "--role=any", "--target=x", "--resource"]
    assert site.output(*question, "skill") == "allowed, by authorization.provider\n"
    assert site.command(*question, "model").returncode == 77


@pytest.mark.parametrize("fail_closed", [True, False])
@pytest.mark.parametrize("fault", [
    "stopped", "slow", "v1/data/absent", "no/such/api", "v1/data/odd/word", "v1/data/odd/number",
    "v1/data/odd/huge", "v1/data/odd/conflict", "bad url"])
def test_every_failure_is_decided_by_fail_closed(site, opa, fault, fail_closed):
    settings = {"stopped": {}, "slow": {"timeout": "100ms"}}.get(fault, {"path": fault})
    broker = site.serve(opa.policy(fail_closed=fail_closed, **settings), slots=0)
    spy, agent = Spy(site), site.caller(site.token("agent"))
    if fault == "stopped":
        opa.stop()
    with opa.frozen() if fault == "slow" else contextlib.nullcontext():
        if fail_closed:
            error = agent.refusal("Jobs/Submit", argv=["true"])
            assert (error.code, error.retryable) == ("authz.provider_unavailable", True)
            assert str(opa.port) not in str(error)
            assert agent.refusal("Authz/Authorize", resource="sandbox").code == error.code
            spy.assert_heard_nothing()
        else:
            job_id = agent.call("Jobs/Submit", argv=["true"]).job_id
            assert spy.orders()[0].hold.job_id == job_id
            record = site.listing("audit", "--job", job_id)[0]
            assert (record["outcome"], record["code"]) == ("allowed", "authz.fail_open")
        assert agent.refusal("Admin/ListAudit").code == "authz.denied"
    assert broker.log.count("The authorization provider failed") == 1


def test_a_denial_holds_though_other_questions_fail_open(site, opa):
    site.serve(opa.policy("v1/data/odd/partial", fail_closed=False), slots=0)
    error = site.caller(site.token("agent")).refusal("Jobs/Submit", argv=["true"])
    assert (error.code, error.target) == ("authz.denied", "exec")


def test_a_slow_provider_holds_up_nobody_else_and_a_revocation_meanwhile_counts(site, opa):
    site.serve(opa.policy())
    agent = site.caller(site.token("agent"))
    with opa.frozen():
        agent.send("Jobs/Submit", argv=["true"])
        assert site.shell("echo owner") == "owner\n"
        site.output("token", "revoke", "agent")
    with pytest.raises(Exception, match="auth.invalid_token"):
        agent.receive("Jobs/Submit")


def test_an_outage_holds_recovered_jobs_and_does_not_deny_them(site, opa):
    broker = site.serve(opa.policy(), slots=0)
    job_id = site.submit("true", token=site.token("agent"))
    broker.stop()
    opa.stop()
    site.serve(slots=0)
    spy = Spy(site)
    spy.assert_heard_nothing()
    opa.start()
    assert spy.orders()[0].hold.job_id == job_id


def test_a_reload_asks_it_again_about_running_jobs(site, opa):
    site.serve(opa.policy())
    job_id = site.submit("echo begun; sleep 100", token=site.token("agent"))
    site.await_output(job_id, "begun")
    site.write(site.config, opa.policy("v1/data/odd/partial", fail_closed=False))
    site.output("reload")
    assert site.wait(job_id)["verdict"] == "denied"


def test_jobs_that_it_cannot_decide_on_hold_up_no_others(site, opa):
    site.serve(opa.policy("v1/data/odd/bare"), slots=0)
    undecided, denied = site.token("agent", "undecided"), site.token("agent", "denied")
    for _ in range(10):
        site.submit("true", token=undecided)
    job_id = site.submit("true", token=denied)

    site.write(site.config, opa.policy("v1/data/odd/picky"))
    site.output("reload")
    wait_for(lambda: site.query(f"SELECT 1 FROM jobs WHERE id = '{job_id}' AND state = 'finished'"))


def test_a_run_that_has_started_is_not_told_to_try_again(site, opa):
    site.serve(opa.policy(), slots=0)
    spy = Spy(site)
    caller = site.caller(site.token("agent"))
    caller.send("Jobs/Run", argv=["true"])
    [order] = spy.orders()
    opa.stop()
    site.token("agent", "another")
    spy.caller.call("Workers/Finish", hold=order.hold, result={"verdict": "ok"})

    with pytest.raises(Refused) as refused:
        caller.receive("Jobs/Run")
    assert (refused.value.error.target, refused.value.error.retryable) == (order.hold.job_id, False)


def test_one_callers_questions_leave_room_for_anothers(site, opa):
    site.serve(opa.policy(), slots=0)
    guest, agent = site.token("guest"), site.caller(site.token("agent"))
    flood = {"resource": "model", "candidates": [str(n) for n in range(1000)]}
    with opa.frozen(), concurrent.futures.ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(site.caller(guest).call, "Authz/Filter", **flood) for _ in range(5)]
        [first] = concurrent.futures.wait(calls, return_when="FIRST_COMPLETED").done
        assert first.exception().error.code == "broker.overloaded"
        agent.send("Jobs/Submit", argv=["true"])
        opa.process.send_signal(signal.SIGCONT)
        assert agent.receive("Jobs/Submit").job_id


def test_a_held_sandbox_is_asked_about_again_after_an_outage(site, opa):
    site.serve(opa.policy("v1/data/odd/bare"))
    site.shell("setsid sleep 999 > log 2>&1 &", "--sandbox=k", token=site.token("agent", "denied"))
    opa.stop()
    site.write(site.config, opa.policy("v1/data/odd/picky"))
    site.output("reload")
    assert site.listing("sandbox", "list", "--all")[0]["state"] == "running"
    opa.start()
    wait_for(lambda: site.listing("sandbox", "list", "--all")[0]["state"] == "stopped")
