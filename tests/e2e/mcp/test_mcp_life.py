"""What a server leaves behind, however it or a request ends."""

import signal

import pytest

from support.mcp import Session, job_id_in
from support.product import descendants, is_alive, wait_for


def verdicts(site):
    return [job.get("result", {}).get("verdict") for job in site.listing("jobs")]


@pytest.mark.parametrize("is_killed", [False, True])
def test_with_no_broker_it_starts_one_and_leaves_nothing(account_site, is_killed):
    site = account_site
    session, other = Session(site), Session(site)
    session.call("write_file", path="note", content="kept")
    assert other.call("list_dir") == "[No entries.]"
    assert other.close() == (0, [])
    assert session.call("run_command", command="cat note") == "kept\n[Exit code 0.]"
    session.call("run_command", command="sleep 1000", background=True)
    processes = descendants(session.process.pid)
    assert list(site.home.rglob("note"))

    if is_killed:
        session.process.kill()
    else:
        assert session.close() == (0, [])
    wait_for(lambda: not any(map(is_alive, processes)))
    assert not list(site.home.rglob("note")) and not list(site.home.glob("sandgate-*"))


def test_a_named_sandbox_lasts_and_so_needs_a_broker(site):
    done = site.command("mcp", "--sandbox", "work")
    assert done.returncode == 125 and "sandgate serve" in done.err and done.out == ""
    assert "--sandbox is empty" in site.command("mcp", "--sandbox", "").err

    site.serve()
    session = Session(site, "--sandbox", "work")
    session.call("write_file", path="note", content="kept")
    job_id = job_id_in(session.call("run_command", command="sleep 1000", background=True))
    assert session.close() == (0, [])
    assert site.wait(job_id)["verdict"] == "cancelled"
    assert site.shell("cat note", "--sandbox", "work") == "kept"


@pytest.mark.parametrize("ending", ["input", "output", "signal"])
def test_its_own_sandbox_and_its_jobs_go_with_it(site, ending):
    site.serve()
    session = Session(site)
    session.begin("run_command", command="sleep 1000")
    wait_for(lambda: site.listing("sandbox", "list"))

    if ending == "input":
        session.process.stdin.close()
    elif ending == "output":
        session.process.stdout.close()
        session.send("tools/list")
    else:
        session.process.terminate()
    assert session.process.wait() == (128 + signal.SIGTERM if ending == "signal" else 0)
    assert verdicts(site) == ["cancelled"] and site.listing("sandbox", "list") == []


def test_a_cancelled_request_ends_its_job_and_gets_no_answer(site):
    site.serve()
    session = Session(site)
    running = session.begin("run_command", token=7, command="echo begun; sleep 1000")
    while (note := session.read()["params"])["message"] != "begun":
        pass
    assert note["progressToken"] == 7
    session.cancel(running)
    # This one is cancelled before the broker has named its job.
    session.cancel(session.begin("run_command", command="sleep 1000"))

    wait_for(lambda: verdicts(site) == ["cancelled"] * 2)
    assert session.close() == (0, [])
