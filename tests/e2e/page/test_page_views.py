"""Each view and action of the operator's page, in Chromium. Controls are used by keyboard."""

from pathlib import Path

from page_rig import MARKUP, NARROW
from support.held import Held
from support.images import require_tools
from support.listeners import verdict_of
from support.product import wait_for

JOB_IDS = "tbody .lead code"


def test_jobs_are_searched_and_paged(world, tab):
    caller = world.back.caller(world.token("agent", "searcher"))
    ids = [caller.call("Jobs/Run", shell=f"exit {int(number == 7)} # {MARKUP}", id=f"task/{number}",
                       labels={"odd": str(number % 2), "note": MARKUP}).job_id
           for number in range(52)][::-1]
    tab.sign_in(world.operator, "jobs")
    tab.search(owner="searcher")
    assert tab.texts(JOB_IDS) == ids[:50] and "There may be more" in tab.text()
    tab.press("Next", "link")
    tab.see("2 jobs on this last page")
    assert tab.texts(JOB_IDS) == ids[50:]

    tab.search(status="failed", label=f"odd=1, note={MARKUP}")
    assert tab.texts(JOB_IDS) == [ids[-8]] and MARKUP in tab.text("tbody")
    tab.check()
    tab.page.reload()
    tab.see(ids[-8])
    assert tab.page.input_value("#filter-status") == "failed"
    tab.search(since="2001-01-01T09:00", until="2002-01-01T09:00")
    assert "No job matches" in tab.text() and "since=2001-01-01T00%3A00" in tab.page.url()
    tab.search(label="odd")
    assert "Write name=value" in tab.text()

    tab.go("jobs")
    assert tab.page.input_value("#filter-label") == ""
    tab.search(id="task/3")
    assert tab.texts(JOB_IDS) == [ids[-4]]
    tab.search(id=ids[0])
    assert tab.page.url() == f"{tab.url}#/jobs/{ids[0]}"
    assert tab.page.evaluate("document.activeElement.textContent") == f"Job {ids[0]}"


def test_each_label_links_to_the_jobs_that_have_it(world, tab):
    labels = {"list": "a=1, b=2", "odd=,name": "C:\\,\\"}
    job_id = world.back.caller().call("Jobs/Run", shell="true", labels=labels).job_id
    tab.sign_in(world.operator, "workers")
    for name, value in labels.items():
        tab.go(f"jobs/{job_id}")
        tab.press(f"{name}={value}", "link")
        tab.see(job_id, "table[aria-label=Jobs]")
        assert tab.texts(JOB_IDS) == [job_id]


def test_a_job_says_what_it_ran_and_why_it_failed(world, tab):
    caller = world.back.caller(world.token("agent", "author"))
    code = "".join(f"# line {number}\n" for number in range(40)) + f"echo '{MARKUP}'; exit 42"
    failed = caller.call("Jobs/Run", language="bash", code=code, env={"KEY": "hunter2"},
                         id=MARKUP, limits={"memory_mib": 200}).job_id
    tab.sign_in(world.operator, f"jobs/{failed}")
    tab.see(MARKUP, ".screen")
    assert "exit code 42" in tab.text(".status") and tab.text("ol.code") == code + "\n"
    assert "of 200 MiB" in tab.text() and "KEY" in tab.text() and "hunter2" not in tab.text()
    assert "Jobs/Run" in tab.text("table[aria-label=Decisions]")
    tab.check()

    cases = [{"stdin": "1", "expected_stdout": "1"}, {"stdin": MARKUP, "expected_stdout": "2"}]
    for fields, words in [
        ({"language": "c", "code": "int main() { return missing; }"}, "undeclared"),
        ({"shell": "kill -SEGV $$"}, "signal 11 (SIGSEGV)"),
        ({"shell": "sleep 9", "limits": {"wall_ms": 50}}, "wall time, which is 50 ms"),
        ({"argv": ["absent"]}, "'absent' was not found"),
        ({"language": "bash", "code": "cat", "cases": cases}, "passed 1 of 2 cases"),
    ]:
        tab.go(f"jobs/{caller.call('Jobs/Run', **fields).job_id}")
        assert words in tab.text()
    assert tab.texts("table[aria-label=Cases] .badge") == ["ok", "wrong answer"]
    tab.check()
    tab.go(f"jobs/{MARKUP}")
    assert "job" in tab.text("main .notice") and tab.page.locator("main b").count() == 0


