"""The sandbox tests again, on the host that most users have: Debian's kernel with cgroup v2."""

import fcntl
import re
import subprocess

import pytest

from support.product import BUILD, PROJECT
from support.qemu import QEMU

MAIN = """
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 HOME=/tmp PYTHONDONTWRITEBYTECODE=1
export SANDGATE_BUILD=/run/project/{build} SANDGATE_EXPECTED_CGROUP=cgroup2
cd /sys/fs/cgroup
echo +memory +pids +cpu > cgroup.subtree_control
mkdir delegated
chown -R {user}:{user} delegated
echo $$ > delegated/cgroup.procs
cd /run/project
setpriv --reuid {user} --regid {user} --clear-groups /usr/bin/python3 -m pytest \
    --one-account --timeout 600 -p no:xdist --color no {tests}
echo "pytest exited with $?"
"""
ORDINARY = ("tests/e2e/sandbox tests/e2e/images/test_image_jobs.py "
            "tests/e2e/images/test_image_layers.py")
# Under both QEMU and gVisor, a notebook's kernel takes longer to start than Sandgate waits.
GVISOR_MEMORY = "tests/e2e/gvisor/test_gvisor_memory.py -k 'not notebook and not a_fork_reads'"


def share(tag, path):
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,"
            "multidevs=remap"]


@pytest.fixture
def one_at_a_time():
    """Emulated machines that share the host's cores are too slow for their tests' limits."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.mark.timeout(1800, func_only=True)
@pytest.mark.parametrize("user, tests", [
    pytest.param(0, ORDINARY, id="root"),
    pytest.param(1234, ORDINARY, id="user-with-delegated-cgroup"),
    pytest.param(0, "--gvisor tests/e2e/sandbox/test_limits.py", id="gvisor-limits"),
    pytest.param(0, GVISOR_MEMORY, id="gvisor-memory"),
])
def test_sandbox_on_debian_kernel(user, tests, tmp_path, pytestconfig, one_at_a_time):
    if not pytestconfig.getoption("vm"):
        pytest.skip("it takes minutes; tests/run --vm runs it")
    (tmp_path / "main").write_text(
        MAIN.format(user=user, tests=tests, build=BUILD.relative_to(PROJECT)))
    disk = tmp_path / "disk"
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-O", "^metadata_csum,^has_journal", disk, "512M"],
                   check=True)
    console = subprocess.run(
        [*QEMU, "-m", "2G",
         "-nographic", "-no-reboot", "-kernel", BUILD / "vm/kernel",
         "-initrd", BUILD / "vm/initramfs", "-append", "console=ttyS0 loglevel=1 panic=-1",
         "-drive", f"file={disk},format=raw,if=virtio,cache=unsafe",
         *share("host", "/"), *share("project", PROJECT), *share("task", tmp_path)],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1750,
    ).stdout.decode(errors="replace")
    print(console)
    assert "pytest exited with 0" in console
    assert re.search(r"^[1-9]\d+ passed, 0 failed", console, re.MULTILINE)
