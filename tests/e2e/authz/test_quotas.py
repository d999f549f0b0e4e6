"""Quotas."""

from support.held import Held
from support.product import ROLES
from support.spy import Spy


def policy(quota):
    return ROLES.replace("agent: {", f"agent: {{quota: {quota}, ")


def test_past_the_running_quota_jobs_wait_and_others_pass(site):
    site.serve(policy("{running: 1}"), slots=0)
    spy = Spy(site)
    agent = site.caller(site.token("agent"))
    first, second = (agent.call("Jobs/Submit", argv=[name]) for name in ("first", "second"))
    assert (first.state, second.state) == ("running", "queued")
    hold = spy.orders()[0].hold
    spy.assert_heard_nothing()
    following = spy.caller.call("Workers/Finish", hold=hold, result={"verdict": "ok"})
    assert [spy.job_of(order).argv[0] for order in following.orders] == ["second"]


def test_past_the_queued_quota_only_a_repeat_is_answered(site):
    site.serve(policy("{queued: 1}"), slots=0)
    token = site.token("agent")
    job_id = site.submit("true", "--key", "k", token=token)
    error = site.caller(token).refusal("Jobs/Submit", argv=["true"], idempotency_key="other")
    assert (error.code, error.target, error.retryable) == ("quota.exceeded", "queued", True)
    assert site.command("run", "true", token=token).returncode == 77
    assert site.submit("true", "--key", "k", token=token) == job_id
    assert site.submit("true", token=site.token("agent", "another"))
    site.output("cancel", job_id, token=token)
    assert site.submit("true", token=token) != job_id


def test_starts_in_a_minute_do_not_count_repeats(site):
    site.serve(policy("{per_minute: 2}"))
    agent = site.caller(site.token("agent"))
    for key in "aaab":
        assert agent.call("Jobs/Run", argv=["true"], idempotency_key=key).verdict == "ok"
    error = agent.refusal("Jobs/Run", argv=["true"])
    assert error.code == "quota.exceeded" and 0 < error.retry_after_ms <= 61_000


def test_a_batch_waits_for_its_quota(site):
    site.serve(policy("{running: 1, queued: 2}"))
    results = site.batch([{"argv": ["true"]}] * 8, token=site.token("agent"))
    assert [result["verdict"] for result in results] == ["ok"] * 8


def test_the_quota_from_init_spares_file_calls_and_bounds_sandboxes(site):
    site.output("init")
    site.serve()
    token = site.token("agent")
    held = Held(site, token)
    for number in range(700):
        held.call("WriteFile", path="file", content=str(number))
    assert held.shell("cat file") == "699"
    for number in range(63):
        held.caller.call("Sandboxes/Acquire", sandbox=f"spare-{number}")
    assert held.caller.refusal("Sandboxes/Acquire", sandbox="one-more").code == "quota.exceeded"