def test_a_job_is_cancelled_only_by_someone_who_may(world, tab):
    token = world.token("agent", "sleeper")
    job_id = world.back.submit("sleep 100", token=token)
    tab.sign_in(world.token("viewer"), f"jobs/{job_id}")
    assert "jobs:control_any" in tab.text(".status") and "audit:read" in tab.text()
    assert tab.control("Cancel").count() == 0
    tab.press("Sign out")
    assert "sleep" not in tab.text("body")

    tab.sign_in(world.operator, f"jobs/{job_id}")
    tab.press("Cancel")
    assert tab.tools.find_violations(tab.page) == []
    tab.page.keyboard.press("Escape")
    assert not world.back.caller().call("Jobs/Get", job_id=job_id).HasField("result")
    tab.act("Cancel", "The job was cancelled.")
    tab.see("A caller cancelled it.", ".status")
    assert verdict_of(world.back.caller(), job_id) == "cancelled"

    own = world.back.submit("sleep 100", token=token)
    tab.press("Sign out")
    tab.sign_in(token, "jobs")
    assert tab.texts(JOB_IDS) == [own, job_id] and "your own jobs" in tab.text()
    tab.press(own, "link")
    tab.act("Cancel", "The job was cancelled.")


def test_output_is_shown_as_a_terminal_would_and_holds_still(world, tab):
    caller = world.back.caller()
    job_id = caller.call("Jobs/Submit", shell="while read -r line; do eval \"$line\"; done",
                         stdin_open=True).job_id

    def type_in(line, awaited):
        caller.call("Jobs/Write", job_id=job_id, data=line.encode() + b"\n", append=True)
        tab.see(awaited, ".screen")

    def lines():
        return tab.page.evaluate("[...document.querySelector('.screen').children]"
                                 ".map((line) => `${line.className} ${line.textContent}`)")

    tab.sign_in(world.operator, f"jobs/{job_id}")
    type_in(r"printf '10%% of it\r99%%\n\e]0;title\aa\tb\bc\nsplit \xc3'", "split")
    type_in(r"printf '\xa9 \e[3'", "é")
    type_in(r"printf '1mred\e[0m\n'", "red")
    type_in("echo warning >&2", "warning")
    type_in(r"printf 'old text\nlast\n\e[2A\e[Knew\e[2B\r'", "new")
    expected = ["stdout 99% of it\n", "stdout a       c\n", "stdout split é red\n",
                "stderr warning\n", "stdout new\n", "stdout last\n"]
    assert lines() == expected
    assert tab.page.locator(".screen span").get_attribute("style") == "color: rgb(255, 123, 114);"
    tab.page.reload()
    tab.see("last", ".screen")
    assert lines() == expected

    position = "document.querySelector('.screen').scrollTop"
    type_in("seq 200", "200")
    assert tab.page.evaluate(position) > 0
    tab.page.evaluate(f"{position} = 100")
    type_in("seq 1000 1200", "1200")
    assert tab.page.evaluate(position) == 100
    tab.press("Go to the end")
    at_end = tab.page.evaluate(position)
    type_in("seq 2000 2010; exit", "2010")
    assert tab.page.evaluate(position) > at_end


