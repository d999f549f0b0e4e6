"""File calls as an image's user, views on an image, and what its root cannot do."""

import errno
import re

import pytest

from support.held import Held
from support.images import ImageSite
from support.product import PROJECT, ROLES


def held_with_users(site, **settings):
    if not site.has_many_ids:
        pytest.skip("the worker has only one id for an image's users")
    held = Held(site)
    held.call("Acquire", image="box", **settings)
    return held


def test_file_calls_have_the_rights_of_the_user_that_they_name(boxed):
    held = held_with_users(boxed)
    held.call("WriteFile", path="/etc/private", content="root's", mode=0o600)
    held.call("WriteFile", path="/home/worker/own", content="mine", user="worker")
    assert held.shell("stat -c %U /home/worker/own") == "worker\n"
    assert held.call("ReadFile", path="/home/worker/own", user="worker").data == b"mine"
    for method in ("ReadFile", "WriteFile"):
        assert held.refusal(method, path="/etc/private", user="worker").error_number == errno.EACCES
        assert held.refusal(method, path="/etc/private", user="none").code == "image.user_unknown"
    held.call("Release")


def test_a_privileged_call_has_roots_rights_and_its_user_owns_the_result(boxed):
    held = held_with_users(boxed)
    held.call("WriteFile", path="/etc/private", content="root's", mode=0o600)
    as_worker = {"user": "worker", "privileged": True}

    assert held.call("ReadFile", path="/etc/private", **as_worker).data == b"root's"
    held.call("WriteFile", path="/made/file", **as_worker)
    held.call("WriteFile", path="relative", **as_worker)

    assert held.shell("stat -c %U /made /made/file /home/worker/relative") == "worker\n" * 3
    held.call("Release")


SPY = "cat /proc/[0-9]*/environ 2> /dev/null | tr '\\0' '\\n' | grep -c ^SECRET="


def secret_keeper_start(held, user):
    """Leaves a process that has a secret. Returns whether the kernel would show that to others."""
    return held.shell("""
        sleep 600 > /dev/null 2>&1 &
        until pidof sleep > /dev/null; do :; done
        stat -c %a /proc/$!/environ""", user=user, env={"SECRET": "kept"}) == "444\n"


@pytest.mark.parametrize("keeper, spy, login", [("", "worker", ""), ("worker", "4000", ""),
                                                ("", "worker", "worker")])
def test_a_job_cannot_read_the_variables_of_another_users_job(builder, keeper, spy, login):
    held = held_with_users(builder, login=login)
    held.shell("true", user=spy)
    if secret_keeper_start(held, keeper):
        for stops in (False, True):
            refused = held.run(SPY, user=spy)
            assert (refused.stdout, refused.error.code) == ("", "sandbox.access_unenforceable")
            assert refused.error.target == (keeper or "root")
            if not stops:
                held.call("Stop")
    else:
        assert held.run(SPY, user=spy).stdout == "0\n"

    assert held.shell(SPY, user=held.shell("id -u", user=keeper).strip()) == "1\n"
    assert held.run("true", user="wroker").error.code == "image.user_unknown"
    held.call("WriteFile", path="/tmp/any", content="user", user=spy)
    assert held.call("ReadFile", path="/tmp/any").data == b"user"
    held.shell("killall sleep; while pidof sleep; do :; done", user=keeper)
    assert held.run(SPY, user=spy).stdout == "0\n"
    held.call("Release")


def test_a_job_cannot_open_the_descriptors_of_roots_file_calls(builder):
    held = held_with_users(builder)
    held.shell("mkdir -m 700 /closed")
    held.watch_start("/closed")
    assert held.shell("""
        for process in /proc/[0-9]*; do
            case ${process#/proc/} in $$ | $PPID) continue; esac
            if [ -p $process/fd/1 ]; then echo $process; fi
        done""", user="worker") == ""
    held.call("Stop")
    assert held.shell("id -u") == "0\n"
    held.call("Release")


def test_users_may_run_at_once_if_the_profile_says_so(layout):
    with ImageSite() as site:
        site.add("box", layout)
        site.serve(ROLES + "profiles: {default: {image: box, shared_proc: true}}")
        held = held_with_users(site)
        secret_keeper_start(held, "root")
        assert held.shell("id -un", user="worker") == "worker\n"
        held.call("Release")


