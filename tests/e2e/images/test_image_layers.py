"""A held sandbox's layer lasts, and goes into its checkpoints and forks."""

import pytest

from support.gvisor import needs_gvisor, without_pipes
from support.held import Held
from support.images import busybox_add, layout_make
from support.product import wait_for

SURVEY = ("cd /; find bin/cat bin/vi etc home opt sandbox | sort"
          " | xargs stat -c '%n %F %u %g %a'; cat opt/old/* sandbox/*")
CHANGES = """
rm /bin/vi
rm -r /opt/old; mkdir /opt/old; echo mine > /opt/old/other
echo kept > /sandbox/file; chmod 4711 /sandbox/file; ln /sandbox/file /sandbox/twin
mkfifo /etc/pipe
chown -R 500:50 /opt/old /sandbox; chmod 700 /opt/old
true
"""


def test_a_layer_outlasts_a_stop_a_restore_and_a_fork(boxed):
    held = Held(boxed)
    assert held.call("Acquire", image="box").image == "box"
    pristine = held.run(SURVEY).stdout
    held.shell(without_pipes(CHANGES))
    changed = held.run(SURVEY).stdout
    assert "note" in pristine and "note" not in changed and "bin/vi" not in changed
    assert ("opt/old directory 500 50 700" in changed) == boxed.has_many_ids

    held.call("Stop")
    assert held.run(SURVEY).stdout == changed
    held.call("Checkpoint")
    held.run("rm -rf /opt /sandbox/* /home /etc /bin")
    assert held.run("true").exit_code == 127
    held.call("Restore")
    assert held.run(SURVEY).stdout == changed

    fork = Held(boxed)
    assert held.call("Fork", new_sandbox=fork.key).image == "box"
    assert fork.run(SURVEY).stdout == changed
    fork.shell("rm -r /opt")
    assert held.run(SURVEY).stdout == changed
    assert Held(boxed).run(SURVEY, image="box").stdout == pristine


def test_file_calls_reach_the_whole_layer(boxed):
    held = Held(boxed)
    held.call("Acquire", image="box")
    held.call("EditFile", path="/opt/old/note", old_text="image", new_text="layer")
    held.call("WriteFile", path="relative", content="text")
    assert held.shell("cat /opt/old/note /work/relative") == "from the layer\ntext"
    assert held.call("ReadFile", path="/opt/old/note").data == b"from the layer\n"


def test_root_can_end_what_another_user_left_running(boxed):
    held = Held(boxed)
    user = "worker" if boxed.has_many_ids else "root"
    pid = held.shell("sleep 600 >/dev/null 2>&1 & echo $!", image="box", user=user).strip()
    held.shell(f"kill {pid}; while kill -0 {pid}; do sleep 0.02; done")


def test_a_sandbox_keeps_the_image_that_it_was_made_with(boxed):
    on_image, plain = Held(boxed), Held(boxed)
    on_image.call("Acquire", image="box")
    plain.call("Acquire")
    assert on_image.refusal("Acquire", image="other").code == plain.refusal(
        "Acquire", image="box").code == "sandbox.profile_mismatch"


def test_a_layer_is_never_put_on_another_image(site, layout):
    site.add("box", layout)
    site.serve()
    held = Held(site)
    held.shell("touch /mine", image="box")
    assert "image.in_use" in site.command("image", "remove", "box").err

    held.call("Stop")
    site.remove_when_free("box")
    assert held.shell("ls /mine") == "/mine\n"
    held.call("Stop")
    site.add("box", layout_make(site.home / "other", busybox_add))
    assert held.shell("ls /mine; echo $GREETING") == "/mine\nhello\n"
    site.clear()
    wait_for(lambda: not site.stored())


def test_a_sandbox_takes_its_image_by_digest_too(boxed):
    held = Held(boxed)
    held.call("Acquire", image="box")
    assert held.shell("echo same", image=f"box@{boxed.image['digest']}") == "same\n"
    assert held.run("true", image="box@sha256:" + "0" * 64).error.code == "image.unavailable"
    assert held.shell("echo still") == "still\n"


@needs_gvisor
@pytest.mark.parametrize("escape", ["echo $$ > /proc/1/fd/3/cgroup.procs", "kill -STOP 1 $PPID"])
def test_the_disk_limit_holds_although_root_meddles_with_gvisors_agent(builder, escape):
    held = Held(builder)
    held.call("Acquire", image="box", isolation="gvisor", limits={"disk_mib": 16})
    writing = "for n in $(seq 100); do head -c 10000000 /dev/zero >> /big; sleep 0.01; done"
    assert held.run(f"{escape}; {writing}").verdict == "disk_limit"
    assert held.run("sleep 2").verdict != "error"
    assert int(held.shell("stat -c %s /big")) < 500_000_000
    held.call("Release")
