"""Files go in and out with the job's own rights, and never lead host code astray."""

import errno
import random

import pytest


def test_a_folder_goes_in_and_comes_back(served):
    large = random.Random(1).randbytes(3_000_000)
    served.write("project/deep/large.bin", large)
    served.write("project/empty", b"")
    served.write("project/run.sh", "#!/bin/sh\ncp -r project copy\n").chmod(0o755)
    served.output("run", "--file", "project", "--fetch", "copy", "--into", "back",
                  "project/run.sh")
    assert (served.home / "back/copy/deep/large.bin").read_bytes() == large
    assert (served.home / "back/copy/empty").read_bytes() == b""
    assert (served.home / "back/copy/run.sh").stat().st_mode & 0o100


def test_a_file_can_be_given_another_path(served):
    served.write("notes.txt", "hello")
    assert served.shell("cat /tmp/in/x", "--file", "notes.txt:/tmp/in/x") == "hello"


@pytest.mark.parametrize("path", ["/usr/planted", "../etc/planted", "/proc/planted"])
def test_a_file_cannot_be_put_outside_the_writable_folders(served, path):
    result = served.batch([{"argv": ["echo", "ran"], "files": [{"path": path}]}])[0]
    assert (result["error"]["code"], result["stdout"]) == ("job.path_failed", "")


def test_links_that_a_job_leaves_never_lead_to_the_host(served):
    secret = served.write("secret.txt", "the host's secret")
    result = served.result(
        "--fetch", "host", "--fetch", "memory", "--fetch", "pipe", "--fetch", "absent", "--shell",
        f"ln -s {secret} host; ln -s /proc/self/environ memory; mkfifo pipe")
    failures = {file["path"]: file["error_number"] for file in result["files"]}
    assert failures.pop("memory") != 0
    assert failures == {"host": errno.ENOENT, "pipe": errno.ENOTSUP, "absent": errno.ENOENT}


def test_a_fetched_link_is_not_made_or_followed_locally(served):
    target = served.write("precious", "kept")
    served.write("results/out/other", "")
    (served.home / "results/out/file").symlink_to(target)
    served.output("run", "--fetch", "out", "--into", "results", "--shell",
                  "mkdir out; echo new > out/file; ln -s /etc out/link")
    assert target.read_text() == "kept"
    assert (served.home / "results/out/file").read_text() == "new\n"
    assert not (served.home / "results/out/link").is_symlink()


def test_files_can_be_fetched_after_a_limit(served):
    result = served.result("--max-output", "1M", "--cpu-time", "2s", "--fetch", "log", "--shell",
                           "echo a > log; while :; do :; done")
    assert (result["verdict"], result["files"][0]["content_bytes"]) == ("cpu_limit", "YQo=")