RULE = "worker ALL=(ALL) NOPASSWD:ALL"
OWN_FILE = f"echo '{RULE}' > /etc/sudoers.d/worker"
BASE_RULE = re.search(r"'user( ALL=.*?)'", (PROJECT / "deploy/e2b/base/Dockerfile").read_text())[1]
# Each of these is the end of /etc/sudoers, and then a command for root.
SUDO_IS_ALLOWED = [
    ("", OWN_FILE), (f"worker{BASE_RULE}", ""), ("  worker\tALL = NOPASSWD: ALL # for CI\r", ""),
    ("%staff ALL=(root:root) SETENV:NOPASSWD: ALL", ""), ("%worker ALL=NOPASSWD:ALL", ""),
    ("other , #500 ALL=(ALL) \\\n NOPASSWD: ALL", ""), ("ALL ALL=(ALL) NOPASSWD: ALL", ""),
    (f"{RULE}\n%root ALL=(ALL) ALL\nDefaults:worker !lecture\nCmnd_Alias LS = /bin/ls", ""),
    ("#include /etc/more", f"echo '{RULE}' > /etc/more"),
]
SUDO_IS_REFUSED = [
    ("", ""), (f"# {RULE}", ""), ("worker ALL=(ALL) ALL", ""), (f"other{BASE_RULE}", ""),
    ("worker ALL=(ALL) NOPASSWD: /bin/ls", ""), ("ALL, !worker ALL=NOPASSWD:ALL", ""),
    (f"{RULE}\n%staff ALL=(ALL:ALL) ALL", ""), (f"{RULE}\n# why \\\nworker ALL=(ALL) !ALL", ""),
    (f"{RULE}\nUser_Alias GUESTS = worker\nGUESTS ALL=(ALL) !ALL", ""),
    ("", f"{OWN_FILE}.old"), ("", f"{OWN_FILE}; : > /etc/sudoers"),
    ("", f"{OWN_FILE}; chown worker /etc/sudoers.d/worker"),
    (RULE, "chmod 666 /etc/sudoers"), (RULE, "chmod u-s /usr/bin/sudo"),
    (RULE, "chmod 4750 /usr/bin/sudo"), (RULE, "rm /usr/bin/sudo"),
    ("@include /etc/sudoers\n@include /etc/sudoers", ""),
]


def sudo_set_up(held, rules, command=""):
    held.shell(f"""set -e; rm -rf /etc/sudoers /etc/sudoers.d; mkdir -p /etc/sudoers.d /usr/bin
        printf 'Defaults env_reset\\n@includedir /etc/sudoers.d\\n%s' "$RULES" > /etc/sudoers
        : > /usr/bin/sudo; chmod 4755 /usr/bin/sudo; {command}""", env={"RULES": rules})


def is_refused(held, user):
    return held.run("true", user=user).error.code == "sandbox.access_unenforceable"


def test_a_user_runs_beside_root_only_if_it_may_become_root_at_will(builder):
    held = held_with_users(builder)
    is_shared = secret_keeper_start(held, "root")
    for case in SUDO_IS_ALLOWED + SUDO_IS_REFUSED:
        sudo_set_up(held, *case)
        assert is_refused(held, "worker") == (is_shared and case in SUDO_IS_REFUSED), case
    sudo_set_up(held, "ALL ALL=(ALL) NOPASSWD: ALL")
    assert is_refused(held, "4000") == is_shared
    held.call("Release")


def test_a_change_of_sudoers_applies_to_a_user_that_has_processes(builder):
    held = held_with_users(builder)
    sudo_set_up(held, RULE)
    is_shared = secret_keeper_start(held, "worker")

    held.call("WriteFile", path="/etc/sudoers", content="")
    assert is_refused(held, "root") == is_shared
    assert not is_refused(held, "worker")
    held.call("WriteFile", path="/etc/sudoers", content=RULE)
    assert not is_refused(held, "root")
    held.call("Release")


def test_a_user_needs_an_image(builder):
    assert Held(builder).refusal("ReadFile", path="a", user="root").target == "user"


def test_views_on_an_image(boxed):
    held = Held(boxed)
    held.call("Acquire", image="box", views=[{"name": "data", "folder": "kept"}])
    held.shell("echo one > /mnt/data/a")
    held.call("Stop")
    assert held.shell("cat /mnt/data/a /sandbox/kept/a; mv /mnt /old; ln -s /etc /mnt") \
        == "one\none\n"
    held.call("Stop")
    assert held.run("ls /etc/data").exit_code == 1
    held.call("Release")


@pytest.mark.parametrize("is_held", [False, True])
def test_root_cannot_use_the_descriptors_of_sandgates_helpers(builder, is_held):
    place = ["--sandbox=meddling"] if is_held else []
    result = builder.result("--image=box", "--tasks=8", *place, "--shell", """
        for fd in /proc/1/fd/* /proc/$PPID/fd/*; do echo $$ > $fd/cgroup.procs; done 2> /dev/null
        echo these bytes are not a frame > /proc/1/fd/1
        echo tried; for n in $(seq 20); do sleep 2 & done; wait; echo passed the limit""")
    assert result["stdout"] == "tried\n" and result["verdict"] in ("task_limit", "failed"), result
    if is_held:
        builder.output("sandbox", "release", "meddling")


def test_a_program_on_a_terminal_is_held_to_its_task_limit(builder):
    held = Held(builder)
    held.call("Acquire", image="box")
    result = held.run("test -t 0 && echo on; for n in $(seq 20); do sleep 2 & done; wait; echo end",
                      tty={"rows": 24, "columns": 80}, limits={"tasks": 8})
    assert result.stdout.startswith("on") and "end" not in result.stdout, result
    held.call("Release")


def test_the_usual_ways_to_end_programs_leave_the_sandbox_running(builder):
    held = Held(builder)
    held.call("Acquire", image="box", views=[{"name": "data", "folder": "data"}])
    held.shell("sleep 1006 &")
    held.shell("kill -TERM 1; kill -HUP 1; pkill -9 -f 'ag[e]nt|d[a]ta'; sleep 0.1")
    assert "sleep" in held.shell("cat /proc/[0-9]*/comm; true")
    held.call("Release")
