"""Budgets, a full disk, and what goes wrong with PostgreSQL."""

import json
import os
import subprocess

import pytest

from support.mounts import after_mounting
from support.postgres import Postgres, execute
from support.product import ROLES, wait_for


@pytest.mark.both_stores
def test_the_largest_holders_oldest_output_goes_first_and_verdicts_stay(site):
    site.serve(ROLES + "bounds: {kept_output: 3M}")
    small, large = site.token("agent", "small"), site.token("agent", "large")

    def produce(token, key, size):
        job_id = site.submit(f"head -c {size} /dev/zero", "--key", key, token=token)
        site.wait(job_id, token=token)
        return job_id

    modest = produce(small, "a", "500K")
    oldest, _, newest = (produce(large, key, "1M") for key in "abc")
    wait_for(lambda: site.query(f"SELECT id FROM jobs WHERE has_expired = 1 AND id = '{oldest}'"))
    if site.store_url is None:
        assert not list(site.state.glob(f"data/spool/{oldest}*"))
    else:
        assert not site.query(f"SELECT stream FROM chunks WHERE job_id = '{oldest}'")
    assert "[output.expired]" in site.command("logs", oldest).err
    assert [len(site.output("logs", job_id)) for job_id in (modest, newest)] == [500 << 10, 1 << 20]
    assert site.caller(large).call("Jobs/Get", job_id=oldest).result.verdict == "ok"
    assert site.command("wait", oldest).returncode == 0
    assert (
        site.caller(large).call("Jobs/Read", job_id=oldest, result_only=True).result.verdict == "ok"
    )


@pytest.mark.both_stores
def test_the_audit_record_keeps_within_its_budget(site):
    site.serve(ROLES + "bounds: {kept_audit: 4K, result_retention: 1s}", slots=0)
    caller = site.caller()
    job_ids = [caller.call("Jobs/Submit", argv=["true"]).job_id for _ in range(100)]
    wait_for(lambda: len(site.query("SELECT number FROM audit")) < 40)
    assert site.listing("audit", "--job", job_ids[-1])


def test_a_filling_disk_refuses_new_work_and_still_takes_cancels(site):
    if os.geteuid() != 0:
        pytest.skip("it needs root, to mount a small disk")
    (site.state / "data").mkdir(parents=True)
    site.prefix = after_mounting(f"mount -t tmpfs -o size=24M,mode=700 none {site.state}/data")
    broker = site.serve(ROLES + "bounds: {reserve: 16M, lease: 3s}")
    site.prefix = []
    sleeper = site.submit("echo up; sleep 100")
    site.await_output(sleeper, "up")

    result = site.wait(
        site.submit("head -c 15M /dev/zero; head -c 15M /dev/zero > f", "--fetch", "f")
    )
    assert (result["verdict"], result["error"]["code"]) == ("error", "output.lost")
    done = site.command("submit", "true")
    assert "bounds.reserve" in done.err and "[store.unavailable]" in done.err

    subprocess.run(
        ["cp", "/dev/zero", f"/proc/{broker.pid}/root{site.state}/data/filler"],
        stderr=subprocess.DEVNULL,
    )
    assert site.status()["workers"][0]["state"] == "ready"
    assert site.caller().call("Jobs/Cancel", job_id=sleeper).result.verdict in (
        "cancelled",
        "error",
    )


def test_a_broker_outlasts_its_database_and_a_result_waits_for_it(fresh):
    with Postgres() as server:
        fresh.store_url = server.new_database()
        fresh.open(ROLES)
        probe = fresh.enter("http")
        job_id = fresh.submit("echo up; sleep 1; echo done")
        fresh.await_output(job_id, "up")
        server.stop()
        assert "[store.unavailable]" in fresh.command("submit", "true").err
        wait_for(
            lambda: (reply := probe.send("/readyz", verb="GET")).read() and reply.status == 503
        )
        assert probe.send("/healthz", verb="GET").read() == b"ok\n"
        server.start()
        assert fresh.output("logs", "-f", job_id) == "up\ndone\n"
        wait_for(lambda: probe.send("/readyz", verb="GET").read() == b"ok\n")
        assert json.dumps(fresh.listing("jobs")).count('"verdict": "ok"') == 1
        fresh.cleanup.close()


def test_a_newer_format_is_refused_and_left_alone(site, postgres):
    site.store_url = postgres.new_database()
    site.serve(slots=0).stop()
    execute(site.store_url, "INSERT INTO sandgate_format VALUES (999)")
    assert "its format is version 999" in site.command("serve").err
    assert site.query("SELECT max(version) AS v FROM sandgate_format") == [{"v": 999}]


@pytest.mark.parametrize(
    "store",
    [
        "postgresql://u:hunter2@/d?host=/nowhere",
        "postgresql://u:hunter2%zz@h/d",
        "postgre://u:hunter2@h/d",
    ],
)
def test_a_bad_url_is_explained_without_its_password(site, store):
    site.write(site.config, f"schema_version: 1\nstore: '{store}'")
    done = site.command("serve", "--slots=0")
    assert done.returncode == 125 and "store" in done.err and "hunter2" not in done.err
