"""The sandgate command, as people meet it."""

import json
import re
import signal

import pytest

from support.product import BUILD, PROJECT, descendants, is_alive, wait_for


def test_the_first_job_needs_nothing_else(account_site):
    assert account_site.output("run", "--", "python3", "-c", "print(6*7)") == "42\n"
    assert not list(account_site.home.glob("sandgate-*"))
    assert not account_site.state.exists()


def test_code_in_each_language(shared):
    shared.write("hello.py", "import sys; print(sys.argv[1:])")
    assert shared.output("run", "--lang", "python", "hello.py", "a", "-b") == "['a', '-b']\n"
    assert shared.output("run", "--lang", "bash", "-", stdin=b"echo ${BASH_VERSION:+yes}") \
        == "yes\n"


@pytest.mark.parametrize("arguments, exit_code, words", [
    (["run", "--shell", "exit 3"], 3, ""),
    (["run", "no-such-program"], 127, "was not found in the sandbox"),
    (["run", "/etc/hosts"], 126, "cannot be run"),
    (["run", "--cwd", "/nowhere", "true"], 125, "Cannot enter '/nowhere'"),
    (["run", "--profile", "nope", "true"], 125, "no profile named 'nope'"),
    (["run", "--lang", "cobol", "/dev/null"], 125, "Use one of: python"),
    (["run"], 125, "nothing to run"),
    (["run", "--timout", "1s", "true"], 125, "The nearest is --timeout"),
    (["run", "--memory", "256", "true"], 125, "like 256M"),
    (["run", "--timeout", "0", "true"], 125, "above zero"),
    (["run", "--file", "absent", "true"], 125, "Cannot read 'absent'"),
    (["run", "--broker", "ipc:///nonexistent", "true"], 125, "broker.unreachable"),
    (["run", "--broker", "", "true"], 125, "not a broker's address"),
    (["rnu"], 125, "The nearest is 'run'"),
    (["wait", "j_nothing"], 125, "You have no job"),
    (["serve"], 125, "broker.already_running"),
])
def test_exit_codes_and_what_is_said(shared, arguments, exit_code, words):
    done = shared.command(*arguments)
    assert (done.returncode, done.out) == (exit_code, "")
    assert words in done.err


def test_other_commands_say_to_start_a_broker(site):
    done = site.command("jobs")
    assert done.returncode == 125 and "sandgate serve" in done.err


def test_a_local_file_that_was_not_sent_gets_a_hint(shared):
    shared.write("script.py", "")
    assert "--file script.py" in shared.command("run", "python3", "script.py").err


def test_the_current_folder_is_not_searched_for_a_configuration(site):
    site.write("sandgate.yaml", "broken: [")
    assert site.shell("echo fine") == "fine\n"


def test_every_command_has_help(site):
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", site.output("--help"), re.MULTILINE)
    assert {"run", "submit", "logs", "wait", "cancel", "jobs", "batch", "serve", "worker",
            "token create", "whoami", "doctor"} <= set(names)
    for name in names:
        text = site.output(*name.split(), "--help")
        assert text.startswith(f"Usage: sandgate {name} ")
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_job(site, number):
    site.serve()
    client = site.start("run", "--shell", "echo; sleep 100",
                        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    client.stdout.readline()
    client.send_signal(number)
    assert client.wait() == 128 + number
    assert site.listing("jobs")[0]["result"]["verdict"] == "cancelled"


def test_a_private_broker_dies_with_its_command(site):
    client = site.start("run", "--shell", "echo; sleep 100")
    client.stdout.readline()
    family = descendants(client.pid)
    client.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    assert not list(site.home.glob("sandgate-*"))


def test_a_closed_pipe_ends_the_job(shared):
    client = shared.start("run", "--max-output", "1G", "yes")
    client.stdout.readline()
    client.stdout.close()
    assert client.wait() == 128 + signal.SIGPIPE


def test_submit_logs_wait_and_jobs(site):
    site.serve()
    job_id = site.submit("cat; echo err >&2; exit 2", "--label", "k=v", stdin=b"in\n")
    assert site.command("wait", job_id).returncode == 2
    logs = site.command("logs", job_id)
    assert (logs.out, logs.err) == ("in\n", "err\n")
    assert site.wait(job_id)["labels"] == {"k": "v"}
    assert re.search(rf"{job_id} +failed \(2\)", site.output("jobs"))
    assert "had already ended" in site.command("cancel", job_id).err


def test_a_command_cannot_drive_the_terminal_of_whoever_lists_it(site):
    site.serve(slots=0)
    site.submit("echo \x1b[2J\nforged")
    assert "\x1b" not in site.output("jobs") and len(site.output("jobs").splitlines()) == 2


def test_a_state_folder_with_a_long_path(site):
    site.environment["SANDGATE_STATE"] = str(site.home / ("long " * 30) / "state")
    site.serve()
    assert site.wait(site.submit("echo hi"))["stdout"] == "hi\n"


def test_the_library_reports_refusals_and_makes_any_call(shared):
    def use(*arguments):
        process = shared.spawn([BUILD / "tests/library_user", *arguments])
        return process.communicate()[0].decode(), process.returncode

    assert use("run", '{"shell": "echo hi; exit 3"}') == ("hi\n", 3)
    assert use("run", '{"shel": "true"}') == ("request.unknown_field\n", 125)
    assert json.loads(use("Authz/WhoAmI", "{}")[0])["role"] == "owner"
    assert json.loads(use("argv", "state", shared.state, "echo", "a b")[0])["stdout"] == "a b\n"
    assert use("argv", "token", "sg_wrong", "true") == ("auth.invalid_token\n", 125)
    assert use("argv", "colour", "red", "true")[1] == 125


def test_quickstart_runs_a_first_job_or_the_one_given(site):
    def quickstart(*arguments):
        return site.spawn([PROJECT / "deploy/quickstart", *arguments],
                          env={"SANDGATE_BUILD": str(BUILD)}).communicate()[0]

    site.write("input.txt", "mine\n")
    assert quickstart() == b"42\n"
    assert quickstart("--file", "input.txt", "--", "cat", "input.txt") == b"mine\n"


def test_an_installation_works_wherever_it_is_put(site):
    root = BUILD / "tests/installed in a folder"
    assert site.spawn(["meson", "install", "--no-rebuild", "-C", BUILD, "--destdir", root]) \
        .wait() == 0
    site.programs = next(root.rglob("bin"))
    assert site.shell("echo installed") == "installed\n"
    assert list(root.rglob("include/sandgate.h")) and list(root.rglob("libsandgate.so"))
