"""A job sees what packages put in /etc, and nothing that an administrator wrote there."""

import hashlib
import os

import pytest

from support.held import Held
from support.mounts import after_mounting

SECRET = "made-up-token"
WRITTEN = ["pip.conf", "npmrc", "environment", "gitconfig", "profile.d/token.sh",
           "python3/token.py", "ssl/certs/key.pem", "java-17-openjdk/token.properties"]
EDITED = ["bash.bashrc", "host.conf"]


@pytest.fixture
def host(site):
    """A site whose broker has its own /etc and its own list of packages."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount over /etc")
    site.prefix = after_mounting(f"""
        mkdir -p {site.home}/layer; mount -t tmpfs -o size=32m layer {site.home}/layer
        for folder in /etc /var/lib/dpkg; do
            own={site.home}/layer$folder; mkdir -p $own/upper $own/work
            mount -t overlay -o lowerdir=$folder,upperdir=$own/upper,workdir=$own/work own $folder
        done
        cd /etc
        for name in {" ".join(WRITTEN + EDITED)}; do
            mkdir -p $(dirname $name); echo "# {SECRET}" >> $name
        done
        ln -s pip.conf link.conf; cd {site.home}""")
    broker = site.serve()
    site.prefix = []
    site.root = f"/proc/{broker.pid}/root"
    return site


@pytest.mark.parametrize("where", [(), ("--sandbox=a",)], ids=["one-shot", "held"])
def test_what_an_administrator_wrote_is_hidden_although_anyone_may_read_it(host, where):
    for name in [*WRITTEN, *EDITED, "link.conf"]:
        assert SECRET in open(f"{host.root}/etc/{name}").read()
        assert os.stat(f"{host.root}/etc/{name}").st_mode & 0o004
    found = host.shell(f"grep -rls {SECRET} /etc; cat /etc/link.conf /etc/shadow /etc/machine-id;"
                       "cat /etc/debian_version", *where)
    assert found == open("/etc/debian_version").read()


def test_a_new_package_reaches_sandboxes_that_are_running(host):
    held = Held(host)
    held.shell("test ! -e /etc/new.conf")
    with open(f"{host.root}/etc/new.conf", "w") as file:
        file.write("packaged\n")
    with open(f"{host.root}/var/lib/dpkg/status", "a") as file:
        digest = hashlib.md5(b"packaged\n").hexdigest()
        file.write(f"Package: new\nConffiles:\n /etc/new.conf {digest}\n\n")
    assert held.shell("cat /etc/new.conf") == host.shell("cat /etc/new.conf") == "packaged\n"


def test_a_job_cannot_change_etc(shared):
    refusal = shared.result("--shell", "echo > /etc/debian_version")["stderr"]
    assert ("Permission denied" if shared.isolation == "gvisor" else "Read-only") in refusal
