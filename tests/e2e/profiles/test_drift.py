"""Each drift refuses the job, and the command that the refusal names mends it."""

import shlex
import shutil

import pytest

SCRIPT = '#!/bin/sh\necho "ran ${0##*/}"\n'


def tool(site, name="tools/tool"):
    path = site.write(name, SCRIPT)
    path.chmod(0o755)
    site.environment["PATH"] = f"{site.home}/tools:/usr/bin:/bin"
    return path


def relink(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def assert_drift(site, job, code, target, first=lambda: None):
    result = site.result(*job)
    error = result["error"]
    assert (result["verdict"], result["stdout"]) == ("error", "")
    assert (error["code"], error["category"], error["target"]) == (code, "precondition", target)
    assert str(site.home) not in str(error)
    first()
    site.output(*shlex.split(error["resolution"].rpartition(": sandgate ")[2]))
    assert site.result(*job)["verdict"] == "ok"


def test_folders(site):
    for name in ("one", "other"):
        site.write(f"project/{name}/file", name)
    repo = site.home / "project/repo"
    relink(repo, "one")
    site.define("{workspaces: [./repo], local_locks: true}")
    site.serve()
    assert_drift(site, ["true"], "sandbox.resolution_unconfirmed", "default")

    relink(repo, "other")
    assert "changed" in site.output("policy", "resolve")
    assert_drift(site, ["true"], "sandbox.resolution_changed", "default")
    assert site.shell(f"cat {site.home}/project/*/file") == "other"

    site.define("{workspaces: [./repo], access: development, local_locks: true}")
    site.output("reload")
    assert_drift(site, ["true"], "sandbox.resolution_changed", "default")

    shutil.rmtree(site.home / "project/other")
    assert_drift(site, ["true"], "sandbox.resolved_directory_missing", "./repo",
                 (site.home / "project/other").mkdir)
    site.shell(f"touch {site.home}/project/other/new")
    assert (site.home / "project/other/new").exists()


def test_comments_and_layout_are_not_drift(site):
    site.write("project/repo/a", "1")
    site.define("{workspaces: [repo], local_locks: true, "
                "secrets: {A: {file: repo/a}, B: {file: ./repo/a}}}")
    site.output("policy", "confirm")
    site.define("\n    secrets:\n      B: {file: './repo/a'} # Two.\n      A: {file: repo/a}\n"
                "    workspaces:\n      - \"repo\"\n    local_locks: true\n")
    assert site.shell("echo $A$B") == "11\n"


def test_programs(site):
    path = tool(site)
    site.define("{executables: [tool]}")
    site.serve()
    assert_drift(site, ["tool"], "executable.approval_missing", "tool")

    path.write_text(SCRIPT.replace("ran", "RAN"))
    assert_drift(site, ["tool"], "executable.hash_changed", "tool")

    relink(path, tool(site, "elsewhere/real"))
    assert_drift(site, ["tool"], "executable.resolution_changed", "tool")
    assert site.output("run", "tool") == "ran tool\n"

    site.output("executable", "revoke", "tool")
    assert site.listing("executable", "list") == []
    assert site.result("tool")["error"]["code"] == "executable.approval_missing"


def test_shells(site):
    link = tool(site, "tools/mine")
    relink(link, "/bin/dash")
    site.output("executable", "approve", "mine")
    site.define("{shells: [mine]}")
    site.serve()
    job = ["--shell", "true"]
    assert_drift(site, job, "executable.classification_changed", "mine")
    assert site.shell("echo ${BASH_VERSION:-dash}") == "dash\n"

    relink(link, "/usr/bin/perl")
    assert "shell_unsupported" in site.command("executable", "approve", "mine", "--shell").err
    assert_drift(site, job, "executable.shell_unsupported", "mine")


def test_only_listed_programs_start_a_job_and_descendants_are_free(site):
    site.output("executable", "approve", "env")
    site.define("{executables: [env]}")
    assert site.output("run", "env", "sh", "-c", "echo child") == "child\n"
    for job in (["sh"], ["/usr/bin/env"], ["--shell", "env"], ["--lang=python", "/dev/null"]):
        done = site.command("run", *job)
        assert done.returncode == 77 and "executable.not_allowed" in done.err
    planted = tool(site, "env")
    assert site.output("run", "--file", planted, "--env", "PATH=/sandbox", "env", "/bin/echo",
                       "real") == "real\n"


def test_several_candidates_need_a_choice(site):
    mine = tool(site, "tools/env")
    assert [found["canonical"] for found in site.listing("executable", "resolve", "env")] \
        == [str(mine), "/usr/bin/env"]
    assert f"--path: {mine}, /usr/bin/env" in site.command("executable", "approve", "env").err
    assert "not an alias" in site.command("executable", "approve", "../Env").err


@pytest.fixture
def venv(site):
    folder = site.home / "venv"
    site.spawn(["/usr/bin/python3", "-m", "venv", "--without-pip", folder]).wait()
    (next(folder.glob("lib/*/site-packages")) / "only_here.py").write_text("print('found')")
    site.write("job.py", "import only_here, subprocess, sys\n"
                         "subprocess.run([sys.executable, '-m', 'only_here'])")
    return folder


def test_a_pinned_virtual_environment_works(site, venv):
    site.output("executable", "approve", "python3", "--path", venv / "bin/python3",
                "--runtime-root", venv)
    site.define("{executables: [python3]}")
    assert site.output("run", "--lang", "python", "job.py") == "found\n" * 2


def test_the_owners_runtime_shortcut_needs_no_configuration(site, venv):
    job = ["run", "--runtime", "venv", "--lang", "python", "job.py"]
    assert site.command(*job).returncode == 77
    del site.environment["SANDGATE_CONFIG"]
    assert site.output(*job) == "found\n" * 2
    assert "root_protected" in site.command("run", "--runtime", site.home, "true").err

    site.serve(slots=0)
    site.worker()
    assert "opens only confirmed folders" in site.command(*job).err


def test_a_program_that_jobs_can_change_cannot_be_approved_or_run(site):
    path = tool(site, "project/repo/tool")
    site.output("executable", "approve", "tool", "--path", path)
    site.define("{executables: [tool], mounts: [{path: repo, access: read_write}]}")
    site.output("policy", "confirm")
    for command in (["run", "tool"], ["executable", "approve", "tool"]):
        assert "executable.under_writable_root" in site.command(*command).err


@pytest.mark.parametrize("profile, code", [
    ("{access: development, workspaces: [repo], mounts: [{path: repo/inner}]}",
     "sandbox.nested_root_narrower"),
    ("{mounts: [{path: ..}]}", "sandbox.root_protected"),
    ("{mounts: [{path: ../state/host}]}", "sandbox.root_protected"),
    ("{mounts: [{path: to-state}]}", "sandbox.root_protected"),
    ("{mounts: [{path: ., access: read_write}]}", "sandbox.root_protected"),
    ("{mounts: [{path: /proc}]}", "sandbox.root_protected"),
])
def test_roots_that_cannot_be_granted(site, profile, code):
    site.write("project/repo/inner/file", "")
    site.write("state/host/file", "")
    relink(site.home / "project/to-state", site.state)
    site.define(profile)
    assert f"[{code}]" in site.command("policy", "confirm").err
    assert site.result("true")["error"]["code"] == code


def test_a_worker_with_its_own_state_opens_only_what_was_confirmed_there(site):
    site.write("project/repo/file", "seen")
    site.define("{workspaces: [repo], local_locks: true}")
    site.output("policy", "confirm")
    site.serve(slots=0)
    del site.environment["SANDGATE_CONFIG"]
    site.worker("--state", "own", "--broker", f"ipc://{site.state}/broker.sock")
    assert site.result("true")["error"]["code"] == "sandbox.resolution_unconfirmed"
    site.output("policy", "confirm", "--state", "own", "--config", site.config)
    assert site.shell(f"cat {site.home}/project/repo/file") == "seen"


def test_a_running_job_stops_if_its_profile_is_narrowed_and_not_if_widened(site):
    site.write("project/repo/file", "")
    site.define("{workspaces: [repo], access: development, local_locks: true}")
    site.output("policy", "confirm")
    site.serve()
    job_id = site.submit("echo begun; sleep 100")
    site.await_output(job_id, "begun")
    site.define("{workspaces: [repo], access: development, local_locks: true, "
                "network: {mode: public}}")
    site.output("reload")
    assert not site.listing("audit", "--outcome", "denied")
    site.define("{workspaces: [repo]}")
    site.output("reload")
    assert site.wait(job_id)["error"]["code"] == "profile.narrowed"


def test_more_layouts_than_are_kept(site):
    del site.environment["SANDGATE_CONFIG"]
    files = [site.write(f"runtime{number}/name", str(number)) for number in range(12)] * 2
    results = site.batch([{"argv": ["cat", str(file)], "runtimes": [str(file.parent)]}
                          for file in files])
    assert [result["stdout"] for result in results] == [file.read_text() for file in files]
