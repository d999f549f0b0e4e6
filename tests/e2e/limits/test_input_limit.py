"""Standard input, and one file."""

import subprocess

import pytest

from limits.trial import GIB, KIB, MIB, assert_names

# Each way to send the local file "data" to a job that prints its checksum.
WAYS = {
    "run's stdin": "sandgate run cksum < data",
    "run's stdin from a pipe": "cat data | sandgate run cksum",
    "submit's stdin": "id=$(sandgate submit cksum < data) && sandgate logs -f $id",
    "file": "sandgate run --file data --shell 'cksum < data'",
    "cp": "sandgate cp data work: && sandgate run --sandbox work --shell 'cksum < data'",
}


def sparse_file(path, size):
    """It has marks throughout its first gibibyte, so that a misplaced chunk would show."""
    with path.open("wb") as file:
        for offset in range(0, min(size, GIB), 500_000):
            file.seek(offset)
            file.write(b"%d" % offset)
        file.truncate(size)
    return path


@pytest.mark.parametrize("way", WAYS)
def test_in_chunks(trial, way):
    limit = trial.bound("input", GIB, 3 * MIB)
    # A job's own files are in memory.
    site = trial.open(memory=256 * MIB + (limit if way == "file" and trial.fits else 0))
    data = sparse_file(site.home / "data", trial.amount(limit))
    process = site.spawn(["sh", "-c", WAYS[way]], env={"PATH": f"{site.programs}:/usr/bin:/bin"})
    stdout, stderr = process.communicate()
    if trial.fits:
        with data.open() as file:
            assert stdout == subprocess.check_output("cksum", stdin=file), stderr
    else:
        assert (process.returncode, stdout) == (125, b"")
        assert b"[request.too_large]" in stderr and b"bounds.input" in stderr


@pytest.mark.parametrize("target, job_with", [
    ("stdin", lambda text: {"shell": "wc -c", "stdin": text}),
    ("data", lambda text: {"shell": "wc -c < data", "files": [{"path": "data", "content": text}]}),
    ("cases.stdin", lambda text: {"shell": "wc -c", "cases": [{"stdin": text}]}),
], ids=["stdin", "file", "case"])
def test_in_the_request_itself(trial, target, job_with):
    trial.bounds["input"] = "4K"
    caller = trial.open().caller()
    job = job_with("x" * trial.amount(4 * KIB))
    if trial.fits:
        assert caller.call("Jobs/Run", **job).stdout == "4096\n"
    else:
        assert_names(caller.refusal("Jobs/Run", **job), target, "4KiB")


@pytest.mark.parametrize("size", [GIB + 1, 4 * GIB, 10 * GIB])
def test_a_file_past_the_default_is_refused_unread(shared, tmp_path, size):
    done = shared.command("run", "--file", sparse_file(tmp_path / "data", size), "true")
    assert done.returncode == 125
    assert "[request.too_large]" in done.err and "bounds.input" in done.err
