"""The calls and the command's filters that the operator's page rests on, with no browser."""

import itertools
import re

import pytest

from support.held import Held
from support.postgres import execute
from support.product import BUILD, PROJECT, ROLES, wait_for

POLICY = ROLES + """\
    approver: {routes: {allow: ["approvals:decide", "audit:read"]}}
    reader: {routes: {allow: ["jobs:read_any"]}}
    limited:
      sandbox: {allow: true}
      tools: {allow: "*"}
      profiles: {allow: "*"}
      routes: {allow: ["principals:delegate"]}
      quota: {running: 1, queued: 5, sandboxes: 0}
    person: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"},
             quota: {running: 3, queued: 2}}
  default_role: person
"""
# This takes a store back to how it was before jobs could be searched.
DOWNGRADE = [
    *(f"DROP INDEX {name}" for name in (
        "jobs_by_time", "jobs_by_state", "jobs_by_verdict", "jobs_by_owner_verdict", "audit_by_job",
        "audit_denials")),
    "DROP TABLE job_labels", "DROP TABLE job_backfill", "ALTER TABLE audit DROP reason",
    *(f"ALTER TABLE jobs DROP {name}" for name in ("verdict", "output_order", "command")),
]


def change(site, statement):
    return execute(site.store_url, statement) if site.store_url else site.query(statement)


def copy_job(site, job_id, count, columns=""):
    """Adds finished jobs that are newer than that one, and have no labels in the index."""
    kept = "owner, state, attempt, worker_is_embedded, keeper, finished_ms, ticket, result"
    change(site, f"""
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO jobs (id, created_ms, {kept}{columns})
        SELECT 'j_copy' || i, created_ms + 1 + i / 1000, {kept}{columns}
        FROM jobs, n WHERE id = '{job_id}'""")


def pages(caller, **fields):
    page = caller.call("Jobs/List", **fields)
    yield page
    while page.next_page_token:
        page = caller.call("Jobs/List", page_token=page.next_page_token, **fields)
        yield page


def found(caller, **fields):
    return [job.job_id for page in pages(caller, **fields) for job in page.jobs]


@pytest.mark.both_stores
def test_every_combination_of_filters_finds_what_it_should(site):
    site.serve(POLICY)
    callers = {name: site.caller(site.token("agent", name)) for name in ("ann", "bob")}
    for name, code, team in itertools.product(callers, "01", "xy"):
        callers[name].call("Jobs/Run", shell=f"exit {code}", id=f"task/{code}",
                           labels={"team": team, "long": "v" * 3000})
    sleeper = callers["ann"].call("Jobs/Submit", shell="sleep 100", labels={"team": "x"}).job_id
    reader = site.caller(site.token("reader"))
    wait_for(lambda: found(reader, all_owners=True, state="running") == [sleeper])
    jobs = reader.call("Jobs/List", all_owners=True).jobs
    middle = jobs[4].created_at
    choices = [
        [("owner", "ann", lambda job: job.owner == "ann")],
        [("verdict", "ok", lambda job: job.result.verdict == "ok"),
         ("verdict", "failed", lambda job: job.result.verdict == "failed"),
         ("state", "running", lambda job: job.job_id == sleeper),
         ("state", "finished", lambda job: job.job_id != sleeper)],
        [("labels", {"team": "x"}, lambda job: job.labels["team"] == "x"),
         ("labels", {"team": "y", "long": "v" * 3000}, lambda job: job.labels["team"] == "y"),
         ("labels", {"tea": "mx"}, lambda job: False)],
        [("id", "task/1", lambda job: job.id == "task/1")],
        [("since", middle, lambda job: job.created_at >= middle),
         ("until", middle, lambda job: job.created_at < middle)],
    ]
    assert len(jobs) == 9
    for combination in itertools.product(*([None, *each] for each in choices)):
        chosen = [each for each in combination if each]
        fields = {name: value for name, value, _ in chosen}
        assert found(reader, all_owners=True, page_size=3, **fields) \
            == [job.job_id for job in jobs if all(test(job) for _, _, test in chosen)], fields

    def listed(*options):
        return [job["job_id"] for job in site.listing("jobs", *options)]

    assert listed("--owner=bob", "--verdict=failed", "--label=team=y", "--id=task/1",
                  "--since=1h") == [jobs[1].job_id]
    assert listed("--all-owners", "--until=1h") == []
    assert found(callers["bob"], labels={"team": "x"}) == [jobs[2].job_id, jobs[4].job_id]


