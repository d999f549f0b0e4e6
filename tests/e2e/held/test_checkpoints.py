"""Checkpoint, Restore and Fork."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from support.held import Held, folders_of
from support.product import ROLES, descendants, wait_for
from support.wire import Refused

# Changes the tree at random, by the seed in its argument. It then locks some of it.
SHUFFLE = r"""
import os, random, shutil, stat, sys
chance = random.Random(sys.argv[1])
os.system("chmod -R u+rwX .")
special = os.mkfifo if sys.argv[2] == "sandbox" else os.mkdir
def everything():
    return sorted(os.path.join(top, name) for top, folders, files in os.walk(b".")
                  for name in folders + files)
for _ in range(40):
    old = chance.choice(everything() or [b"none"])
    new = os.path.join(chance.choice(sorted(top for top, _, _ in os.walk(b"."))),
                       chance.choice([b"a", b"a.b", b"a-", b"\xff\n", b"b c", b".d"]))
    def fill(path, offset):
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW), "r+b") as file:
            file.seek(offset)
            file.write(chance.randbytes(chance.choice([0, 1, 5, 70000])))
    try:
        chance.choice([
            lambda: os.mkdir(new), lambda: os.mkdir(new), lambda: fill(new, 0),
            lambda: fill(old, 0), lambda: fill(new, 1 << 20), lambda: special(new),
            lambda: os.symlink(chance.choice([old, b"/etc/passwd", b"/"]), new),
            lambda: os.link(old, new, follow_symlinks=False) if stat.S_ISREG(
                os.lstat(old).st_mode) else None,
            lambda: os.rename(old, new), lambda: os.remove(old), lambda: os.rmdir(old),
        ])()
    except OSError:
        pass
for path in reversed(everything()):
    if chance.random() < 0.4:
        os.utime(path, ns=(0, chance.randrange(-10**17, 2 * 10**18)), follow_symlinks=False)
    if chance.random() < 0.4 and not os.path.islink(path):
        os.chmod(path, chance.choice([0, 0o400, 0o755, 0o1777, 0o2750]))
"""

# It notes each mode before it opens the entry up, and puts it back afterwards.
DESCRIBE = r"""
import hashlib, os, stat
def describe(path):
    facts = os.lstat(path)
    print(path, oct(facts.st_mode), facts.st_mtime_ns, facts.st_uid, facts.st_gid)
    if stat.S_ISLNK(facts.st_mode):
        return print(os.readlink(path))
    is_locked = facts.st_mode & 0o400 == 0 or stat.S_ISDIR(facts.st_mode)
    if is_locked:
        os.chmod(path, 0o700)
    if stat.S_ISREG(facts.st_mode):
        print(facts.st_nlink, hashlib.sha256(open(path, "rb").read()).hexdigest())
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(facts.st_mode) else []:
        describe(os.path.join(path, name))
    if is_locked:
        os.chmod(path, stat.S_IMODE(facts.st_mode))
