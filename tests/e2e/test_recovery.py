"""What callers see when brokers, workers and connections fail."""

import os
import signal

import pytest

from support.cage import Cage
from support.product import IS_SANITIZED, ROLES, descendants, free_port, is_alive, wait_for
from support.spy import Spy

COUNT = "for i in $(seq 30); do echo $i; sleep 0.05; done; exit 4"
COUNTED = "".join(f"{number}\n" for number in range(1, 31))


@pytest.mark.both_stores
def test_a_job_whose_worker_is_killed_is_lost(site):
    site.serve(slots=0)
    worker = site.worker()
    job_id = site.submit("echo begun; sleep 20; exit 3")
    site.await_output(job_id, "begun")
    family = descendants(worker.pid)
    worker.kill()
    result = site.wait(job_id)
    assert (result["verdict"], result["stdout"]) == ("lost", "begun\n")
    assert result["error"]["code"] == "worker.lost" and "exit_code" not in result
    wait_for(lambda: not any(map(is_alive, family)))


def test_a_killed_launcher_loses_the_job_and_is_replaced(site):
    broker = site.serve()
    job_id = site.submit("echo begun; sleep 20")
    site.await_output(job_id, "begun")
    os.kill(descendants(broker.pid)[1], signal.SIGKILL)
    assert site.wait(job_id)["verdict"] == "lost"
    assert site.shell("echo again") == "again\n"


@pytest.mark.parametrize("ending, arguments", [("kill", ["--retries", "1"]), ("stop", [])])
@pytest.mark.both_stores
def test_a_job_runs_again_with_retries_or_when_handed_back(site, ending, arguments):
    site.serve(slots=0)
    worker = site.worker()
    job_id = site.submit(f"cat; {COUNT}", *arguments, stdin=b"in\n")
    site.await_output(job_id, "in")
    getattr(worker, ending)()
    site.worker()
    result = site.wait(job_id)
    assert (result["stdout"], result["attempts"]) == ("in\n" + COUNTED, 2)


@pytest.mark.both_stores
def test_queued_jobs_outlive_restarts_of_worker_and_broker(site):
    broker = site.serve(slots=0)
    caller = site.caller()
    jobs = [caller.call("Jobs/Submit", shell=f"sleep 0.1; echo {n}").job_id for n in range(20)]
    worker = site.worker("--max-jobs=2")
    site.wait(jobs[0])
    worker.kill()
    site.worker()
    site.wait(jobs[5])
    broker.kill()
    site.serve(slots=0)
    results = [site.wait(job_id) for job_id in jobs]
    assert sum(result["verdict"] == "lost" for result in results) <= 2
    for number, result in enumerate(results):
        assert result["verdict"] == "lost" or result["stdout"] == f"{number}\n"


@pytest.mark.both_stores
def test_a_run_outlives_its_broker_and_loses_no_byte(site):
    broker = site.serve(slots=0)
    site.worker()
    client = site.start("run", "--shell", COUNT, bufsize=0)
    first = client.stdout.readline()
    broker.kill()
    site.serve(slots=0)
    assert (first + client.stdout.read()).decode() == COUNTED
    assert client.wait() == 4
    assert [job["result"]["attempts"] for job in site.listing("jobs")] == [1]


def test_the_local_workers_jobs_are_lost_with_a_killed_broker(site):
    broker = site.serve()
    job_id = site.submit("echo begun; sleep 100")
    site.await_output(job_id, "begun")
    broker.kill()
    site.serve()
    assert site.wait(job_id)["verdict"] == "lost"


def test_a_silent_worker_loses_its_lease_and_late_writes_are_refused(site):
    site.serve(ROLES + "bounds: {lease: 1s}", slots=0)
    spy = Spy(site)
    job_id = site.submit("true")
    hold = spy.orders()[0].hold
    assert site.wait(job_id)["verdict"] == "lost"
    late = spy.caller.refusal("Workers/Finish", hold=hold, result={"verdict": "ok"})
    assert late.code == "worker.lease_stale"
    assert site.wait(job_id)["verdict"] == "lost"


def test_a_worker_that_is_cut_off_ends_its_own_jobs(site):
    url = f"tcp://127.0.0.1:{free_port()}"
    broker = site.serve(ROLES + f"bounds: {{lease: 2s}}\nlisten: {{nng: '{url}'}}", slots=0)
    token = site.output("token", "create", "--name", "w", "--worker", "default").strip()
    worker = site.worker("--broker", url, token=token)
    job_id = site.submit("echo begun; sleep 100")
    site.await_output(job_id, "begun")
    broker.process.send_signal(signal.SIGSTOP)
    try:
        worker.await_log("ends its jobs")
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert site.wait(job_id)["verdict"] == "lost"
    assert site.shell("echo back") == "back\n"