def test_a_search_says_what_is_wrong_and_which_right_it_needs(site):
    site.serve(POLICY, slots=0)
    for role, options in itertools.product(("agent", "approver"), ("--owner=ann", "--all-owners")):
        done = site.command("jobs", options, token=site.token(role))
        assert "jobs:read_any" in done.err and "[authz.denied]" in done.err
        assert "sandbox" not in done.err.lower().replace("sandgate", "")
    assert site.command("jobs", "--owner=agent", token=site.token("agent")).returncode == 0
    assert site.caller(site.token("agent")).refusal("Admin/ListUsage").target == "jobs:read_any"
    for options, words in [(["--verdict=faild"], "failed"), (["--since=soon"], "2026-01-31"),
                           (["--label=team"], "NAME=VALUE"),
                           ([f"--label={name}=1" for name in "abcde"], "fewer labels")]:
        assert words in site.command("jobs", *options).err


@pytest.mark.both_stores
def test_a_search_goes_on_past_the_rows_that_one_call_looks_at(site):
    site.serve(POLICY)
    caller = site.caller()
    wanted = caller.call("Jobs/Run", shell="true").job_id
    failed = caller.call("Jobs/Run", shell="false", labels={"a": "b"}).job_id
    copy_job(site, failed, 2_500, ", verdict")
    answers = list(pages(caller, verdict="ok"))
    assert [[job.job_id for job in page.jobs] for page in answers] == [[], [wanted]]
    assert [job["job_id"] for job in site.listing("jobs", "--verdict=ok")] == [wanted]

    # The rarer filter's index is walked, so one call reaches the oldest job.
    [page] = pages(caller, verdict="failed", labels={"a": "b"})
    assert [job.job_id for job in page.jobs] == [failed]


@pytest.mark.both_stores
def test_jobs_from_before_the_upgrade_are_found_and_their_labels_go_with_them(site):
    broker = site.serve(POLICY)
    job_id = site.caller().call("Jobs/Run", shell="exit 3", id="old", labels={"a": "b"}).job_id
    broker.stop()
    if site.store_url is None:
        site.query("DROP TRIGGER job_removed")
    for statement in DOWNGRADE:
        change(site, statement)
    change(site, "DELETE FROM sandgate_format WHERE version > 5" if site.store_url
           else "PRAGMA user_version = 5")
    copy_job(site, job_id, 450)

    site.serve(POLICY)
    caller = site.caller()
    wait_for(lambda: not caller.call("Jobs/List", verdict="failed").incomplete)
    jobs = found(caller, verdict="failed", id="old", labels={"a": "b"})
    assert (len(jobs), jobs[-1]) == (451, job_id)
    assert not caller.call("Jobs/Get", job_id=job_id, with_command=True).HasField("command")

    change(site, "UPDATE job_backfill SET last_number = 1")
    assert "still being indexed" in site.command("jobs", "--verdict=failed").err
    change(site, "DELETE FROM jobs")
    assert site.query("SELECT hash FROM job_labels") == []


@pytest.mark.both_stores
def test_a_command_outlasts_its_job_without_the_jobs_data_and_within_the_budget(site):
    site.serve(POLICY + "bounds: {kept_output: 1M}")
    caller = site.caller(site.token("agent"))

    def command_of(job_id):
        return caller.call("Jobs/Get", job_id=job_id, with_command=True).command

    code = "# a long line\n" * 100
    small = caller.call("Jobs/Run", language="bash", code=code, stdin="hunter2",
                        env={"KEY": "hunter2"}, files=[{"path": "f", "content": "hunter2"}]).job_id
    command = command_of(small)
    assert (command.code, dict(command.env), command.files[0].path) == (code, {"KEY": ""}, "f")
    assert command.limits.wall_ms > 0 and b"hunter2" not in command.SerializeToString()
    assert site.caller(site.token("agent", "other")).refusal(
        "Jobs/Get", job_id=small, with_command=True).code == "job.not_found"

    large = code * 500
    quiet, loud, last = (caller.call("Jobs/Run", language="bash", code=large + end).job_id
                         for end in ("echo 42", "seq 2000", ""))
    wait_for(lambda: not command_of(loud).code)
    assert [command_of(job_id).code for job_id in (small, quiet, last)] == [code, "", large]
    assert caller.call("Jobs/Read", job_id=quiet).chunks[0].data == b"42\n"
    assert caller.refusal("Jobs/Read", job_id=loud).code == "output.expired"


