"""An ordinary user can run gVisor, given subordinate ids and a cgroup."""

import os
import uuid
from pathlib import Path

import pytest

from support.gvisor import count, counter_start, needs_gvisor
from support.held import Held
from support.images import SubordinateSite, busybox_add, layout_make, require_tools
from support.product import NOBODY, ROLES, Site, wait_for

pytestmark = needs_gvisor
CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}


def cgroup_remove(folder):
    for child in filter(Path.is_dir, folder.iterdir()):
        cgroup_remove(child)
    wait_for(lambda: not (folder / "tasks").read_text())
    folder.rmdir()


def cgroups_delegate(site):
    """Each command of the site runs in cgroups that belong to its user, beneath ours."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    folders = [Path(f"/sys/fs/cgroup/{names}{path}/sandgate-test-{uuid.uuid4().hex}")
               for _, names, path in lines if CONTROLLERS & set(names.split(","))]
    if not folders:
        pytest.skip("it delegates a cgroup of version 1; --vm has a user with version 2")
    for folder in folders:
        folder.mkdir()
        site.cleanup.callback(cgroup_remove, folder)
        os.chown(folder, NOBODY, NOBODY)
    entering = "".join(f"echo $$ > {folder}/cgroup.procs; " for folder in folders)
    site.prefix = ["sh", "-ec", entering + 'exec "$@"', "-", *site.prefix]


@pytest.fixture
def user():
    with SubordinateSite() as site:
        cgroups_delegate(site)
        yield site


def test_jobs_limits_and_saved_processes_need_no_root(user):
    assert "ok    gvisor" in user.output("doctor")
    user.serve(slots=1)
    result = user.result("--isolation=gvisor", "--shell", "id -un; echo made > file; cat file")
    assert (result["stdout"], result["enforced"]["isolation"]) == ("sandbox\nmade\n", "gvisor")
    assert user.result("--isolation=gvisor", "--memory=64M", "python3", "-c",
                       "b'x' * (200 << 20)")["verdict"] == "memory_limit"

    held, fork = counter_start(user), Held(user)
    assert count(held).stdout == "0 0"
    held.call("Stop")
    assert count(held).stdout == "1 1"
    held.call("Fork", new_sandbox=fork.key)
    assert count(fork).stdout == count(held).stdout == "2 2"
    assert {path.stat().st_uid for path in user.state.glob("held/*/s_*/home/*")} == {NOBODY}
    for one in (fork, held):
        one.call("Release")
    wait_for(lambda: not any(user.state.glob("held/*/s_*")))


def test_a_host_folder_and_an_image_need_no_root(user):
    require_tools()
    folder = user.write("kept/file", "").parent
    user.write(user.config, ROLES + f"""profiles:
  default: {{images: [box]}}
  writing:
    images: [box]
    mounts: [{{path: {folder}, access: read_write_delete}}]
    local_locks: true""")
    user.output("policy", "confirm")
    user.add("box", layout_make(user.home / "box", busybox_add))
    user.serve(slots=1)
    user.shell(f"mkdir {folder}/new", "--isolation=gvisor", "--profile=writing")
    assert (folder / "new").stat().st_uid == NOBODY
    assert user.shell("id -u", "--isolation=gvisor", "--image=box", "--user=500") == "500\n"

    both = user.result("--isolation=gvisor", "--image=box", "--profile=writing", "true")
    assert both["verdict"] == "error" and "root" in both["error"]["message"], both


def test_doctor_says_what_a_user_lacks():
    with Site(NOBODY) as site:
        assert "cgroup" in site.output("doctor").partition("note  gvisor")[2]
    with SubordinateSite() as site:
        cgroups_delegate(site)
        (site.home / "subordinates").write_text("")
        assert "/etc/subuid" in site.output("doctor").partition("note  gvisor")[2]
