"""What a job on an image sees and may do."""

import os
import platform

import pytest

from support.held import Held
from support.images import run

ON_BOX = ("--image", "box")


@pytest.fixture(params=["one-shot", "held"])
def on_box(request, boxed):
    """The arguments that put a job on the image."""
    return ON_BOX if request.param == "one-shot" else (*ON_BOX, "--sandbox", Held(boxed).key)


def test_it_is_root_with_the_images_variables_and_folder(boxed, on_box):
    result = boxed.result(*on_box, "--shell", "id -u; pwd; echo $GREETING $PATH $HOME; ls /")
    lines = result["stdout"].splitlines()
    assert lines[:3] == ["0", "/work", "hello /bin:/opt/bin /root"]
    assert [name for name in lines[3:] if (name, boxed.isolation) != ("sys", "gvisor")] \
        == "bin dev etc home opt proc root sandbox tmp work".split()
    assert result["image"] == f"box@{boxed.image['digest']}"
    assert boxed.shell("echo $GREETING", *on_box, "--env=GREETING=mine") == "mine\n"


def test_files_go_in_and_out_at_its_folder(boxed, on_box):
    boxed.write("given", "text\n")
    boxed.shell("cat /work/given given > /work/made", *on_box, "--file=given", "--fetch=made")
    assert (boxed.home / "made").read_text() == "text\ntext\n"


def test_what_it_changes_reaches_neither_the_image_nor_the_next_job(boxed, on_box):
    boxed.shell("echo changed > /opt/old/note; rm /bin/cat; touch /new", *on_box)
    for _ in range(5):
        assert boxed.shell("cat /opt/old/note; test ! -e /new", *ON_BOX) == "from the image\n"


def test_its_root_has_no_power_outside_its_own_ids(boxed, on_box):
    attempts = ["mount -t tmpfs none /opt", "umount /proc", "unshare -U true", "hostname other",
                "mknod /disk b 8 0", "ip link set lo down", "cat /proc/1/environ", "chroot / true",
                "echo 1 > /proc/sys/vm/drop_caches", "chown 70000 /opt", "chmod 0 /dev/null",
                "chown 65536 /opt", "mv /dev /moved", "ls /.image", "ls /.layer"]
    # These two stay within gVisor's own kernel.
    if boxed.isolation == "gvisor":
        attempts = set(attempts) - {"cat /proc/1/environ", "chmod 0 /dev/null"}
    text = "".join(f"({attempt}) >/dev/null 2>&1 && echo '{attempt}'\n" for attempt in attempts)
    assert boxed.shell(text + "true", *on_box) == ""
    assert "CapBnd:\t00000000000004fb" in boxed.shell("cat /proc/self/status", *on_box)


def test_a_setuid_program_gains_the_images_root_and_no_more(boxed, on_box):
    if not boxed.has_many_ids:
        pytest.skip("it needs a second user")
    boxed.write("gain.c", '#include <unistd.h>\nint main(void) { setuid(0); execl("/bin/cat", '
                '"cat", "/proc/self/status", NULL); }')
    run("gcc", "-static", "-w", "-o", boxed.home / "gain", boxed.home / "gain.c")
    status = boxed.shell("cp gain /bin; chmod 4755 /bin/gain; su worker -c /bin/gain", *on_box,
                         "--file=gain")
    assert "Uid:\t0\t0\t0\t0" in status and "CapEff:\t00000000000004fb" in status
    assert "Seccomp:\t2" in status


def test_it_is_never_the_hosts_root(boxed):
    held = Held(boxed)
    held.shell("touch /probe", image="box")
    owners = [path.stat().st_uid for path in boxed.state.glob("held/*/*/home/layer/upper/probe")]
    assert owners and 0 not in owners


def test_a_job_can_be_one_of_its_users(boxed, on_box):
    if not boxed.has_many_ids:
        error = boxed.result(*on_box, "--user=worker", "true")["error"]
        assert error["code"] == "image.user_unavailable" and "/etc/subuid" in error["resolution"]
        return
    text = "id; echo $HOME; touch ~/own /sandbox/a && ! touch /etc/a && grep CapPrm /proc/$$/status"
    assert boxed.shell(text, *on_box, "--user=worker").splitlines() == [
        "uid=500(worker) gid=500(worker) groups=50(staff)", "/home/worker",
        "CapPrm:\t0000000000000000"]
    assert boxed.shell("id -u; id -g", *on_box, "--user=7:staff") == "7\n50\n"