def test_output_can_be_read_from_its_end_and_in_order(shared):
    caller = shared.caller()
    job_id = caller.call("Jobs/Submit", stdin_open=True,
                         shell="echo one; read; echo two >&2; read; echo three").job_id
    for text in "one", "two":
        wait_for(lambda: text in "".join(
            chunk.data.decode() for chunk in caller.call("Jobs/Read", job_id=job_id).chunks))
        caller.call("Jobs/Write", job_id=job_id, data=b"\n", append=True)
    caller.read_all(job_id)
    progress = caller.call("Jobs/Read", job_id=job_id, tail_bytes=6, with_order=True)
    assert [(chunk.offset, chunk.data) for chunk in progress.chunks] \
        == [(4, b"three\n"), (0, b"two\n")]
    assert [(at.stdout, at.stderr) for at in progress.order.switches] == [(4, 0), (4, 4)]


def test_usage_is_listed_beside_the_lower_of_two_roles_quotas(site):
    site.serve(POLICY, slots=0)
    service = site.caller(site.token("limited"))
    service.call("Jobs/Submit", shell="true", on_behalf_of={"user": "u"})
    site.submit("true", token=site.token("agent"))

    def figures(usage):
        return [usage.owner, usage.role, usage.user_role, *(
            (use.used, use.limit if use.HasField("limit") else None)
            for use in (usage.running, usage.queued, usage.per_minute, usage.sandboxes))]

    assert [figures(usage) for usage in site.caller().call("Admin/ListUsage").callers] == [
        ["agent", "agent", "", (0, None), (1, None), (1, None), (0, None)],
        ["limited/u", "limited", "person", (0, 1), (1, 2), (1, None), (0, 0)]]
    assert len(site.caller().call("Admin/ListUsage", page_token="agent").callers) == 1


@pytest.mark.both_stores
def test_repeated_reads_are_counted_and_denials_and_changes_are_not_held_back(site):
    broker = site.serve(POLICY, slots=0)
    reader, agent = (site.caller(site.token(role)) for role in ("reader", "agent"))
    job_id = agent.call("Jobs/Submit", shell="true").job_id

    def counts(*options):
        return [record["count"] for record in site.listing("audit", *options)]

    for _ in range(3):
        reader.call("Jobs/List", all_owners=True)
        reader.refusal("Admin/GetStatus")
        agent.call("Jobs/Cancel", job_id=job_id)
        assert counts("--call=Jobs/List") == [1]
    assert counts("--role=reader", "--code=authz.denied") == [1, 1, 1]
    assert counts("--job", job_id, "--call=Jobs/Cancel") == [1, 1, 1]
    assert counts("--role=agent", "--outcome=denied") == []
    assert "status:read" in site.listing("audit", "--outcome=denied")[0]["reason"]

    broker.stop()
    site.serve(POLICY, slots=0)
    assert counts("--call=Jobs/List") == [2, 1]


def test_the_audit_record_says_whose_jobs_were_listed(site):
    site.serve(POLICY, slots=0)
    reader = site.caller(site.token("reader"))
    for fields in {"owner": "ann"}, {"owner": "bob"}, {"all_owners": True}, {"owner": "ann"}:
        reader.call("Jobs/List", **fields)
    site.caller(site.token("agent")).refusal("Jobs/List", owner="cy")
    assert [record["summary"] for record in site.listing("audit", "--call=Jobs/List")] \
        == ["List --owner cy", "List --all-owners", "List --owner bob", "List --owner ann"]


def test_a_connection_has_room_for_all_the_brokers_statements():
    """A broker that ran more different statements than that would abort."""
    header = (PROJECT / "broker/store/sql/engine.h").read_text()
    statements = re.findall(rb"(?<![ -~])(?:SELECT|INSERT|UPDATE|DELETE|WITH|BEGIN|COMMIT)\b",
                            (BUILD / "sandgate-broker").read_bytes())
    assert 100 < len(statements) < int(re.search(r"STATEMENTS_MAX (\d+)", header)[1])


def test_a_sandbox_is_listed_with_its_worker_memory_and_disk(site):
    site.serve(POLICY + "bounds: {lease: 9s}")
    held = Held(site)
    held.submit("head -c 8M /dev/urandom > f; exec python3 -c"
                " 'import time; kept = b\"x\" * (40 << 20); time.sleep(100)'", background=True)
    wait_for(lambda: held.call("Get").memory_bytes > 40 << 20 and held.call("Get").disk_bytes > 7e6)
    sandbox = held.call("Stop")
    assert sandbox.worker == site.status()["workers"][0]["name"]
    assert sandbox.memory_bytes == 0 and 7e6 < sandbox.disk_bytes < 10e6
