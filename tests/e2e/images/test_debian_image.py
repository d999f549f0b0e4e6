"""A real Debian image, from a real registry."""

import hashlib
import os
import socket

import pytest

from support.debian import root_make, run
from support.held import Held
from support.images import ImageSite, SubordinateSite
from support.product import Site, free_port, wait_for

pytestmark = pytest.mark.timeout(1800)

CONTROL = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: greets\n"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def debian(pytestconfig, sources):
    """The image as an OCI layout, and its address in a registry."""
    if not pytestconfig.getoption("deploy") or os.geteuid() != 0:
        pytest.skip("tests/run --deploy runs it, as root")
    layout, port = sources / "debian", free_port()
    address = f"docker://127.0.0.1:{port}/debian:test"
    root_make(sources / "debian.tar", "--include=adduser,python3-minimal")
    run("umoci", "init", f"--layout={layout}")
    run("umoci", "new", f"--image={layout}:test")
    run("umoci", "raw", "add-layer", f"--image={layout}:test", sources / "debian.tar")
    run("chmod", "-R", "a+rX", layout)
    with Site() as host, (host.home / "registry.out").open("wb") as log:
        settings = host.write("registry.yml", f"version: 0.1\nhttp: {{addr: '127.0.0.1:{port}'}}\n"
                              f"storage: {{filesystem: {{rootdirectory: '{host.home}/store'}}}}")
        host.spawn(["docker-registry", "serve", settings], stdout=log, stderr=log)
        wait_for(lambda: is_listening(port))
        run("skopeo", "copy", "--dest-tls-verify=false", f"oci:{layout}", address)
        yield layout, address


def package_make(site):
    site.write("greet/DEBIAN/control", CONTROL)
    site.write("greet/usr/bin/greet", '#!/bin/sh\necho "hello, $(whoami)"').chmod(0o755)
    site.write("greet/DEBIAN/postinst", "#!/bin/sh\nadduser --system greeter").chmod(0o755)
    run("dpkg-deb", "--build", "--root-owner-group", site.home / "greet")
    return site.home / "greet.deb"


def fingerprint(folder):
    """Any change to a file, its mode or its owner shows in its change time."""
    listing = sorted(run("find", folder, "-printf", "%p %C@\n").splitlines())
    return hashlib.sha256("\n".join(listing).encode()).hexdigest()


@pytest.mark.parametrize("kind", [ImageSite, SubordinateSite])
def test_a_held_sandbox_adds_a_user_and_a_package_to_itself_alone(debian, kind):
    layout, address = debian
    with kind() as site:
        assert "image.unusable" in site.command("image", "add", "debian", address).err
        pulled = site.add("debian", address, "--insecure")
        assert site.add("local", layout)["digest"] == pulled["digest"]
        before = fingerprint(site.state / "images")
        site.serve()
        assert site.output("run", "--image=debian", "--lang=python",
                           site.write("main.py", "print(6 * 7)")) == "42\n"

        held = Held(site)
        held.shell("adduser --disabled-password --gecos '' tester", image="debian")
        site.shell("apt-get install -y ./greet.deb", "--sandbox", held.key,
                   "--file", package_make(site), token=site.owner_token or None)
        assert held.shell("greet; touch ~/own", user="tester") == "hello, tester\n"
        assert held.shell("su tester -c greet; id -un greeter") == "hello, tester\ngreeter\n"
        assert held.run("touch /etc/mine", user="tester").exit_code == 1

        Held(site).shell("! id tester && ! command -v greet && ! dpkg -s greet", image="debian")
        assert fingerprint(site.state / "images") == before
        site.clear()
