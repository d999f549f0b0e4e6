"""Jobs that wait: how many, how large together, and how many for one caller."""

import collections

import pytest

from limits.trial import GIB, KIB, MIB, open_capped
from support.listeners import OpenSite
from support.product import IS_SANITIZED, ROLES, peak_mib
from support.raw_peer import RawPeer
from support.wire import envelope, request_of, schema

pytestmark = pytest.mark.timeout(1800)
TRUE = request_of("Jobs/Submit", argv=["true"])


def submit_many(site, job, count, at_once):
    """How often each answer came: "" for a job that was taken, or else what the error says."""
    peer, packed = RawPeer.dial(site), envelope("Jobs/Submit", job, site.agent)
    reply_type, answers = schema().message("Reply"), collections.Counter()
    for first in range(0, count, at_once):
        numbers = range(first, min(first + at_once, count))
        for number in numbers:
            peer.send(number, packed)
        for _ in numbers:
            error = reply_type.FromString(peer.receive()[1]).error
            assert not error.code or (error.retryable and error.retry_after_ms > 0)
            answers[f"{error.code} {error.target}".strip()] += 1
    return answers


def assert_takes(trial, job, most, refusal, at_once=1000):
    """Exactly so many are taken, all of those run, and then there is room again."""
    site, count = trial.site, trial.amount(most)
    assert submit_many(site, job, count, at_once) \
        == collections.Counter({"": most, refusal: count - most})
    site.worker()
    caller = site.caller(site.agent)
    verdicts, page_token = collections.Counter(), ""
    while True:
        page = caller.call("Jobs/List", page_size=1000, page_token=page_token)
        for listed in reversed(page.jobs):
            verdicts[listed.result.verdict or await_verdict(caller, listed.job_id)] += 1
        if not (page_token := page.next_page_token):
            break
    assert verdicts == {"ok": most}
    assert submit_many(site, job, 1, 1) == {"": 1}


def await_verdict(caller, job_id):
    while True:
        progress = caller.call("Jobs/Read", job_id=job_id, result_only=True, wait_ms=30_000)
        if progress.HasField("result"):
            return progress.result.verdict


def test_their_number(trial):
    most = trial.bound("waiting_jobs", 100_000, 20, unit="")
    trial.open(slots=0, memory=512 * MIB)
    assert_takes(trial, TRUE, most, "broker.overloaded waiting_jobs")


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers add to every allocation")
def test_each_costs_the_broker_little_memory():
    """At this rate a full queue stays under 300 MiB."""
    with OpenSite() as site:
        open_capped(site, slots=0)
        submit_many(site, TRUE, 3000, 100)
        before = peak_mib(site.broker.pid)
        assert submit_many(site, TRUE, 5000, 100) == {"": 5000}
        assert (peak_mib(site.broker.pid) - before) * MIB / 5000 < 3 * KIB


def test_their_size(trial):
    limit = trial.bound("waiting_size", 4 * GIB, MIB)
    size = min(limit // 16, 4 * MIB)
    trial.open(slots=0)

    def job_with(stdin_size):
        return request_of("Jobs/Submit", shell=f"test $(wc -c) = {stdin_size}",
                          stdin_bytes=bytes(stdin_size))

    job = job_with(size - (len(job_with(size - KIB)) - (size - KIB)))
    assert len(job) == size
    assert_takes(trial, job, limit // size, "broker.overloaded waiting_size", at_once=4)


def test_a_roles_quota(trial):
    trial.open(ROLES.replace("agent: {", "agent: {quota: {queued: 10}, "), slots=0)
    assert_takes(trial, TRUE, 10, "quota.exceeded queued")
