"""Readers and checkpoints see a file whole, and as it was at one instant."""

import pytest

from support.product import wait_for

from support.held import Held

MIB = 1 << 20

# Each round writes one number to many files, in order, so a true instant has at most one step.
COUNTER = """import itertools, os
files = [os.open(f'n{i:03}', os.O_RDWR | os.O_CREAT, 0o644) for i in range(300)]
for count in itertools.count():
    for fd in files:
        assert count == 0 or int(os.pread(fd, 12, 0)) == count - 1
        os.pwrite(fd, b'%12d\\n' % count, 0)
    open('/tmp/up', 'w').close()
"""
MAPPER = """import mmap, os, time
mapping = mmap.mmap(os.open('mapped', os.O_RDWR), 0)
for letter in 'ab':
    mapping[:1] = letter.encode()
    time.sleep(1.5)
    open(f'/tmp/{letter}', 'w').close()
    while not os.path.exists(f'/tmp/after-{letter}'):
        time.sleep(0.02)
"""


def test_a_reader_never_sees_part_of_a_write(held):
    held.call("WriteFile", path="file", content="a" * 3 * MIB)
    reader = held.submit("""python3 -c "
import os
while not os.path.exists('done'):
    data = open('file', 'rb').read()
    assert data in (b'a' * 3145728, b'b' * 2097152, b'c' * 4194304), len(data)
" """)
    source = held.site.write(f"source-{held.key}", "c" * 4 * MIB)
    for _ in range(8):
        held.call("WriteFile", path="file", content="b" * 2 * MIB)
        held.site.output("cp", source, f"{held.key}:file")
        held.call("WriteFile", path="file", content="a" * 3 * MIB)
    held.shell("touch done")
    assert held.result_of(reader).verdict == "ok"
    assert held.shell("ls -A") == "done\nfile\n"


def test_edits_at_the_same_time_are_all_kept(held):
    held.call("WriteFile", path="f", content="".join(f"<old {n}>\n" for n in range(16)) + "x" * MIB)
    for n in range(16):
        held.caller.send("Sandboxes/EditFile", sandbox=held.key, path="f", idempotency_key=str(n),
                         old_text=f"<old {n}>", new_text="new")
    wait_for(lambda: held.run("grep -q old f").verdict == "failed")
    assert held.shell("grep -c new f") == "16\n"


def test_a_write_follows_links_and_keeps_the_mode_and_attributes(held):
    held.shell("mkdir real; echo old > real/file; chmod 750 real/file; ln -s real/file link;"
               "python3 -c \"import os; os.setxattr('link', 'user.note', b'kept')\"")
    held.call("WriteFile", path="link", content="new")
    held.call("EditFile", path="link", old_text="new", new_text="newer")
    assert held.shell("stat -c '%F %a' link real/file; cat real/file; python3 -c \"import os; "
                      "print(os.getxattr('link', 'user.note'))\"") \
        == "symbolic link 777\nregular file 750\nnewerb'kept'\n"


def test_a_file_in_a_folder_that_cannot_be_changed_is_still_written(held):
    held.shell("mkdir locked; echo a longer text > locked/file; chmod 555 locked")
    held.call("WriteFile", path="locked/file", content="short")
    assert held.shell("cat locked/*") == "short"


@pytest.mark.parametrize("method", ["Checkpoint", "Fork"])
def test_a_checkpoint_is_one_instant_and_its_writer_goes_on(held, method):
    held.call("WriteFile", path="counter.py", content=COUNTER)
    writer = held.submit("python3 counter.py", background=True)
    held.await_file("/tmp/up")
    copy = Held(held.site)
    checkpoint = held.call("Checkpoint").checkpoint if method == "Checkpoint" else 0
    held.call("Fork", new_sandbox=copy.key, checkpoint=checkpoint)
    # Under gVisor the writer goes on in the copy, and checks the files against its memory.
    if held.site.isolation == "gvisor":
        copy.shell("for _ in 1 2; do rm /tmp/up; until [ -e /tmp/up ]; do :; done; done;"
                   "pkill -STOP python3")
    counts = [int(line) for line in copy.shell("cat n*").split()]
    copy.call("Release")

    assert counts == sorted(counts, reverse=True) and counts[0] - counts[-1] <= 1
    held.shell("rm /tmp/up")
    held.await_file("/tmp/up")
    assert held.caller.call("Jobs/Get", job_id=writer).state == "running"


def test_a_checkpoint_has_what_was_written_through_a_mapping(held):
    held.call("WriteFile", path="mapped", content="-")
    held.call("WriteFile", path="mapper.py", content=MAPPER)
    held.submit("python3 mapper.py", background=True)
    for letter in "ab":
        held.await_file(f"/tmp/{letter}")
        held.call("Checkpoint")
        held.shell(f"touch /tmp/after-{letter}")
    held.call("Restore")
    assert held.shell("cat mapped") == "b"


def test_a_checkpoint_keeps_extended_attributes(held):
    show = "python3 -c \"import os; print([os.getxattr(p, 'user.k') for p in ('f', 'd', '.')])\""
    held.shell("touch f; mkdir d; python3 -c \"import os\n"
               "for p in 'f', 'd', '.': os.setxattr(p, 'user.k', p.encode() + bytes(1))\";"
               "chmod 400 f")
    before = held.shell(show)
    # Once its time of change is old enough to be trusted, a file is not looked at again.
    for _ in range(3):
        held.shell("sleep 0.05")
        held.call("Checkpoint")
    held.shell("rm -rf f d")
    held.call("Restore")
    assert held.shell(show) == before

    held.shell("chmod 600 f; sleep 0.05")
    held.call("Checkpoint")
    held.shell("python3 -c \"import os; os.setxattr('f', 'user.k', b'later')\"")
    held.call("Checkpoint")
    held.call("Restore")
    assert "later" in held.shell(show)
