"""Under gVisor, a held sandbox's processes outlast a stop, a restore and a fork."""

import os
import uuid

import pytest

from support.gvisor import count, counter_start, needs_gvisor, runsc_copy, worker_await
from support.held import Held, folders_of
from support.mcp import Session
from support.product import ROLES, Site, wait_for

pytestmark = needs_gvisor


@pytest.fixture(scope="module")
def shared_site():
    with Site() as site:
        site.serve(slots=1)
        yield site


@pytest.fixture
def broker(shared_site):
    """The sandboxes are released, because the worker would otherwise save them all at its end."""
    yield shared_site
    caller = shared_site.caller()
    for listed in caller.call("Sandboxes/List").sandboxes:
        caller.call("Sandboxes/Release", sandbox=listed.sandbox)


def cell(held, code):
    result = held.caller.call("Jobs/Run", sandbox=held.key, language="python", code=code,
                              session="main", idempotency_key=uuid.uuid4().hex)
    assert result.verdict == "ok", result
    return result.stdout


def fork_of(held):
    fork = Held(held.site)
    held.call("Fork", new_sandbox=fork.key)
    return fork


def test_a_server_and_a_session_go_on_after_a_stop_and_a_restore_goes_back(broker):
    held = counter_start(broker)
    held.shell("export KEPT=yes", session="shell")
    assert count(held).stdout == "0 0"
    held.call("Stop")
    assert count(held).stdout == "1 1"
    resumed = held.run("echo $KEPT", session="shell")
    assert (resumed.stdout, resumed.new_session) == ("yes\n", False)

    held.call("Checkpoint")
    assert [count(held).stdout for _ in range(2)] == ["2 2", "3 3"]
    held.call("Restore")
    assert count(held).stdout == "2 2"

    held.call("Stop")
    assert count(fork_of(held)).stdout == count(held).stdout == "3 3"


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_kill_ends_the_processes_but_not_those_of_a_checkpoint(broker, is_stopped):
    held = counter_start(broker)
    held.call("Checkpoint")
    if is_stopped:
        assert held.call("Stop").keeps_processes
    broker.output("sandbox", "stop", "--kill", held.key)
    assert not held.call("Get").keeps_processes
    result = count(held)
    assert (result.verdict, result.processes_lost) == ("failed", "")
    held.call("Restore")
    assert count(held).stdout == "0 0"


@pytest.mark.parametrize("has_job", [False, True])
def test_processes_outlast_a_restart_of_the_broker_and_its_worker(site, has_job):
    broker = site.serve(slots=1)
    held = counter_start(site)
    if has_job:
        held.submit("touch started; exec sleep 1004", background=True)
        held.await_file("started")
    assert broker.stop() == 0
    site.serve(slots=1)
    held = Held(site, key=held.key)
    assert count(held).stdout == "0 0"
    assert ("sleep" in held.shell("cat /proc/[0-9]*/comm; true")) == has_job


def test_a_kill_holds_although_the_worker_was_away(site):
    site.serve(ROLES + "bounds: {lease: 2s}", slots=0)
    worker = worker_await(site)
    held = counter_start(site)
    assert worker.stop() == 0
    assert any(site.state.glob("held/*/s_*/checkpoints/stopped.memory/version"))
    held.call("Stop", kill=True)
    site.worker()
    wait_for(lambda: site.status()["workers"])
    assert count(fork_of(held)).verdict == count(held).verdict == "failed"


def test_forks_in_a_row_share_one_memory_image_and_their_source_goes_on(broker):
    held = counter_start(broker)
    forks = [fork_of(held) for _ in range(3)]
    folders = [next(broker.state.glob(f"held/*/{one.call('Get').sandbox_id}")) for one in forks]
    assert len({(folder / "checkpoints/stopped.memory/checkpoint.img").stat().st_ino
                for folder in folders}) == 1
    assert count(held).stdout == "0 0"
    assert [count(one).stdout for one in [*forks, fork_of(held)]] == ["0 0"] * 3 + ["1 1"]


def test_a_job_runs_on_through_a_checkpoint_and_only_a_background_one_outlasts_a_stop(broker):
    held = Held(broker)
    held.call("Acquire", isolation="gvisor")
    counting = held.submit("n=0; until [ -e enough ]; do echo $((n += 1)); : > begun; done")
    held.submit("touch background; exec sleep 1001", background=True)
    waiting = held.submit("touch foreground; exec sleep 1002")
    for name in ("begun", "background", "foreground"):
        held.await_file(name)
    held.call("Checkpoint")
    held.shell("touch enough")
    numbers = broker.output("logs", counting, "--follow").split()
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    assert held.result_of(counting).verdict == "ok"

    held.call("Stop")
    assert held.result_of(waiting).verdict == "cancelled"
    listing = held.shell("cat /proc/[0-9]*/cmdline | tr '\\0' ' '; true")
    assert "sleep 1001" in listing and "sleep 1002" not in listing


