"""Programs that change their user, and apt, which does so to download."""

import os

import pytest

from support.gvisor import needs_gvisor, runsc_copy
from support.held import Held
from support.images import (GROUP, PASSWD, ImageSite, busybox_add, entry_add, host_files_add,
                            layout_make, with_libraries)
from support.product import ROLES

# The secret is in the variables of root's shell, and in none of the spy's.
SPY = "sh -c \"cat /proc/[0-9]*/environ 2> /dev/null | tr '\\0' '\\n' | grep ^SECRET=; id -u\""
CHANGES = {
    "a static program": "env -i su -m worker -s /bin/env --",
    "the C library": "env -i /usr/bin/setpriv --reuid=500",
    "a setuid file":
        "cp /usr/bin/setpriv /own; chown 500 /own; chmod 4755 /own; env -i /own --reuid=500",
}
DOWNLOAD = "/usr/lib/apt/apt-helper -qq download-file copy:/etc/group /tmp/got && cat /tmp/got"


def debian_programs_add(archive):
    programs = ["/usr/bin/setpriv", "/usr/lib/apt/apt-helper", "/usr/lib/apt/methods/copy"]
    host_files_add(archive, *with_libraries(*programs), "/usr/share/dpkg/cputable",
                   "/usr/share/dpkg/tupletable")
    entry_add(archive, "etc/apt/apt.conf.d")
    entry_add(archive, "var/lib/dpkg/status", b"")
    entry_add(archive, "etc/passwd", (PASSWD + "_apt:x:42:42::/:/bin/false\n").encode(), mode=0o644)


@pytest.fixture(scope="session")
def changing_layout(sources):
    return layout_make(sources / "changing", busybox_add, debian_programs_add)


@pytest.fixture(scope="module")
def changing(changing_layout):
    with ImageSite() as site:
        site.add("box", changing_layout)
        site.serve(ROLES + """profiles:
          default: {images: "*"}
          open: {image: box, shared_proc: true}""")
        if not site.has_many_ids:
            pytest.skip("the worker has only one id for an image's users")
        site.shares_proc = site.shell("stat -c %a /proc/self/environ", "--image=box") == "444\n"
        yield site


@pytest.mark.parametrize("way", CHANGES)
@pytest.mark.parametrize("is_held", [False, True])
def test_a_program_that_root_starts_as_another_user_cannot_read_roots_variables(
        changing, way, is_held):
    place = ["--sandbox=changing"] if is_held else []
    result = changing.result("--image=box", "--env=SECRET=kept", *place, "--shell",
                             f"{CHANGES[way]} {SPY}; exit")
    if changing.shares_proc:
        assert (result["verdict"], result["stdout"]) == ("failed", "")
        assert "Operation not permitted" in result["stderr"]
        assert ("'shared_proc: true'" in result["stderr"]) == (way != "a static program")
    else:
        assert (result["stdout"], result["stderr"]) == ("500\n", "")
    if is_held:
        changing.output("sandbox", "release", "changing")


def test_a_saved_process_is_held_to_the_same_rule(changing):
    held = Held(changing)
    held.call("Acquire", image="box")
    held.shell(f"""(until test -e go; do sleep 0.1; done
                    {CHANGES['a static program']} id -u > said 2>&1; touch done) &""")
    if changing.isolation == "gvisor":
        held.call("Stop")
    said = held.shell("touch go; until test -e done; do sleep 0.1; done; cat said")
    assert "not permitted" in said if changing.shares_proc else said == "500\n"
    held.call("Release")


def test_a_profile_can_permit_it_on_any_kernel(changing):
    said = changing.shell(f"{CHANGES['the C library']} {SPY}; exit", "--profile=open",
                          "--env=SECRET=kept")
    assert said == ("SECRET=kept\n500\n" if changing.shares_proc else "500\n")


@pytest.mark.parametrize("change", ["--reuid=0", "--euid=1"])
def test_a_change_that_root_can_undo_is_never_refused(changing, change):
    """sudo makes the second of these, even when root runs it."""
    result = changing.result("--image=box", "--", "/usr/bin/setpriv", change, "id", "-ru")
    assert (result["stdout"], result["stderr"]) == ("0\n", "")


def test_a_user_that_any_kernel_would_refuse_gets_no_advice(changing):
    result = changing.result("--image=box", "--user=worker", "--", "/usr/bin/setpriv", "--reuid=0",
                             "true")
    assert result["verdict"] == "failed" and "sandgate" not in result["stderr"]


def test_apt_downloads_after_its_variables_were_cleared(changing):
    assert changing.shell(f"env -i {DOWNLOAD}", "--image=box") == GROUP


def test_a_builds_step_changes_its_user_as_a_job_does(changing):
    changing.write("project/Dockerfile", f"""FROM box
RUN {DOWNLOAD}
USER worker
RUN id -un
USER root
RUN /usr/bin/setpriv --reuid=500 true""")
    done = changing.command("image", "build", "built", "project")
    assert "staff:" in done.err and "\nworker\n" in done.err
    assert (done.returncode != 0) == ("'shared_proc: true'" in done.err) == changing.shares_proc


@needs_gvisor
def test_a_step_that_ignored_a_refusal_is_run_again_after_each_cure(site, layout):
    """A package's set-up often goes on without what it could not do."""
    if site.isolation == "gvisor":
        pytest.skip("it chooses the isolation itself")
    runsc = runsc_copy(site)
    site.add("box", layout)
    site.serve(ROLES + """profiles:
      default: {images: "*"}
      own-kernel: {isolation: gvisor}
      open: {isolation: gvisor, shared_proc: true}""")
    site.write("project/Dockerfile", "FROM box\nRUN head -c 16 /dev/urandom > /mark")

    def build(profile):
        return site.listing("image", "build", "--profile", profile, "built", "project")[0]["digest"]

    first = [build(profile) for profile in ("own-kernel", "open", "default")]
    assert len(set(first)) == 3 and build("own-kernel") == first[0]
    os.utime(runsc, (1, 1))
    assert build("own-kernel") not in first and build("default") == first[2]


def test_apt_downloads_with_any_number_of_ids(boxed, changing_layout):
    boxed.add("apt", changing_layout)
    assert boxed.shell(DOWNLOAD, "--image=apt") == GROUP
    assert Held(boxed).shell(DOWNLOAD, image="apt") == GROUP
    assert boxed.shell("echo $APT_CONFIG", "--image=apt", "--env=APT_CONFIG=/own") == "/own\n"
    assert boxed.shell("echo $APT_CONFIG", "--image=box") == "\n"