def test_a_large_output_is_shown_from_its_end(world, tab):
    job_id = world.back.caller().call(
        "Jobs/Run", shell="seq -f %070.0f 150000; echo FATAL >&2; exit 1", max_bytes=1).job_id
    tab.sign_in(world.operator, f"jobs/{job_id}")
    tab.see("FATAL", ".screen")
    assert tab.texts(".screen > div")[-2:] == [f"{150000:070}\n", "FATAL\n"]
    assert "of stdout is left out" in tab.text(".screen .note")
    assert tab.page.evaluate("performance.getEntriesByType('resource')"
                             ".reduce((sum, each) => sum + each.encodedBodySize, 0)") < 1 << 20
    tab.press("Show more")
    tab.see(f"{147000:070}", ".screen")
    tab.press("stderr")
    wait_for(lambda: tab.text(".screen") == "FATAL\n")
    saved = Path(tab.tools.download(tab.page, tab.control("Download stdout")))
    assert saved.read_text().split() == [f"{number + 1:070}" for number in range(150000)]


def test_approvals_show_all_that_would_run_and_each_outcome(world, tab):
    caller = world.back.caller(world.token("agent", "asker"))
    code = f"echo '{MARKUP}'\necho こんにちは # \u202e"
    script = {"path": "run", "content_bytes": "é\n".encode(), "mode": 0o755}
    ids = [caller.call("Jobs/Submit", profile="careful", language="bash", code=code,
                       stdin_bytes="café".encode() + b"\xff", env={"EMPTY": ""},
                       files=[script]).job_id
           for _ in range(35)]
    tab.sign_in(world.token("approver"))
    assert tab.texts(JOB_IDS) == ids and tab.text("nav .count") == "35"
    for job_id in ids[5:]:
        caller.call("Jobs/Cancel", job_id=job_id)
    tab.page.locator(JOB_IDS).nth(5).wait_for(state="detached")
    tab.check()

    tab.press(f"Review {ids[0]}", "link")
    tab.see("What it would run")
    assert tab.texts("ol.code li") \
        == [f"echo '{MARKUP}'\n", "echo こんにちは # U+202E\n", "café\\xff\n", "é\n"]
    assert all(words in tab.text() for words in ("0755", "EMPTY=", ids[0], "Expires", "asker"))
    tab.check()
    tab.page.fill("#reason", "not today")
    tab.press("Reject")
    tab.see("The request of asker was rejected.", ".decision")
    assert "not today" in world.back.wait(ids[0])["error"]["message"]

    tab.press("Review the next request", "link")
    tab.see(ids[1], "h1")
    assert tab.page.input_value("#reason") == ""
    tab.press("Grant")
    tab.see("was granted.", ".decision")
    assert verdict_of(caller, ids[1]) == "ok"

    tab.go(f"approvals/{ids[2]}")
    caller.call("Jobs/Cancel", job_id=ids[2])
    tab.see("It is no longer waiting.", ".decision")

    # A review that fails leaves nothing to grant, and a decision that loses a race says so.
    tab.go(f"approvals/{ids[3]}")
    tab.go(f"approvals/{ids[0]}")
    assert tab.text("main .notice.bad") and tab.control("Grant").count() == 0
    tab.tools.withhold(tab.page, "Admin/ListApprovals")
    tab.go(f"approvals/{ids[3]}")
    world.back.output("approval", "grant", ids[3])
    tab.press("Reject")
    tab.see("Your attempt to reject it had no effect.", ".decision")
    assert tab.page.evaluate(
        "document.querySelector('.decision').getBoundingClientRect().bottom <= innerHeight")
    assert verdict_of(caller, ids[3]) == "ok"
    caller.call("Jobs/Cancel", job_id=ids[4])


def test_a_file_call_that_awaits_approval_is_shown_as_text(world, tab):
    held = Held(world.back, world.token("agent", "writer"))
    held.call("Acquire", profile="careful")
    held.caller.send("Sandboxes/WriteFile", sandbox=held.key, path="note", mode=0o600,
                     content_bytes="première\nligne\n".encode())
    [waiting] = wait_for(lambda: world.back.listing("approval", "list"))
    tab.sign_in(world.operator, f"approvals/{waiting['job_id']}")
    assert tab.texts("ol.code li") == ["première\n", "ligne\n"]
    assert "Sandboxes/WriteFile" in tab.text() and "0600" in tab.text()
    tab.press("Grant")
    held.caller.receive("Sandboxes/WriteFile")
    held.call("Release")


