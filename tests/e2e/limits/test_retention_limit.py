"""How long and how much the store keeps. Records are made old by changing their dates."""

import pytest

from limits.trial import GIB, KIB, MIB
from support.product import ROLES, wait_for

HOUR_MS = 3_600_000


def age_ms(trial, limit_ms):
    """Within the limit, it leaves time for the test to end."""
    return trial.amount(limit_ms) - (HOUR_MS // 2 if trial.fits else 0)


def produce(site, size):
    caller = site.caller()
    job_id = caller.call("Jobs/Submit", argv=["head", "-c", str(size), "/dev/zero"]).job_id
    wait_for(lambda: caller.call("Jobs/Read", job_id=job_id, result_only=True,
                                 wait_ms=30_000).result.verdict)
    return job_id


def await_sweep(site):
    """Output of an eighth of bounds.kept_output brings one on, and a job from 1970 shows it."""
    witness = produce(site, 0)
    site.query(f"UPDATE jobs SET finished_ms = 1 WHERE id = '{witness}'")
    produce(site, 200 * KIB)
    wait_for(lambda: not site.query(f"SELECT id FROM jobs WHERE id = '{witness}'"))


def test_a_result_is_kept_for_a_day(trial):
    trial.bounds["kept_output"] = "1M"
    site = trial.open()
    job_id = produce(site, 100 * KIB)
    site.query(f"UPDATE jobs SET finished_ms = finished_ms - {age_ms(trial, 24 * HOUR_MS)}")
    await_sweep(site)
    done = site.command("logs", job_id)
    assert len(done.stdout) == 100 * KIB if trial.fits else "kept for 24 hours" in done.err
    assert bool(list(site.state.glob(f"data/spool/{job_id}*"))) == trial.fits


def test_an_audit_record_is_kept_for_90_days(trial):
    trial.bounds["kept_output"] = "1M"
    site = trial.open()
    produce(site, 0)
    aged = site.query(f"UPDATE audit SET at_ms = at_ms - {age_ms(trial, 90 * 24 * HOUR_MS)} "
                      "RETURNING number, at_ms")
    await_sweep(site)
    kept = site.query("SELECT number, at_ms FROM audit")
    assert {record in kept for record in aged} == {trial.fits}


@pytest.mark.timeout(1800)
def test_the_newest_output_is_kept(trial):
    limit = trial.bound("kept_output", 4 * GIB, MIB)
    site = trial.open(ROLES + "profiles: {default: {resources: {max_output: 1G}}}")
    size = limit // 4
    job_ids = [produce(site, size) for _ in range(trial.amount(4))]

    def expired():
        return {row["id"] for row in site.query("SELECT id FROM jobs WHERE has_expired = 1")}

    wait_for(lambda: expired() == set(job_ids[:-4]))
    for job_id in job_ids[:-4]:
        assert site.caller().refusal("Jobs/Read", job_id=job_id).code == "output.expired"
    for job_id in job_ids[-4:]:
        assert site.caller().read_all(job_id, offsets={"stdout": size - 1})[0] == b"\0"
    assert sum(path.stat().st_size for path in site.state.glob("data/spool/*")) <= limit


def test_repeated_refusals_are_counted_together(fresh):
    fresh.open(ROLES, slots=0)
    guest = fresh.caller(fresh.token("guest"))
    for _ in range(500):
        guest.refusal("Jobs/Run", shell="true")

    def counts():
        return [row["count"] for row in fresh.query("SELECT * FROM audit WHERE outcome = 'denied'")]

    wait_for(lambda: sum(counts()) == 500)
    assert len(counts()) < 250
