"""The promises hold while brokers, workers, the store and the links between them fail."""

import collections

import pytest

from faults import checker
from faults.callers import Callers
from faults.fleet import Fleet
from faults.schedule import Schedule, faults_plan, kinds_for
from faults.workload import jobs_plan
from support.product import IS_SANITIZED

LEASE_SECONDS = 3


def evidence_gather(fleet, jobs, faults):
    with Callers(fleet) as callers:
        schedule = Schedule(fleet, callers)
        schedule.run(jobs, faults)
        callers.finish()
        # Asking again leaves audit records too, which must not make up for missing ones.
        audit = callers.listing("Admin/ListAudit", "records")
        fleet.brokers_forget()
        callers.ask_again(jobs)
        callers.finish()
        listed = callers.listing("Jobs/List", "jobs")
    return checker.Evidence(
        cases=callers.cases,
        run_log=[line.split() for line in fleet.run_log.read_text().splitlines()],
        listed=[(job.id, job.job_id) for job in listed],
        audited_ids={record.job_id for record in audit
                     if (record.method, record.outcome) == ("Jobs/Submit", "allowed")},
        broker_count=len(fleet.brokers),
        planned_faults=kinds_for(fleet),
        struck_faults=schedule.struck,
    )


def trial(site, seed, store, job_count, rounds, longest_seconds):
    fleet = Fleet(site, store, LEASE_SECONDS)
    evidence = evidence_gather(fleet, jobs_plan(seed, job_count, len(fleet.brokers)),
                               faults_plan(seed, fleet, rounds, longest_seconds))
    print(f"seed {seed}: {dict(checker.verdict_counts(evidence))}, {len(evidence.run_log)} runs, "
          f"{len(evidence.struck_faults)} faults")
    found = checker.violations(evidence)
    for kind, detail in found[:100]:
        print(f"{kind}: {detail}")
    assert not collections.Counter(kind for kind, _ in found), f"with --seed {seed}"
    fleet.stop()


@pytest.mark.parametrize("store", ["postgresql", "sqlite"])
def test_a_few_hundred_jobs_meet_every_fault(site, pytestconfig, store):
    if IS_SANITIZED:
        pytest.skip("it runs without the sanitizers, to keep their run short")
    trial(site, pytestconfig.getoption("seed"), store, job_count=300, rounds=1,
          longest_seconds=LEASE_SECONDS * 1.2)


@pytest.mark.timeout(3600)
def test_ten_thousand_jobs_meet_every_fault_many_times(site, pytestconfig):
    if IS_SANITIZED or not pytestconfig.getoption("full"):
        pytest.skip("it takes minutes; --full runs it, without the sanitizers")
    trial(site, pytestconfig.getoption("seed"), "postgresql", job_count=10_000, rounds=10,
          longest_seconds=LEASE_SECONDS * 2)
