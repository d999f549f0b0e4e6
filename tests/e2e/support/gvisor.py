"""What the tests of gVisor isolation share."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.held import Held
from support.product import IS_SANITIZED, Site, wait_for

RUNSC = os.environ.get("SANDGATE_RUNSC") or shutil.which("runsc", path="/usr/local/bin:/usr/bin")
LACKS_GVISOR = "gVisor needs runsc and root, and AddressSanitizer does not run under it" \
    if RUNSC is None or os.geteuid() != 0 or IS_SANITIZED else ""
needs_gvisor = pytest.mark.skipif(bool(LACKS_GVISOR), reason=LACKS_GVISOR)

# A server that counts its requests, both in its memory and in a file. It answers with the two.
COUNTER = """
import pathlib, socket
server, count, file = socket.create_server(("127.0.0.1", 8000)), 0, pathlib.Path("count")
file.write_text("0")
pathlib.Path("listening").touch()
while True:
    with server.accept()[0] as peer:
        peer.sendall(f"{count} {file.read_text()}".encode())
        count += 1
        file.write_text(str(count))
"""


def counter_start(site, **settings):
    """A new gVisor sandbox in which the counter runs."""
    held = Held(site)
    held.call("Acquire", isolation="gvisor", **settings)
    held.shell("python3 -S counter.py > /dev/null 2>&1 &",
               files=[{"path": "counter.py", "content": COUNTER}])
    held.await_file("listening")
    return held


def count(held):
    """The result of one request to the counter."""
    return held.run("cat < /dev/tcp/127.0.0.1/8000")


def runsc_copy(site):
    """Gives the site a runsc of its own, which the test may change."""
    runsc = Path(shutil.copy(RUNSC, site.home / "runsc"))
    (site.home / "gvisor-bin").symlink_to(Path(RUNSC).with_name("gvisor-bin"))
    site.environment["SANDGATE_RUNSC"] = str(runsc)
    return runsc


def worker_await(site):
    """Starts a worker, once the broker has missed any earlier one, and waits for it to register."""
    wait_for(lambda: not site.status()["workers"])
    worker = site.worker()
    wait_for(lambda: site.status()["workers"])
    return worker


# The shared tests that --gvisor skips, under the row of docs/gvisor.md's table that says why.
DIFFERENCES = {
    "The kernel": """
        every_namespace_is_its_own dev_is_minimal three_folders_are_writable_and_in_memory
        landlock_is_on_where_the_kernel_has_it""",
    "Processes": """
        proc_shows_only_the_job_which_is_not_pid_1 no_change_to_init
        on_the_host_a_job_is_not_root_and_has_none_of_its_groups
        cancel_ends_children_that_left_the_session a_job_that_starts_late_does_not_undo_a_pause""",
    "Users on an image": "a_user_that_it_cannot_be_is_not_the_programs_fault",
    "Python": "a_warm_python_can_seek_in_it warm.py warm_imports.py warm_images.py",
    "The disk limit": "a_slow_leftover_writer_is_killed_and_the_job_beside_it_is_not",
}
# These are skipped only under Debian 12's runsc.
DEBIAN_DIFFERENCES = {
    "The old `/proc`": """
        init_cannot_be_traced_or_read a_login_gives_a_user_a_home_and_a_boot_id
        root_can_end_what_another_user_left_running""",
    "Terminals": """
        vi_ctrl_c_and_resizing_work_on_a_terminal
        a_sandbox_that_is_used_once_can_have_a_terminal_too""",
    "Set-id programs": "a_setuid_program_gains_the_images_root_and_no_more",
}
# These are skipped under any runsc but Debian 12's.
LATER_DIFFERENCES = {"Writing no bytes": "an_empty_write_to_a_terminals_master_side_returns"}
# These are skipped under any runsc from before it had the folder gvisor-bin, in 2026.
OLD_DIFFERENCES = {
    "The kernel": "there_is_no_privilege signals_start_at_their_defaults",
    "Extended attributes": """
        a_checkpoint_keeps_extended_attributes a_write_replaces_only_the_attributes_with_its_prefix
        a_write_follows_links_and_keeps_the_mode_and_attributes
        a_file_of_several_pieces_keeps_its_bytes_and_its_metadata""",
}


def without_pipes(text):
    """gVisor keeps a named pipe in its memory, so there a script makes a plain file instead."""
    return text.replace("mkfifo", "touch") if Site.isolation == "gvisor" else text


def runsc_is_debians():
    return bool(RUNSC) and b"20221219" in subprocess.check_output([RUNSC, "--version"])


def tables_that_apply():
    yield DIFFERENCES
    if RUNSC and not Path(RUNSC).with_name("gvisor-bin").exists():
        yield OLD_DIFFERENCES
    yield DEBIAN_DIFFERENCES if runsc_is_debians() else LATER_DIFFERENCES


def differences_skip(items):
    rows = {f"test_{name}": row for table in tables_that_apply() for row, names in table.items()
            for name in names.split()}
    for item in items:
        item.add_marker(needs_gvisor)
        if row := rows.get(item.originalname) or rows.get(item.path.name):
            item.add_marker(pytest.mark.skip(f"it differs under gVisor: {row}"))