def test_denials_give_the_rule_the_role_and_what_was_asked(world, tab):
    world.back.caller(world.token("guest", "visitor")).refusal("Jobs/Run", shell=f"echo {MARKUP}")
    world.back.caller(world.token("team", "bot")).refusal(
        "Jobs/Run", shell="true", limits={"memory_mib": 1 << 20}, on_behalf_of={"user": MARKUP})
    tab.sign_in(world.operator, "denials")
    tab.see("limit.too_high")
    tab.see("visitor")
    tab.check()
    tab.search(role="guest", call="Jobs/Run")
    [row] = tab.texts("tbody tr")
    assert all(words in row for words in (
        "role guest", "authorization.roles.guest.sandbox.allow", f"echo {MARKUP}", "not permitted"))
    tab.search(role="", caller="bot", code="limit.too_high")
    [row] = tab.texts("tbody tr")
    assert f"bot/{MARKUP}" in row and "profiles.default.resources" in row


def test_sandboxes_and_usage_are_listed_and_a_sandbox_is_stopped_and_released(world, tab):
    held = Held(world.back, world.token("team", "builder"), MARKUP)
    held.shell("head -c 3M /dev/urandom > f; sleep 100 &")
    tab.sign_in(world.token("viewer"), "usage")
    tab.see("1 of 8", "tbody tr:has-text('builder')")
    assert "quota 600" in tab.text("[aria-label='Usage of builder']")
    tab.check()
    tab.go("sandboxes?owner=builder")
    assert "sandboxes:control_any" in tab.text() and tab.control("Release").count() == 0

    tab.press("Sign out")
    tab.sign_in(world.operator, "sandboxes")
    tab.search(key="bold", state="running")
    tab.see("MiB of", "td[data-heading=Disk]")
    assert tab.text("td[data-heading=Worker]") == world.back.status()["workers"][0]["name"]
    tab.check()
    tab.act("Stop the sandbox", "was stopped.")
    assert held.state == "stopped"
    tab.search(state="stopped")
    tab.act("Release the sandbox", "was released.")
    tab.see("No sandbox matches.")
    assert held.state is None


def test_images_are_listed_and_removed(world, tab):
    require_tools()
    (world.back.home / "root").mkdir()
    (world.back.home / "root/note").write_text("a file")
    maker = world.token("agent", "maker")
    world.back.output("image", "add", "tools", world.back.home / "root", token=maker)
    tab.sign_in(world.token("viewer"), "images")
    tab.see("maker/tools")
    assert "images:control_any" in tab.text() and tab.control("Remove").count() == 0
    world.back.shell("true", token=maker)
    tab.go("usage")
    tab.see("1 of 100", "tbody tr:has-text('maker') td[data-heading=Images]")
    tab.press("Sign out")
    tab.sign_in(world.operator, "images")
    assert tab.text("td[data-heading=Owner]") == "maker"
    tab.check()
    tab.act("Remove the image maker/tools", "was removed.")
    tab.see("There are no images.")


def test_the_overview_and_workers_and_a_drain(world, tab):
    known = {worker["worker_id"] for worker in world.back.status()["workers"]}
    worker = world.back.worker()
    [worker_id] = wait_for(
        lambda: {worker["worker_id"] for worker in world.front.status()["workers"]} - known)
    tab.sign_in(world.token("viewer"))
    assert tab.text("h1") == "Overview" and "of 4" in tab.text(".tiles")
    assert len(tab.texts("table[aria-label=Brokers] tbody tr")) == len({world.front, world.back})
    tab.page.wait_for_selector("polyline[points*=',']", state="attached")
    tab.check()
    tab.page.emulate_media(color_scheme="dark")
    tab.page.set_viewport_size(NARROW)
    assert tab.tools.find_violations(tab.page) == []
    tab.go("workers")
    assert "workers:drain" in tab.text() and tab.control("Drain").count() == 0

    tab.press("Sign out")
    tab.sign_in(world.operator, "workers")
    tab.check()
    tab.act(f"Drain the worker {worker_id}", "is draining.")
    assert worker.process.wait(100) == 0
