"""The commands of a session keep their state, and each is still a job of its own."""

import pytest

from support.held import Held


def say(held, text, **fields):
    return held.shell(text, session="main", **fields)


def test_state_lasts_in_one_session_alone(held):
    first = held.run("mkdir 'a b'; cd 'a b'; export A=$'x\\n\"y'; B=plain; list=(1 '2 3'); "
                     "declare -A map=([k]=v); f() { echo function; }; alias l='echo alias'; "
                     "shopt -s globstar; umask 077; unset LANG", session="main")
    assert (first.verdict, first.new_session, first.stderr) == ("ok", True, "")
    second = held.run('pwd; printenv A; echo $B "${list[1]}" ${map[k]} $# ${LANG-none}; f\nl\n'
                      "shopt -q globstar && umask; ! printenv B", session="main")
    assert second.stdout == '/sandbox/a b\nx\n"y\nplain 2 3 v 0 none\nfunction\nalias\n0077\n'
    assert (second.verdict, second.new_session, second.stderr) == ("ok", False, "")
    for fields in ({}, {"session": "other"}):
        assert held.shell("echo $PWD$A$LANG", **fields) == "/sandboxC.UTF-8\n"


def test_an_environment_can_be_activated_and_left(held):
    say(held, "python3 -m venv --without-pip env && . env/bin/activate")
    assert say(held, "which python3; deactivate") == "/sandbox/env/bin/python3\n"
    assert say(held, "which python3") != "/sandbox/env/bin/python3\n"


@pytest.mark.parametrize("text, code, stdout", [
    ("cat <<END\n$N\nEND", 0, "1\n"), ("cat <<END\nopen", 0, "open\n"), ("exit 3", 3, ""),
    ("set -eu; false; echo never", 1, ""), ("\nif then", 2, ""), ("\necho 'open", 2, ""),
    ("cat; read -r line", 1, ""), ("trap 'echo bye' EXIT", 0, "bye\n"),
    ("exec >/dev/null; echo hidden", 0, ""), ("set -xaC; IFS=:; printf() { :; }", 0, ""),
    ("shopt -s extglob\ng() { echo @(a|b); }", 0, ""), ("echo ${MISSING?}", 127, ""),
    ("echo " + "x" * 200_000 + " > /dev/null", 0, ""),
], ids=lambda value: str(value)[:30])
def test_no_command_hangs_the_session_or_reaches_the_next(held, text, code, stdout):
    result = held.run(f"N=1; {text}", session="main")
    assert (result.exit_code, result.stdout) == (code, stdout)
    assert "__sg" not in result.stderr
    after = held.run("false; echo $N", session="main")
    assert (after.stdout, after.stderr, after.new_session) == ("1\n", "", False)


def test_a_timeout_keeps_the_earlier_state_and_a_stop_is_reported(held):
    say(held, "A=1")
    assert held.run("A=2; sleep 600", session="main", limits={"wall_ms": 100}).verdict \
        == "wall_limit"
    assert say(held, "echo $A") == "1\n"
    held.call("Stop")
    after = held.run("echo $A", session="main")
    is_kept = held.site.isolation == "gvisor"
    assert (after.stdout, after.new_session) == (("1\n", False) if is_kept else ("\n", True))


def test_a_jobs_own_settings_act_like_cd_and_export(served):
    held = Held(served)
    held.call("Acquire", env={"USUAL": "first"})
    say(held, "USUAL=changed; A=old; cd /tmp")
    assert say(held, "echo $USUAL $A $PWD", env={"A": "new"}, cwd="/usr") == "changed new /usr\n"
    assert say(held, "echo $USUAL $A $PWD") == "changed new /usr\n"
    held.call("Release")


def test_local_variables_never_become_the_sessions(held):
    held.run("die() { local PATH=/nowhere; exit 1; }; die", session="main")
    assert say(held, "ls -d /") == "/\n"


def test_a_function_outlasts_the_option_that_it_was_read_with(held):
    for text in ("shopt -s extglob", "g() { case a in @(b|c)) ;; esac; echo $BASHX; }; BASHX=1",
                 "shopt -u extglob"):
        say(held, text)
    assert say(held, "g; ! shopt -q extglob") == "1\n"


def test_a_folder_that_has_gone_is_reported(held):
    say(held, "mkdir a; cd a; cd /usr")
    assert say(held, "cd -") == "/sandbox/a\n"
    held.shell("rmdir a")
    result = held.run("pwd", session="main")
    assert result.stdout == "/sandbox\n" and "/sandbox/a is gone" in result.stderr


def test_no_variable_is_in_a_command_line(held):
    assert "hidden" not in say(held, "cat /proc/$$/cmdline", env={"A": "hidden", "a.b": "c"})


def test_commands_take_turns_and_a_background_job_takes_none(held):
    say(held, "N=0")
    server = held.submit("echo $N > seen; N=lost; until [ -e done ]; do sleep 0.02; done",
                         session="main", background=True)
    held.await_file("seen")
    waiting = held.submit("until [ -e go ]; do sleep 0.02; done", session="main")
    cancelled, *counting = [held.submit("echo $((++N))", session="main") for _ in range(6)]
    held.caller.call("Jobs/Cancel", job_id=cancelled)
    assert held.result_of(cancelled).verdict == "cancelled"
    held.shell("touch go")
    assert {held.result_of(job_id).verdict for job_id in (waiting, *counting)} == {"ok"}
    held.shell("touch done")
    held.result_of(server)
    assert say(held, "echo $N; cat seen") == "5\n0\n"


@pytest.mark.parametrize("fields", [
    {"shell": "true", "session": "s"}, {"sandbox": "k", "argv": ["true"], "session": "s"},
    {"sandbox": "k", "shell": "true", "session": "../s"},
])
def test_a_session_needs_a_sandbox_a_shell_and_a_name(shared, fields):
    assert shared.caller().refusal("Jobs/Submit", **fields).target == "session"
