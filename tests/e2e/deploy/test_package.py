"""The Debian package: built, checked, installed in a fresh root, and booted there."""

import os
import shutil
from pathlib import Path

import pytest

from support.debian import root_make, run
from support.mounts import PRIVATE
from support.product import BUILD, PROJECT
from support.qemu import QEMU

HERE = Path(__file__).parent

# A chroot would not do: it forbids user namespaces.
ENTER = """
mount --bind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount --rbind /dev dev
pivot_root . mnt
umount --lazy /mnt
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"
"""
BOOT = ("/bin/busybox --install -s /bin; for m in /modules/*; do insmod $m; done; "
        "mkdir /dev /new; mount -t devtmpfs dev /dev; mount -t ext4 /dev/vda /new; "
        "exec switch_root /new /lib/systemd/systemd")
# Leaves the accounts and the state folder as version 0.1.0 had them, and then upgrades.
UPGRADE = """
deluser --quiet sandgate-worker
rmdir /var/lib/sandgate-worker
setpriv --reuid=sandgate --regid=sandgate --clear-groups sh -ec '
    export SANDGATE_STATE=/var/lib/sandgate
    sandgate serve --slots 0 & broker=$!
    sandgate worker & worker=$!
    until sandgate sandbox acquire old; do sleep 0.2; done
    sandgate run --sandbox old --shell "echo stored > file"
    kill $worker; wait $worker; kill $broker; wait $broker' >&2
/var/lib/dpkg/info/sandgate.postinst configure 0.1.0 >&2
stat -c %U /var/lib/sandgate /var/lib/sandgate/data/sandgate.db /var/lib/sandgate-worker/held
"""
CHECK_UNIT = """
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/usr/local/bin/booted
StandardOutput=tty
TTYPath=/dev/ttyS0
"""


def inside(root, script):
    return run(*PRIVATE, "sh", "-ec", ENTER, root, "sh", "-ec", script)


def boot(root, disk):
    """Return the console of a machine that runs `booted` under systemd, with cgroup v2."""
    shutil.copy(HERE / "booted", root / "usr/local/bin")
    (root / "etc/systemd/system/check.service").write_text(CHECK_UNIT)
    run("/sbin/mkfs.ext4", "-q", "-O", "^metadata_csum", "-d", root, disk, "1G")
    return run(*QEMU, "-m", "1G",
               "-nographic", "-no-reboot", "-kernel", BUILD / "vm/kernel",
               "-initrd", BUILD / "vm/initramfs",
               "-drive", f"file={disk},format=raw,if=virtio,cache=unsafe",
               "-append", "console=ttyS0 loglevel=1 panic=-1 apparmor=0 systemd.unit=check.service "
               f'systemd.mask=getty.target rdinit=/bin/busybox -- sh -c "{BOOT}"')


# One test, because each step needs the last, and tests are spread over several processes.
@pytest.mark.timeout(1800)
def test_the_package(deploy, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    package = run(PROJECT / "deploy/debian/build", tmp_path).splitlines()[-1]
    print(run("lintian", "--fail-on=error", package))

    root = tmp_path / "root"
    root_make(root, f"--include=systemd,python3-minimal,runsc,uidmap,{package}",
              "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount")
    assert inside(root, "systemd-analyze verify --man=no /lib/systemd/system/sandgate-*") == ""
    assert inside(root, "setpriv --reuid=sandgate --regid=sandgate --clear-groups "
                        "sandgate run -- python3 -c 'print(6*7)' 2>/dev/null") == "42\n"
    assert inside(root, UPGRADE).split()[-3:] == ["sandgate", "sandgate", "sandgate-worker"]

    console = boot(root, tmp_path / "disk")
    print(console)
    assert "every check passed" in console

    inside(root, "dpkg --purge sandgate")
    assert [path for top in ("etc", "usr") for path in (root / top).rglob("*sandgate*")] == []
    shutil.rmtree(root)