def test_a_notebooks_variables_are_in_every_fork_and_each_has_its_own_random_bytes(broker, request):
    held = Held(broker)
    held.call("Acquire", isolation="gvisor")
    cell(held, "import os, tempfile; kept = tempfile.TemporaryFile(); x = 41")
    forks = [fork_of(held) for _ in range(8 if request.config.getoption("full") else 2)]
    answers = [cell(one, "x += 1; print(x, os.urandom(16).hex())").split()
               for one in [*forks, held]]
    assert {answer[0] for answer in answers} == {"42"}
    assert len({answer[1] for answer in answers}) == len(answers)


def test_a_fork_reads_what_it_writes_in_files_that_its_source_had_open(broker):
    held = Held(broker)
    held.call("Acquire", isolation="gvisor")
    held.shell("for name in read mapped later; do echo old > $name; done")
    cell(held, """import mmap, os
def mapped(name): return mmap.mmap(os.open(name, os.O_RDONLY), 0, prot=mmap.PROT_READ)
reader, mapping = os.open("read", os.O_RDONLY), mapped("mapped")
os.pread(reader, 3, 0), mapping[:3]""")
    fork = fork_of(held)
    look = "print(os.pread(reader, 3, 0), mapped('mapped')[:3], mapped('later')[:3], mapping[:3])"
    assert cell(fork, look) == "b'old' b'old' b'old' b'old'\n"
    fork.shell("for name in read mapped later; do echo new 1<> $name; done")
    assert cell(fork, look) == "b'new' b'new' b'new' b'new'\n"
    assert cell(held, look) == "b'old' b'old' b'old' b'old'\n"


NODE_SERVER = """
let count = 0;
require("http").createServer((_, reply) => reply.end(`${count++}`))
    .listen(3000, () => require("fs").writeFileSync("serving", ""));
"""
# This goes round the C library, as Go does.
RAW_EPOLL = """
import ctypes, os, platform, socket, time
server, call = socket.create_server(("127.0.0.1", 0)), ctypes.CDLL(None).syscall
create, control = {"x86_64": (291, 233), "aarch64": (20, 21)}[platform.machine()]
assert call(control, call(create, 0), 1, server.fileno(), b"\\1" + bytes(15)) == 0
open("serving", "w"); time.sleep(1000)
"""


@pytest.mark.parametrize("image", ["", "saved"])
def test_a_server_that_uses_epoll_goes_on_after_a_checkpoint_and_a_stop(broker, image):
    if image:
        broker.shell("true", "--sandbox=source")
        broker.output("sandbox", "commit", "source", image)
    held = Held(broker)
    held.call("Acquire", isolation="gvisor", image=image)
    held.submit("exec node server.js", files=[{"path": "server.js", "content": NODE_SERVER}],
                background=True)
    held.await_file("serving")
    for expected, method in enumerate(["Checkpoint", "Stop"]):
        held.call(method)
        assert held.shell("curl -s localhost:3000") == str(expected)


def test_a_process_that_this_runsc_might_crash_on_never_costs_a_sandbox_its_processes(broker):
    held = counter_start(broker)
    held.shell("python3 -S raw.py &", files=[{"path": "raw.py", "content": RAW_EPOLL}])
    held.await_file("serving")
    forked = count(fork_of(held))
    assert forked.stdout == "0 0" or "epoll" in forked.processes_lost, forked
    assert count(held).stdout == "0 0"


def test_an_idle_timeout_keeps_processes(site):
    site.serve(ROLES + "bounds: {idle_timeout: 1s}", slots=1)
    held = counter_start(site)
    wait_for(lambda: held.state == "stopped")
    assert count(held).stdout == "0 0"


def assert_lost(held, reason):
    result = count(held)
    assert result.processes_lost and reason in result.processes_lost, result
    assert result.verdict == "failed", result
    after = held.run("cat count")
    assert (after.stdout, after.processes_lost) == ("0", "")


@pytest.mark.parametrize("kept", ["leftover", "background", "session", "restored", "nothing"])
def test_a_killed_worker_loses_processes_with_a_notice(site, kept):
    site.serve(ROLES + "bounds: {lease: 2s}", slots=0)
    worker = worker_await(site)
    held = Held(site)
    held.call("Acquire", isolation="gvisor")
    if kept == "background":
        held.submit("touch begun; exec sleep 1000", background=True)
        held.await_file("begun")
    elif kept == "session":
        held.shell("x=1", session="main")
    elif kept != "nothing":
        held.shell("sleep 1000 &")
    if kept == "restored":
        held.call("Stop")
        held.shell("true")
    worker.kill()
    worker_await(site)

    # The notice waits for a job, whatever else starts and stops the sandbox first.
    held.call("Acquire")
    fork = fork_of(held)
    held.call("Stop")
    for one in (held, fork):
        assert ("worker ended" in one.run("true").processes_lost) == (kept != "nothing")
    held.call("Stop")
    assert held.run("true").processes_lost == ""


