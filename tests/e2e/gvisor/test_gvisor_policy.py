"""Who gets gVisor, which workers run such jobs, and what happens where there is none."""

import os
import signal
from pathlib import Path

import pytest

from support.gvisor import (DEBIAN_DIFFERENCES, DIFFERENCES, LATER_DIFFERENCES, OLD_DIFFERENCES,
                            RUNSC, needs_gvisor, runsc_is_debians)
from support.held import Held
from support.product import PROJECT, ROLES, Site, descendants, wait_for

POLICY = ROLES + """\
    wary: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}, isolation: gvisor}
environments:
  host: {driver: local}
execution: {managed_sandbox_only: false}
profiles:
  own-kernel: {isolation: gvisor}
  host: {environment: host, safety: {require_sandbox: false}}
"""
NO_RUNSC = {"SANDGATE_RUNSC": "/nonexistent"}
UNAVAILABLE = "sandbox.isolation_unavailable"


def kernel_of(site, *arguments, **options):
    """What the result says, once the job's own view of its kernel has agreed with that."""
    result = site.result(*arguments, "cat", "/proc/version", **options)
    assert result["verdict"] == "ok", result
    is_hosts = result["stdout"] == Path("/proc/version").read_text()
    assert result["enforced"]["isolation"] == ("sandbox" if is_hosts else "gvisor")
    return result["enforced"]["isolation"]


@pytest.fixture(scope="module")
def mixed():
    with Site() as site:
        site.serve(POLICY, slots=1)
        yield site


@needs_gvisor
def test_a_job_gets_gvisor_if_it_or_its_profile_or_its_role_asks(mixed):
    assert kernel_of(mixed) == "sandbox"
    assert kernel_of(mixed, "--isolation=gvisor") == "gvisor"
    assert kernel_of(mixed, "--profile=own-kernel", "--isolation=sandbox") == "gvisor"
    assert kernel_of(mixed, "--isolation=sandbox", token=mixed.token("wary")) == "gvisor"


@needs_gvisor
def test_the_owner_needs_no_configuration_and_a_policy_can_require_it_for_all(site):
    assert kernel_of(site, "--isolation=gvisor") == "gvisor"
    site.write(site.config, ROLES + "execution: {isolation: gvisor}")
    assert kernel_of(site) == "gvisor"


def test_it_is_never_unconfined_and_a_mistyped_kind_is_refused(mixed, site):
    unconfined = mixed.command("run", "--profile=host", "--isolation=gvisor", "true")
    assert unconfined.returncode != 0 and UNAVAILABLE in unconfined.err
    assert "sandbox, gvisor" in mixed.command("run", "--isolation=gvsior", "true").err
    assert "--isolation" in mixed.command("run", "--isolation=", "true").err
    for text in ("execution: {isolation: vm}", "profiles: {a: {isolation: vm}}",
                 "    odd: {isolation: vm}"):
        site.write(site.config, ROLES + text)
        assert ".isolation" in site.command("policy", "check").err


@needs_gvisor
def test_a_held_sandbox_keeps_the_isolation_that_it_was_made_with(mixed):
    strong, weak = Held(mixed), Held(mixed)
    strong.call("Acquire", isolation="gvisor")
    weak.call("Acquire")
    assert strong.run("true").enforced.isolation == "gvisor"
    refused = mixed.command("run", f"--sandbox={weak.key}", "--isolation=gvisor", "true")
    assert refused.returncode != 0 and "isolation" in refused.err


@needs_gvisor
def test_a_sandbox_that_a_role_made_under_gvisor_stays_there_for_other_roles(mixed):
    wary = Held(mixed, mixed.token("wary", "both"))
    plain = Held(mixed, mixed.token("agent", "both"), wary.key)
    first, repeated = (wary.submit("true", idempotency_key="once") for _ in range(2))
    assert first == repeated
    assert plain.run("true").enforced.isolation == "gvisor"
    assert plain.run("true", isolation="gvisor").enforced.isolation == "gvisor"
    wary.call("Release")

    source, fork = Held(mixed, mixed.token("agent", "both")), wary.key + "-fork"
    assert source.run("true").enforced.isolation == "sandbox"
    wary.caller.call("Sandboxes/Fork", sandbox=source.key, new_sandbox=fork)
    plain.key = fork
    assert plain.run("true").enforced.isolation == "gvisor"
    assert source.run("true").enforced.isolation == "sandbox"


@needs_gvisor
def test_a_reload_can_raise_a_sandboxs_isolation_but_not_lower_what_it_was_made_with(site):
    site.serve(ROLES)
    weak, strong = Held(site), Held(site)
    job_id = weak.submit("echo started; sleep 600")
    site.await_output(job_id, "started")
    site.write(site.config, ROLES + "execution: {isolation: gvisor}")
    site.output("reload")
    assert weak.result_of(job_id).verdict == "denied"
    assert weak.run("true").enforced.isolation == "gvisor"
    strong.call("Acquire")

    site.write(site.config, ROLES)
    site.output("reload")
    assert strong.run("true").enforced.isolation == "gvisor"


@needs_gvisor
def test_jobs_go_only_to_workers_that_have_it(site):
    site.serve(ROLES, slots=0)
    site.environment.update(NO_RUNSC)
    site.worker()
    wait_for(lambda: len(site.status()["workers"]) == 1)
    for arguments in ([], ["--sandbox=kept"]):
        refused = site.command("run", *arguments, "--isolation=gvisor", "echo", "ran")
        assert (refused.out, UNAVAILABLE in refused.err, "runsc" in refused.err) == ("", True, True)

    site.environment["SANDGATE_RUNSC"] = RUNSC
    site.worker()
    wait_for(lambda: len(site.status()["workers"]) == 2)
    results = site.batch([{"argv": ["true"], "isolation": "gvisor"}] * 4)
    assert [result["enforced"]["isolation"] for result in results] == ["gvisor"] * 4
    assert kernel_of(site, "--sandbox=kept", "--isolation=gvisor") == "gvisor"