describe(b".")
"""


def python(held, code, *arguments):
    result = held.caller.call("Jobs/Run", sandbox=held.key, language="python", code=code,
                              args=arguments)
    assert result.verdict == "ok", result
    return result.stdout


@pytest.mark.parametrize("seed", range(3))
def test_a_restore_or_a_fork_brings_back_exactly_what_was_there(held, seed):
    states = {}
    for step in range(4):
        python(held, SHUFFLE, f"{seed}.{step}", held.site.isolation)
        states[held.call("Checkpoint").checkpoint] = python(held, DESCRIBE)
    assert len(set(states.values())) == 4

    for number in [2, 4, 1, 3]:
        assert held.call("Restore", checkpoint=number).checkpoint == number
        assert python(held, DESCRIBE) == states[number]
    for number, state in [(2, states[2]), (0, states[3])]:
        fork = Held(held.site)
        held.call("Fork", new_sandbox=fork.key, checkpoint=number)
        assert python(fork, DESCRIBE) == state
        fork.call("Release")


def test_a_fork_can_be_given_settings_in_place_of_its_sources(held):
    held.call("Acquire", env={"A": "1", "B": "1"}, labels={"old": "1"}, lifetime_seconds=999,
              offline=True)
    fork = Held(held.site)
    for target, wrong in {"env": {"=": ""}, "at_expiry": "never"}.items():
        assert held.refusal("Fork", new_sandbox=fork.key, settings={target: wrong}).target == target
    made = held.call("Fork", new_sandbox=fork.key,
                     settings={"env": {"B": "2"}, "labels": {"new": "2"}})
    assert (dict(made.labels), made.expires_at, made.offline) == ({"new": "2"}, "", True)
    assert fork.shell("echo $A $B") == "1 2\n"
    fork.call("Release")

    assert not held.call("Fork", new_sandbox=fork.key,
                         settings={"lifetime_seconds": 1, "network": {"offline": False}}).offline
    wait_for(lambda: fork.state is None)


def test_a_forks_variables_are_bounded_together_with_those_that_it_inherits(site):
    site.serve(ROLES + "bounds: {arguments: 64K}")
    held = Held(site)
    held.call("Acquire", env={"A": "x" * 40_000})
    refusal = held.refusal("Fork", new_sandbox="fork", settings={"env": {"B": "x" * 40_000}})
    assert refusal.code == "request.too_large" and Held(site, key="fork").state is None


def test_a_restore_that_finds_no_checkpoint_leaves_the_processes_running(held):
    held.shell("sleep 1005 &")
    assert held.refusal("Restore").code == "checkpoint.not_found"
    held.call("Checkpoint")
    assert held.refusal("Restore", checkpoint=9).code == "checkpoint.not_found"
    assert held.state == "running" and "sleep" in held.shell("cat /proc/[0-9]*/comm; true")


def test_a_fork_has_the_settings_and_a_life_of_its_own(held):
    held.call("Acquire", env={"A": "1"})
    held.shell("echo old > f")
    fork = Held(held.site)
    assert held.refusal("Fork", new_sandbox=fork.key, checkpoint=9).code == "checkpoint.not_found"
    assert fork.state is None
    held.call("Fork", new_sandbox=fork.key)
    assert held.refusal("Fork", new_sandbox=fork.key).code == "sandbox.exists"
    fork.shell("echo new $A >> f")
    assert held.shell("cat f") == "old\n"
    held.call("Release")
    assert fork.shell("cat f") == "old\nnew 1\n"


def test_contents_are_shared_and_only_so_many_checkpoints_are_kept(site):
    site.serve(ROLES + "bounds: {checkpoints: 3}")
    held = Held(site)
    held.shell("seq 50 | xargs -I{} sh -c 'echo {} > {}'; truncate -s 100G sparse")
    for number in range(1, 8):
        held.shell(f"echo {number} > changing")
        assert (held.call("Checkpoint").oldest) == max(number - 2, 1)
    held.call("Restore")
    held.call("Checkpoint")

    contents = list(folders_of(site)[0].glob("checkpoints/*.d/*"))
    assert len([path for path in contents if path.stat().st_size < 100]) == 50 + 2
    assert sum(path.stat().st_blocks * 512 for path in contents) < 1 << 20
    assert held.refusal("Restore", checkpoint=5).code == "checkpoint.not_found"
    held.call("Restore", checkpoint=6)
    assert held.shell("cat changing 50") == "6\n50\n"


TOO_DEEP = "python3 -c \"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\""
WRITING_CALLS = [
    ("Jobs/Run", {"shell": "echo new > f"}),
    ("Jobs/Run", {"files": [{"path": "f", "content": "new"}]}),
    ("Sandboxes/WriteFile", {"path": "f", "content": "new"}),
    ("Sandboxes/EditFile", {"path": "f", "old_text": "old", "new_text": "new"}),
    ("Sandboxes/RemoveFile", {"path": "f"}),
    ("Sandboxes/Upload", {"path": "f", "content": "new"}),
    ("Sandboxes/Restore", {"checkpoint": 1}),
]


@pytest.mark.parametrize("method, fields", WRITING_CALLS)
def test_with_require_checkpoints_one_comes_first_or_nothing_is_done(site, method, fields):
    site.serve(ROLES + "profiles: {default: {safety: {require_checkpoints: true}}}")
    held = Held(site)
    assert held.call("WriteFile", path="f", content="old").checkpoint == 1
    held.call("ListDir")
    held.caller.call(method, sandbox=held.key, **fields)
    assert [match.line for match in held.call("Grep", pattern="old").matches] == []
    held.call("Restore", checkpoint=2)
    assert held.call("ReadFile", path="f").data == b"old"

    held.shell(TOO_DEEP)
    try:
        answer = held.caller.call(method, sandbox=held.key, **fields)
        error = answer.reason if method.endswith("Upload") else answer.error
    except Refused as refused:
        error = refused.error
    assert error.code == "safety.checkpoint_required"
    assert held.call("ReadFile", path="f").data == b"old"
    held.call("Release")
    wait_for(lambda: not folders_of(site))


def archivers(pid):
    found = []
    for child in descendants(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/cmdline").read_bytes().endswith(b"\0archive\0"):
                found.append(child)
    return found


@pytest.mark.parametrize("method", ["Checkpoint", "Restore"])
def test_a_kill_leaves_the_old_state_or_the_new(site, method):
    broker = site.serve(ROLES + "bounds: {checkpoints: 2}")
    held = Held(site)
    fill = "for n in $(seq 400); do echo {} > $n; done"
    summary = "cat * | uniq -c"
    held.shell(fill.format("saved"))
    held.call("Checkpoint")
    saved, killed = held.shell(summary), 0

    for turn in range(100):
        held.shell(fill.format(turn))
        now = held.shell(summary)
        # In a running sandbox, a restore's first archiver would only look for the checkpoint.
        if method == "Restore":
            held.call("Stop")
        held.caller.send(f"Sandboxes/{method}", sandbox=held.key)
        deadline = time.monotonic() + 0.3
        while not (found := archivers(broker.pid)) and time.monotonic() < deadline:
            pass
        time.sleep(turn % 6 * 0.004)
        with contextlib.suppress(IndexError, ProcessLookupError):
            os.kill(found[0], signal.SIGKILL)
        try:
            held.caller.receive(f"Sandboxes/{method}")
        except Refused:
            killed += 1

        assert held.shell(summary) in ([now] if method == "Checkpoint" else [now, saved])
        held.call("Restore")
        assert held.shell(summary) in (now, saved)
        saved = held.shell(summary)
        if killed == 6:
            break
    assert killed == 6
