"""The operator's page while things go wrong, and over time. The broker here has SQLite."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from page_rig import POLICY, Tab
from support.postgres import Postgres
from support.product import PROJECT, wait_for
from support.tools import NODE_MODULES, node_environment, recent_node

VIEWS = {"overview": "status:read", "jobs": "jobs:read_any", "sandboxes": "sandboxes:read_any",
         "images": "images:read_any", "workers": "status:read", "usage": "jobs:read_any",
         "approvals": "approvals:decide", "denials": "audit:read"}


@pytest.fixture
def tab(browser, fresh):
    with Tab(browser, fresh.open(POLICY, slots=0)) as made:
        yield made


def test_a_bad_token_is_refused_and_a_revoked_one_signs_out(fresh, tab):
    token = fresh.token("owner", "operator")
    for wrong in f"“{token}”", "sg_wrong":
        tab.page.goto(tab.url)
        tab.offer(wrong)
        tab.see("That token is unknown, expired or revoked.", "form")
        assert tab.control("Sign out").count() == 0
    tab.check()

    tab.sign_in(token, "workers")
    fresh.output("token", "revoke", "operator")
    tab.see("unknown, expired or revoked", "form")
    assert tab.page.evaluate("sessionStorage.length") == 0 and token not in tab.page.url()


def test_the_browser_is_told_to_parse_no_string_as_markup(tab):
    tab.page.goto(tab.url)
    with pytest.raises(AssertionError, match="TrustedHTML"):
        tab.page.evaluate("document.body.innerHTML = '<b>'")
    assert "TrustedHTML" in wait_for(tab.take_faults)[0]


def test_each_view_names_the_route_that_it_lacks_and_notices_a_grant(fresh, tab):
    tab.sign_in(fresh.token("guest"), "denials")
    for view, route in VIEWS.items():
        tab.go(view)
        assert f"Your role (guest) lacks the route {route}." in tab.text()
    tab.press("Sign out")

    tab.sign_in(fresh.token("approver"), "jobs")
    assert "lacks the route jobs:read_any." in tab.text() and "sandbox" not in tab.text()
    fresh.write(fresh.config, fresh.config.read_text().replace(
        '"approvals:decide"', '"approvals:decide", "jobs:read_any"'))
    fresh.output("reload")
    tab.see("No job matches.")
    assert fresh.listing("audit", "--outcome=denied") == []


def test_an_open_tab_keeps_its_focus_and_selection_and_the_audit_record_quiet(fresh, tab):
    first = fresh.submit("echo first")
    tab.sign_in(fresh.token("owner", "operator"), "usage")
    for view in VIEWS:
        tab.go(view)
    before = fresh.listing("audit", "--principal=operator")
    tab.go("overview")
    tab.await_refreshes(3, "Admin/GetStatus")

    tab.go("jobs")
    tab.page.fill("#filter-owner", "half typed")
    second = fresh.submit("echo second")
    tab.see(second)
    assert tab.page.evaluate("document.activeElement.value") == "half typed"
    while tab.page.evaluate("document.activeElement.textContent") != first:
        tab.page.keyboard.press("Tab")
    tab.page.evaluate("getSelection().selectAllChildren(document.querySelector('.summary'))")
    fresh.output("cancel", second)
    tab.see("cancelled", "tbody")
    assert tab.page.evaluate("String(getSelection())") == "echo second"
    assert fresh.listing("audit", "--principal=operator") == before

    tab.page.keyboard.press("Enter")
    tab.control("Cancel").focus()
    tab.await_refreshes(2, "Jobs/Get")
    for key in "Enter", "Tab", "Enter":
        tab.page.keyboard.press(key)
    tab.see("The job was cancelled.")
    assert len(fresh.listing("audit", "--principal=operator", "--call=Jobs/Cancel")) == 1


def test_old_figures_are_marked_and_output_resumes_and_a_loss_is_explained(fresh, tab):
    worker = fresh.worker()
    job_id = fresh.caller().call("Jobs/Submit", shell="echo before; cat", stdin_open=True).job_id
    tab.sign_in(fresh.token("owner", "operator"), f"jobs/{job_id}")
    tab.see("before", ".screen")

    os.kill(fresh.broker.pid, signal.SIGSTOP)
    try:
        tab.see("These figures are old", ".staleness")
    finally:
        os.kill(fresh.broker.pid, signal.SIGCONT)
    tab.page.wait_for_selector(".staleness p", state="detached")

    fresh.broker.kill()
    tab.see("The output will resume")
    fresh.serve(slots=0)
    fresh.caller().call("Jobs/Write", job_id=job_id, data=b"after\n")
    tab.see("after", ".screen")
    assert tab.text(".screen") == "before\nafter\n" and "will resume" not in tab.text()

    worker.stop()
    worker = fresh.worker()
    wait_for(lambda: fresh.caller().call("Jobs/Read", job_id=job_id).attempt == 2)
    fresh.await_output(job_id, "after")
    worker.kill()
    result = fresh.wait(job_id)
    tab.see(result["error"]["message"], ".status")
    assert tab.text(".status .badge") == result["verdict"] == "lost"


def test_a_view_whose_calls_fail_says_that_it_is_old(fresh, browser, pytestconfig):
    if not pytestconfig.getoption("full"):
        pytest.skip("it starts a PostgreSQL of its own, so it runs with --full")
    with Postgres() as server, contextlib.closing(fresh.cleanup):
        fresh.store_url = server.new_database()
        with Tab(browser, fresh.open(POLICY, slots=0)) as tab:
            job_id = fresh.submit("true")
            tab.sign_in(fresh.token("owner", "operator"), "jobs")
            server.stop()
            tab.see("This view cannot be refreshed.", ".staleness")
            assert job_id in tab.text()


def test_a_line_waits_for_the_earlier_ones_of_the_other_stream(tab):
    tab.page.goto(tab.url)
    assert tab.page.evaluate("""import("./output/interleaver.js").then(({ Interleaver }) => {
        const interleaver = new Interleaver(["stdout", "stderr"]);
        const order = { switches: [{ stdout: "4", stderr: "0" }, { stdout: "4", stderr: "1" }] };
        const add = (...chunks) => [...interleaver.add({ order, chunks: chunks.map(
            ([stream, offset, text]) => ({ stream, offset, data: btoa(text) })) })]
            .map(({ bytes }) => String.fromCharCode(...bytes));

        return [add(["stdout", 0, "ab"], ["stderr", 0, "E"]), add(["stdout", 2, "cdef"])];
    })""") == [["ab"], ["cd", "E", "ef"]]


def test_the_code_passes_eslint_and_the_build_lists_every_file():
    environment = node_environment("eslint", "@eslint/js", "globals")
    page = PROJECT / "broker/listeners/http/page"
    done = subprocess.run(
        [recent_node(), NODE_MODULES / "eslint/bin/eslint.js", "--max-warnings=0", "--config",
         Path(__file__).with_name("eslint.config.js"), page],
        cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    listed = (page / "meson.build").read_text()
    assert [path for path in page.rglob("*.*")
            if path.name != "meson.build" and f"'{path.relative_to(page)}'" not in listed] == []
    assert [f"{path.name}: {line}" for path in page.rglob("*.*")
            for line in path.read_text().splitlines() if len(line) > 100] == []