def test_output_that_went_missing_is_an_error_and_never_ok(site):
    site.serve(slots=0)
    spy = Spy(site)
    job_id = site.submit("true")
    spy.caller.call("Workers/Finish", hold=spy.orders()[0].hold,
                    result={"verdict": "ok", "exit_code": 0, "stdout_size": 5})
    assert site.wait(job_id)["error"]["code"] == "output.lost"


def test_a_full_disk_gives_an_error_and_never_ok(site):
    site.prefix = ["prlimit", "--fsize=4000000"]
    site.serve()
    site.prefix = []
    result = site.result("head", "-c", "6000000", "/dev/zero")
    assert (result["verdict"], result["error"]["code"]) == ("error", "output.lost")


def test_a_store_that_cannot_be_written_refuses_the_job(site):
    site.serve(slots=0)
    spy = Spy(site)
    site.query("CREATE TRIGGER broken BEFORE INSERT ON jobs BEGIN SELECT RAISE(FAIL, 'x'); END")
    error = site.caller().refusal("Jobs/Submit", argv=["true"])
    assert (error.code, error.retryable) == ("store.unavailable", True)
    site.query("DROP TRIGGER broken")
    spy.assert_heard_nothing()


@pytest.mark.parametrize("key", ["", "come-back"])
@pytest.mark.both_stores
def test_a_run_is_cancelled_when_its_caller_goes(site, key):
    site.serve(ROLES + "bounds: {reconnect: 200ms}")
    with site.caller() as caller:
        caller.send("Jobs/Run", shell="sleep 100", idempotency_key=key)
        wait_for(lambda: site.listing("jobs"))
    # Reading the job would count as coming back for it.
    ended = wait_for(lambda: site.listing("jobs", "--status", "finished"))
    assert ended[0]["result"]["verdict"] == "cancelled"


@pytest.mark.both_stores
def test_a_key_names_one_job_across_a_restart(site):
    broker = site.serve()
    job_id = site.submit("echo $RANDOM$RANDOM", "--key", "once")
    first = site.wait(job_id)
    broker.kill()
    site.serve()
    assert site.submit("echo $RANDOM$RANDOM", "--key", "once") == job_id
    assert site.wait(job_id) == first
    assert "request.key_reused" in site.command("submit", "--key", "once", "true").err


@pytest.mark.both_stores
def test_one_key_sent_ten_times_at_once_is_one_job(site):
    site.serve(slots=0)
    callers = [site.caller() for _ in range(10)]
    for caller in callers:
        caller.send("Jobs/Submit", argv=["true"], idempotency_key="same")
    assert len({caller.receive("Jobs/Submit").job_id for caller in callers}) == 1


@pytest.mark.both_stores
def test_results_expire(site):
    site.serve(ROLES + "bounds: {result_retention: 1s}")
    site.output("run", "head", "-c", "100000", "/dev/zero")
    wait_for(lambda: not site.listing("jobs"))
    assert not list((site.state / "data/spool").iterdir())


def test_a_newer_store_is_refused_and_left_alone(site):
    site.serve(slots=0).stop()
    site.query("PRAGMA user_version = 999")
    done = site.command("serve")
    assert done.returncode == 125 and "version 999" in done.err
    assert site.query("PRAGMA user_version") == [{"user_version": 999}]


@pytest.mark.both_stores
def test_the_queue_is_fair_and_interactive_jobs_pass_batch_ones(site):
    site.serve(ROLES, slots=0)
    many, few = (site.caller(site.token("agent", name)) for name in ("many", "few"))
    for caller, name, priority in [(many, "bulk", "batch")] + [(many, "many", "")] * 10 \
            + [(few, "few", "")] * 2:
        caller.call("Jobs/Submit", argv=[name], priority=priority)
    spy, order = Spy(site), []
    while len(order) < 13:
        order += [spy.job_of(given).argv[0] for given in spy.orders()]
    assert order == ["many", "few"] * 2 + ["many"] * 4 + ["bulk"] + ["many"] * 4


def test_a_host_that_runs_short_of_memory_is_not_the_programs_fault(site):
    if IS_SANITIZED:
        pytest.skip("the sanitized programs themselves need more than the small host has")
    Cage(site).cap_memory(150 << 20)
    site.serve()
    result = site.result("--memory", "1G", "--", "python3", "-c", "b'x' * (400 << 20)")
    assert (result["verdict"], result["error"]["code"]) == ("lost", "worker.lost")