def test_doctor_names_the_package(site):
    report = site.output("doctor", env=NO_RUNSC)
    assert "note  gvisor" in report and "package runsc" in report


@needs_gvisor
def test_doctor_says_if_runsc_cannot_keep_users_apart(site):
    mode = site.shell("stat -c %a /proc/self/environ", "--isolation=gvisor")
    assert ("note  users" in site.output("doctor")) == (mode == "444\n")


@needs_gvisor
def test_a_runsc_that_fails_is_our_error_and_doctor_says_so(site):
    assert "ok    gvisor" in site.output("doctor")
    broken = site.write("runsc", "not a program")
    broken.chmod(0o755)
    result = site.result("--isolation=gvisor", "true", env={"SANDGATE_RUNSC": str(broken)})
    assert (result["verdict"], result["error"]["code"]) == ("error", "sandbox.setup_failed")
    assert "Exec format error" in result["error"]["message"]
    assert "FAIL  gvisor" in site.command("doctor", env={"SANDGATE_RUNSC": str(broken)}).out


def processes_named(parent, name):
    return [pid for pid in descendants(parent)
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(name)]


@needs_gvisor
def test_runsc_is_confined_and_its_death_is_not_the_programs_fault(site):
    broker = site.serve(slots=1)
    job_id = site.submit("echo started; sleep 100", "--isolation=gvisor", "--sandbox=one")
    site.await_output(job_id, "started")
    processes = processes_named(broker.pid, b"runsc")
    assert len(processes) >= 3
    for pid in processes:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert status["NoNewPrivs"] == ["1"]
        for namespace in ("user", "mnt", "pid", "net", "ipc"):
            assert os.readlink(f"/proc/{pid}/ns/{namespace}") != \
                os.readlink(f"/proc/self/ns/{namespace}")
        assert not Path(f"/proc/{pid}/root{site.state}").exists()
        assert os.getpriority(os.PRIO_PROCESS, pid) >= 0
    # Only the process that holds the sandbox to its disk limit has a raised priority.
    assert sum(os.getpriority(os.PRIO_PROCESS, pid) < 0 for pid in descendants(broker.pid)) == 1

    os.kill(processes_named(broker.pid, b"runsc-sandbox")[0], signal.SIGKILL)
    assert site.wait(job_id)["verdict"] == "lost"
    assert site.shell("echo again", "--sandbox=one") == "again\n"


@needs_gvisor
def test_what_gvisor_cannot_enforce_is_refused(site):
    site.write("kept/file", "")
    site.serve(ROLES + f"""profiles:
  no-deleting: {{isolation: gvisor, mounts: [{{path: {site.home}/kept, access: read_write}}]}}""")
    site.output("policy", "confirm")
    result = site.result("--profile=no-deleting", "rm", f"{site.home}/kept/file")
    assert result["verdict"] == "error" and (site.home / "kept/file").exists(), result
    assert "unenforceable" in result["error"]["code"]

    site.output("sandbox", "acquire", "--isolation=gvisor", "box")
    assert "cpus" in site.result("--sandbox=box", "--cpus=1", "true")["error"]["message"]


@needs_gvisor
@pytest.mark.parametrize("roots", ["access: development, workspaces: [%s]",
                                   "mounts: [{path: %s, access: read_write_delete}]",
                                   "workspaces: [%s]", "mounts: [{path: %s}]"])
def test_a_host_folder_is_refused_unless_its_profile_needs_no_shared_locks(site, roots):
    folder = site.write("data/kept", "").parent
    site.serve(ROLES + f"""profiles:
  shared: {{isolation: gvisor, {roots % folder}}}
  local: {{isolation: gvisor, {roots % folder}, local_locks: true}}""")
    site.output("policy", "confirm")
    for place in ([], ["--sandbox=box"]):
        refused = site.command("run", "--profile=shared", *place, "ls", folder)
        assert refused.out == "" and f"'{folder}'" in refused.err
        assert "local_locks: true" in refused.err and "access_unenforceable" in refused.err
    assert site.output("run", "--profile=local", "ls", folder) == "kept\n"
    touched = site.command("run", "--profile=local", "touch", folder / "made")
    is_writable = "access" in roots
    assert (touched.returncode == 0, (folder / "made").exists()) == (is_writable, is_writable)


@needs_gvisor
def test_a_view_that_cannot_share_locks_is_refused_and_changes_nothing(mixed):
    if not runsc_is_debians():
        pytest.skip("this runsc can share them")
    held = Held(mixed)
    unshared = [{"name": "tools", "folder": "t", "read_only": True}]
    refusal = held.refusal("Acquire", isolation="gvisor", views=unshared)
    assert (refusal.code, refusal.target) == ("sandbox.access_unenforceable", "/mnt/tools")
    assert held.state is None

    held.call("Acquire", isolation="gvisor", views=[{"name": "data", "folder": "d"}])
    held.shell("echo kept > d/a")
    assert held.refusal("Acquire", views=unshared).code == refusal.code
    assert held.shell("cat /mnt/data/a") == "kept\n"


def test_the_manual_has_a_row_for_each_difference():
    manual = (PROJECT / "docs/gvisor.md").read_text()
    rows = DIFFERENCES | OLD_DIFFERENCES | DEBIAN_DIFFERENCES | LATER_DIFFERENCES
    assert [row for row in rows if f"\n| {row} | " not in manual] == []
