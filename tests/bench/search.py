"""Searches among a million finished jobs and their audit records, on both stores."""

import os
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import closing

from rig import ROUNDS, broker, judge, sandgate
from scale import postgres

JOBS = 1_000_000
TARGET_MS = 100
# Each label is on half of the jobs, and no job has both. So this walks one half, in many calls.
WORST = "jobs --all-owners --label=odd=1 --label=even=1"

# The copies are a millisecond apart, and later than the three real jobs. They have 20 owners, one
# in a hundred failed, and each has the label of the first or the second real job.
KEPT = "state, attempt, worker_is_embedded, keeper, finished_ms, ticket, result, command"
AUDITED = 'role, method, summary, outcome, code, rule, policy, "user", channel, user_role, count'
FILLING = [
    f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {JOBS})
        INSERT INTO jobs (id, owner, created_ms, verdict, {KEPT})
        SELECT 'j_copy' || (i + {JOBS}), 'owner' || i % 20, created_ms + 9000 + i,
               CASE WHEN i % 101 = 0 THEN 'failed' ELSE 'ok' END, {KEPT}
        FROM jobs, n WHERE number = 1""",
    """INSERT INTO job_labels SELECT hash, created_ms, owner, number FROM job_labels, jobs
       WHERE job_number IN (1, 2) AND number > 3 AND job_number % 2 = number % 2""",
    f"""INSERT INTO audit (at_ms, principal, job_id, {AUDITED})
        SELECT created_ms, owner, id, {AUDITED} FROM jobs,
        (SELECT {AUDITED} FROM audit WHERE method LIKE 'Jobs/%' LIMIT 1) a WHERE number > 3""",
]


def search_ms(command: str) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        sandgate(*command.split(), "--limit=50", "--json", is_owner=True)
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def measure_store(name: str, settings: str, execute: Callable[[str], object]) -> list[bool]:
    with broker(settings):
        for label in "odd=1", "even=1":
            sandgate("run", f"--label={label}", "true")
        oldest = sandgate("submit", "--label=run=rare", "true").strip()
        sandgate("wait", oldest)
        middle = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + JOBS / 2000))
        for statement in FILLING:
            execute(statement)
        searches = {
            "the newest": "jobs --all-owners",
            "an owner": "jobs --owner=bench",
            "a verdict": "jobs --all-owners --verdict=failed",
            "an owner's verdict": "jobs --owner=owner7 --verdict=failed",
            "a state": "jobs --all-owners --status=running",
            "a rare label": "jobs --all-owners --label=run=rare",
            "an owner's label": "jobs --owner=owner7 --label=even=1",
            "a label and a verdict": "jobs --all-owners --label=odd=1 --verdict=lost",
            "a time": f"jobs --all-owners --until={middle}",
            "a job's audit trail": f"audit --job={oldest}",
            "denials": "audit --outcome=denied",
        }
        times = {what: search_ms(command) for what, command in searches.items()}
        verdicts = [judge(f"{name}: {what}", f"{ms:.0f} ms", f"< {TARGET_MS}", ms < TARGET_MS)
                    for what, ms in times.items()]
        print(f"{name}: two common labels that no job has together: {search_ms(WORST):.0f} ms")
        return verdicts


def sqlite_execute(statement: str) -> None:
    with closing(sqlite3.connect(f"{os.environ['SANDGATE_STATE']}/data/sandgate.db")) as store:
        with store:
            store.execute(statement)


def run() -> list[bool]:
    verdicts = measure_store("SQLite", "", sqlite_execute)
    with postgres() as url:
        return verdicts + measure_store(
            "PostgreSQL", f"store: '{url}'\n",
            lambda statement: subprocess.check_output(["psql", "-Xq", url, "-c", statement]))
