"""The contents of a sandbox's files are not job output."""

import pytest

from support.held import Held
from support.product import ROLES, wait_for

SECRET = "the-secret-in-a-file"
# The command is kept with its job, so it must not spell the secret out.
MAKE_FILES = "echo the-secret-in-a-'file' > small; yes $(cat small) | head -c 3M > large"
READS = [("ReadFile", {"path": "small"}), ("ReadFile", {"path": "large"}),
         ("Tail", {"path": "small"}), ("Grep", {"pattern": "secret"})]


def held_with_files(site, config=ROLES):
    site.serve(config)
    token = site.token("agent")
    held = Held(site, token, "k")
    held.shell(MAKE_FILES)
    return held, token


def is_kept(site):
    """Whether the spool or a row of the store has any output or input."""
    rows = site.query("SELECT id FROM jobs"
                      " WHERE length(stdout) > 0 OR length(fetched) > 0 OR length(payload) > 0")
    if site.store_url is not None:
        rows += site.query("SELECT job_id FROM chunks")
    return bool(rows or list(site.state.glob("**/spool/*")))


def start_copy(held, path):
    """Leaves the copy unread."""
    job_id = held.caller.call("Jobs/Submit", sandbox=held.key, fetch=[path], max_bytes=1).job_id
    wait_for(lambda: held.caller.call("Jobs/Get", job_id=job_id).state == "finished")
    return job_id


@pytest.mark.both_stores
def test_nothing_is_left_of_what_was_read(site):
    held, token = held_with_files(site)
    for method, fields in READS:
        assert SECRET in str(held.call(method, **fields))
    for name in "small", "large":
        site.output("cp", f"k:{name}", ".", token=token)
        assert (site.home / name).read_text().startswith(SECRET)
    [file] = held.caller.call("Jobs/Run", sandbox="k", fetch=["small"]).files
    assert SECRET.encode() in file.content_bytes

    for job in held.caller.call("Jobs/List").jobs[:-1]:
        for caller in held.caller, site.caller():
            for method in "Jobs/Read", "Jobs/Watch":
                assert caller.refusal(method, job_id=job.job_id).code == "output.not_kept"
        assert site.command("wait", job.job_id, token=token).returncode == 0
    assert not is_kept(site)


def test_a_released_sandbox_leaves_no_byte_in_the_state_folder(site):
    held, token = held_with_files(site)
    for size in 1, 100_000:
        held.call("WriteFile", path="written", content=SECRET * size)
        held.call("Upload", path="uploaded", content=SECRET * size)
    held.call("EditFile", path="small", old_text=SECRET, new_text=SECRET + "!")
    site.write("copied", SECRET * 100_000)
    site.output("cp", "copied", "k:", token=token)
    for method, fields in READS:
        held.call(method, **fields)
    start_copy(held, "large")

    held.call("Release")
    wait_for(lambda: not list(site.state.glob("held/*/*/")))
    assert SECRET.encode() not in site.stored_bytes()


@pytest.mark.both_stores
def test_an_unread_copy_is_only_its_owners_and_goes_when_the_sandbox_stops(site):
    held, _ = held_with_files(site)
    program = held.submit("head -c 100K /dev/zero")
    assert held.result_of(program).verdict == "ok"
    copies = [start_copy(held, name) for name in ("small", "large")]
    for job_id in copies:
        assert site.caller().refusal("Jobs/Read", job_id=job_id).code == "output.not_kept"
        for _ in range(2):
            assert SECRET in str(held.caller.call("Jobs/Read", job_id=job_id).chunks)

    held.call("Stop")
    for job_id in copies:
        assert held.caller.refusal("Jobs/Read", job_id=job_id).code == "output.not_kept"
    assert [path.name for path in site.state.glob("**/spool/*")] == [f"{program}.stdout"]
    assert len(site.output("logs", program)) == 100 * 1024


@pytest.mark.both_stores
def test_a_repeated_read_runs_again_and_a_repeated_write_does_not(site):
    held, _ = held_with_files(site)
    for _ in range(2):
        assert held.call("WriteFile", path="f", content="x", append=True,
                         idempotency_key="write").size == 1
        assert held.call("ReadFile", path="f", idempotency_key="read").data == b"x"


def test_a_forwarded_connection_is_not_kept(site):
    held, _ = held_with_files(site)
    held.submit("python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 8000));"
                " open('up', 'w'); s.accept()[0].sendall(open('large', 'rb').read())\"")
    held.await_file("up")
    job_id = held.call("Connect", port=8000, idempotency_key="c").job_id
    held.caller.call("Jobs/Write", job_id=job_id, close=True)
    assert SECRET in str(held.caller.read_all(job_id)[0])
    assert held.caller.refusal("Jobs/Read", job_id=job_id).code == "output.not_kept"
    assert not is_kept(site)
