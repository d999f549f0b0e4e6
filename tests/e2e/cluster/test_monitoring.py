"""Logs, metrics and status."""

import json
import subprocess

from support.product import ROLES, Daemon, wait_for
from support.tools import tool

POLICY = (
    ROLES
    + """\
    monitor: {routes: {allow: ["status:read"]}}
"""
)


def test_metrics_need_a_route_and_satisfy_promtool(fresh):
    fresh.open(POLICY)
    fresh.shell("true")
    fresh.command("run", "false")
    for token, status in (("", 401), (fresh.token("agent"), 403)):
        assert fresh.enter("http", token).fetch("/metrics", verb="GET")[0] == status

    text = fresh.enter("http", fresh.token("monitor")).send("/metrics", verb="GET").read().decode()
    assert {
        'sandgate_jobs_total{verdict="ok"} 1',
        'sandgate_jobs_total{verdict="failed"} 1',
        'sandgate_denials_total{code="auth.required"} 1',
        "sandgate_slots 2",
        "sandgate_ready 1",
        'sandgate_wall_seconds_bucket{le="300"} 2',
    } <= set(text.splitlines())
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_logs_as_json_keep_a_callers_text_as_text(site):
    site.write(site.config, POLICY)
    broker = Daemon(site, ["serve", "--log-format=json"])
    broker.await_log("Ready")
    name = 'a"\\\n{"event": "forged"}'
    site.caller().call("Workers/RegisterWorker", protocol_version=2, worker_id="w", name=name)
    job_id = site.result("true", token=site.token("agent"))["job_id"]
    site.write(site.config, "nonsense")
    site.command("reload")
    broker.stop()

    records = [json.loads(line) for line in broker.log.splitlines()]
    events = {record["event"]: record for record in records}
    assert all({"time", "level", "program"} <= set(record) for record in records)
    assert name.replace("\n", "?") in [record.get("name") for record in records]
    assert (events["job.finished"]["job_id"], events["job.finished"]["owner"]) == (job_id, "agent")
    assert events["config.invalid"]["level"] == "error"
    assert "text or json" in site.command("worker", "--log-format=xml").err


def test_status_shows_the_queue_and_the_workers(site):
    site.serve(POLICY, slots=0)
    site.worker("--max-jobs=2")
    wait_for(lambda: site.status()["workers"])
    for _ in range(3):
        site.submit("sleep 100")
    broker, _, _, worker = site.output("status").splitlines()[1:]
    assert broker.split()[-2:] == ["2", "1"] and "sqlite" in broker
    assert worker.split()[3:6] == ["default", "ready", "2/2"]