def test_a_notice_is_not_used_up_by_a_job_whose_result_may_never_come(site):
    site.serve(ROLES + "bounds: {lease: 2s}", slots=0)
    worker = worker_await(site)
    held = counter_start(site)
    worker.kill()
    worker = worker_await(site)
    site.await_output(held.submit("echo begun; sleep 1000"), "begun")
    worker.kill()
    worker = worker_await(site)
    site.await_output(held.submit("echo begun; sleep 1000", background=True), "begun")
    assert [bool(held.run("true").processes_lost) for _ in range(2)] == [True, False]
    worker.kill()
    worker_await(site)
    assert held.run("true").processes_lost


def test_two_views_of_one_folder_do_not_cost_a_sandbox_its_processes(broker):
    held = counter_start(broker, views=[{"name": name, "folder": "same"} for name in "ab"])
    held.call("Stop")
    assert count(held).stdout == "0 0"


def test_a_model_and_the_workers_log_are_told_of_lost_processes(site):
    broker = site.serve(ROLES + "execution: {isolation: gvisor}", slots=1)
    session = Session(site)
    session.call("run_command", command="(exec 3> gone; rm gone; sleep 1000 &)")
    site.output("sandbox", "stop", site.listing("sandbox", "list")[0]["sandbox"])
    assert "lost its processes: gVisor cannot save" in session.call("run_command", command="true")
    assert "has lost its processes" in broker.log
    assert session.close() == (0, [])


def test_a_watch_is_not_saved_with_the_processes(broker):
    held = counter_start(broker)
    helpers = "cat /proc/[0-9]*/comm 2> /dev/null | grep -c init"
    before = held.shell(helpers)
    held.watch_start(".")
    held.call("Stop")
    assert count(held).stdout == "0 0"
    wait_for(lambda: int(held.shell(helpers)) <= int(before))


def test_processes_that_have_ended_are_not_reported_as_lost(broker):
    held = Held(broker)
    held.call("Acquire", isolation="gvisor")
    held.result_of(held.submit("true", background=True))
    held.call("Stop")
    assert held.run("true").processes_lost == ""


def test_memory_counts_against_the_disk_limit(broker):
    held = counter_start(broker, limits={"disk_mib": 8})
    held.shell("for path in /tmp/one /dev/shm/other; do head -c 6M /dev/urandom > $path; done")
    assert held.refusal("Checkpoint").code == "sandbox.disk_full"
    assert held.shell("cat /proc/[0-9]*/comm").count("python3") == 1
    held.call("Stop")
    assert_lost(held, "disk limit")


def test_forks_do_not_fill_their_source_with_memory_images(broker):
    held = counter_start(broker, limits={"disk_mib": 100})
    held.shell("head -c 30M /dev/urandom > /tmp/ballast")
    for number in range(4):
        assert count(held).stdout == f"{number} {number}"
        fork_of(held).call("Release")
    assert held.call("Restore").processes_not_saved == ""
    assert count(held).stdout == "4 4"
    assert "fork" in held.call("Restore", checkpoint=1).processes_not_saved


def test_a_deleted_file_in_use_never_costs_a_running_sandbox_its_processes(broker):
    held = counter_start(broker)
    held.shell("exec 3> gone; rm gone; sleep 1000 &")
    assert "deleted file" in broker.command("sandbox", "checkpoint", held.key).err
    fork = fork_of(held)
    assert_lost(fork, "deleted file /sandbox/gone")
    assert count(held).stdout == "0 0"


def test_the_files_open_whole_if_the_processes_cannot_be_restored(site):
    runsc, library = runsc_copy(site), site.write("tools/data", "old")
    site.serve(slots=1)

    def stopped():
        held = counter_start(site, runtimes=[str(library.parent)])
        held.shell(f"""python3 -S -c 'import mmap, time
with open("{library}") as file:
    kept = mmap.mmap(file.fileno(), 0, prot=1)
open("mapped", "w"); time.sleep(1000)' &""")
        held.await_file("mapped")
        held.call("Stop")
        image = folders_of(site)[-1] / "checkpoints/stopped.memory/checkpoint.img"
        wait_for(image.exists)
        return held, image

    held, image = stopped()
    os.truncate(image, image.stat().st_size // 2)
    assert_lost(held, "")

    held, _ = stopped()
    library.write_text("newer")
    assert_lost(held, f"{library}, which they use, has changed")

    held, _ = stopped()
    os.utime(runsc, (0, 0))
    assert_lost(held, "another version of runsc")