@pytest.mark.parametrize("user, code", [
    ("stranger", "image.user_unknown"), ("root:strangers", "image.user_unknown"),
    ("65536", "image.user_unavailable"), ("4294967295", "image.user_unavailable"),
])
def test_a_user_that_it_cannot_be_is_not_the_programs_fault(boxed, user, code):
    result = boxed.result(*ON_BOX, "--user", user, "true")
    assert (result["verdict"], result["error"]["code"]) == ("error", code)


def test_a_language_that_the_image_lacks_is_not_the_programs_fault(boxed, on_box):
    result = boxed.result(*on_box, "--lang=python", boxed.write("main.py", "pass"))
    assert (result["verdict"], result["error"]["code"]) == ("error", "language.unavailable")
    assert "python3" in result["error"]["resolution"] and "exit_code" not in result


def test_its_layer_counts_against_the_disk_limit(boxed):
    result = boxed.result(*ON_BOX, "--disk=2M", "--shell", "head -c 4000000 /dev/zero > /big")
    assert result["verdict"] == "disk_limit"


def test_each_case_of_a_batch_starts_from_the_image(boxed):
    job = {"shell": "cat /opt/old/note; cat > /opt/old/note",
           "cases": [{"stdin": "x", "expected_stdout": "from the image"}] * 3}
    result, = boxed.batch([job], *ON_BOX)
    assert (result["passed"], result["image"]) == (3, f"box@{boxed.image['digest']}")


def test_a_removed_folder_can_be_made_again(boxed, on_box):
    release = tuple(int(part) for part in platform.release().split(".")[:2])
    if on_box == ON_BOX and release < (6, 6):
        pytest.skip("memory file systems have user attributes only from Linux 6.6")
    assert boxed.shell("rm -r /opt/old && mkdir /opt/old && ls /opt/old", *on_box) == ""


def test_a_digest_pins_the_image(boxed):
    assert boxed.result(f"--image=box@{boxed.image['digest']}", "true")["verdict"] == "ok"
    for other in ("box@sha256:" + "0" * 64, "bo", "boxes"):
        result = boxed.result("--image", other, "true")
        assert (result["verdict"], result["error"]["code"]) == ("error", "image.unavailable")


@pytest.mark.parametrize("fields, target", [
    ({"image": "../box"}, "image"), ({"image": "box@sha256:12"}, "image"),
    ({"image": "b" * 65}, "image"), ({"user": "root"}, "user"),
    ({"image": "box", "language": "python-inline", "code": "1", "argv": []}, "language"),
])
def test_a_bad_request_is_refused_by_name(shared, fields, target):
    error = shared.caller().refusal("Jobs/Run", **{"argv": ["true"], **fields})
    assert (error.category, error.target) == ("invalid", target)


def test_a_host_folder_is_shown_and_keeps_its_owner(account_site, layout):
    site = account_site
    site.add("box", layout)
    folder = site.write("project/given", "text\n").parent
    site.write(site.config, f"""
schema_version: 1
enforcement: best_effort
profiles:
  default: {{image: box, access: development, workspaces: ['{folder}'], local_locks: true}}
  keeping: {{image: box, mounts: [{{path: '{folder}', access: read_write}}]}}
""")
    site.output("policy", "confirm")
    site.serve()
    for name, place in {"once": (), "held": ("--sandbox=key",)}.items():
        last = "true" if site.isolation == "gvisor" else "[ $? != 0 ]"
        site.shell(f"cd {folder}; cp given {name}; chown 500 {name}; chmod u+s {name}; {last}",
                   *place)
        facts = (folder / name).stat()
        assert (facts.st_uid, facts.st_mode & 0o6000) == (site.account or os.geteuid(), 0)
    reason = "read_write" if site.isolation == "gvisor" else "deletion cannot be kept"
    assert reason in site.result("--profile=keeping", "true")["error"]["message"]


@pytest.mark.parametrize("replacement", ["true", "touch work", "ln -s /proc/self/exe work",
                                         "ln -s work work"])
def test_a_job_that_replaces_its_folder_spoils_nothing(boxed, on_box, replacement):
    result = boxed.result(*on_box, "--fetch=/tmp/made", "--shell",
                          f"echo text > /tmp/made; cd /; rmdir work; {replacement}")
    assert result["verdict"] == "ok"
    assert boxed.shell("pwd", *on_box) in ("/work\n", "/sandbox\n")


def test_a_missing_program_is_blamed_on_the_image(boxed, on_box):
    error = boxed.result(*on_box, "python3")["error"]
    assert "in the image 'box" in error["message"] and "host" not in error["resolution"]
