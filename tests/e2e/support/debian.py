"""A fresh root of the host's own release, made by mmdebstrap."""

import subprocess

from support.mounts import PRIVATE


def run(*argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return done.stdout


def root_make(target, *options):
    """From those of the host's sources that the distribution itself runs."""
    release = run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").strip()
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)",
                  "Created-By: Packages", f"Codename: {release}")
    settings = [f"--aptopt={line}" for line in run("apt-config", "dump", "Acquire").splitlines()
                if "::Proxy" in line or "::Check-" in line]
    run(*PRIVATE, "mmdebstrap", "--mode=root", "--variant=apt", *settings, *options,
        release, target, *sorted(set(sources.splitlines())))
