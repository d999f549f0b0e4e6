"""A real Debian image, from a real registry."""

import hashlib
import os
import ssl
from pathlib import Path

import pytest

from support.debian import root_make, run
from support.gvisor import runsc_is_debians
from support.held import Held
from support.images import ImageSite, SubordinateSite
from support.registry import Fleet, Registry

pytestmark = pytest.mark.timeout(1800)

CONTROL = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: greets\n"
POLICY = """
schema_version: 1
enforcement: best_effort
profiles:
  default: {images: "*"}
  building: {network: {mode: public}, resources: {memory: 2G, disk: 4G, timeout: 15m}}
"""
DOCKERFILE = """\
ARG BASE
FROM $BASE
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends git python3-venv sudo \\
    && rm -rf /var/lib/apt/lists/*
RUN adduser --disabled-password --gecos '' tester && python3 -m venv /opt/testbed
COPY authorities.pem /etc/
ENV PATH=/opt/testbed/bin:$PATH PIP_CERT=/etc/authorities.pem
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
RUN <<EOF
pip install pytest
pip download --no-deps --no-binary six six==1.16.0
mkdir /testbed && tar xf six-*.tar.gz --strip-components=1 -C /testbed && rm six-*.tar.gz
chown -R tester /testbed
EOF
USER tester
WORKDIR /testbed
RUN git init -q && git add -A && git -c user.name=t -c user.email=t@localhost commit -qm start
"""


@pytest.fixture(scope="session")
def debian(pytestconfig, sources):
    """The image as an OCI layout, its address in a registry, and that registry."""
    if not pytestconfig.getoption("deploy") or os.geteuid() != 0:
        pytest.skip("tests/run --deploy runs it, as root")
    layout = sources / "debian"
    root_make(sources / "debian.tar", "--include=adduser,python3-minimal")
    run("umoci", "init", f"--layout={layout}")
    run("umoci", "new", f"--image={layout}:v1")
    run("umoci", "raw", "add-layer", f"--image={layout}:v1", sources / "debian.tar")
    run("chmod", "-R", "a+rX", layout)
    with Registry() as registry:
        yield layout, registry.push(layout, "debian:test"), registry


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
    layout, address, _ = debian
    with kind() as site:
        pulled = site.add("debian", address)
        assert site.add("local", layout)["digest"] == pulled["digest"]
        before = fingerprint(site.state / "images/layers")
        site.serve()
        assert site.output("run", "--image=debian", "--lang=python",
                           site.write("main.py", "print(6 * 7)")) == "42\n"

        held = Held(site)
        held.shell("adduser --disabled-password --gecos '' tester", image="debian")
        site.shell("apt-get install -y ./greet.deb", "--sandbox", held.key,
                   "--file", package_make(site), token=site.owner_token or None)
        assert held.shell("greet; touch ~/own", user="tester") == "hello, tester\n"
        assert held.shell("id -un greeter") == "greeter\n"
        if not (site.isolation == "gvisor" and runsc_is_debians()):
            assert held.shell("su tester -c greet") == "hello, tester\n"
        assert held.run("touch /etc/mine", user="tester").exit_code == 1

        Held(site).shell("! id tester && ! command -v greet && ! dpkg -s greet", image="debian")
        assert fingerprint(site.state / "images/layers") == before
        site.clear()


@pytest.mark.parametrize("kind", [ImageSite, SubordinateSite])
def test_a_repositorys_tests_pass_on_a_worker_that_never_saw_its_build(site, debian, kind):
    _, address, registry = debian
    site.write("project/Dockerfile", DOCKERFILE)
    site.write("project/authorities.pem", Path(ssl.get_default_verify_paths().cafile).read_bytes())
    with Fleet(site, registry, make_host=kind, policy=POLICY) as fleet:
        first = fleet.add_host()
        build = site.start("image", "build", "--profile=building", "six", "project",
                           "--build-arg", f"BASE={address.removeprefix('docker://')}")
        log = build.communicate()[1].decode()
        assert build.returncode == 0, log
        first.daemon.stop()

        fleet.add_host()
        said = site.shell("id -un; git status --short; pytest -q -k 'not dbm and not tkinter'",
                          "--image=six", "--image-user")
        assert said.startswith("tester\n.") and " passed" in said.splitlines()[-1]
