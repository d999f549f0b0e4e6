"""Small container images, and homes in which to use them."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.held import folders_of
from support.mounts import PRIVATE
from support.product import NOBODY, Site, wait_for

BUSYBOX = Path("/bin/busybox")
PASSWD = "root:x:0:0::/root:/bin/sh\nworker:x:500:500::/home/worker:/bin/sh\n"
GROUP = "root:x:0:\nworker:x:500:\nstaff:x:50:worker\n"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def require_tools():
    for program in ("skopeo", "umoci", BUSYBOX):
        if shutil.which(program) is None:
            pytest.skip(f"it needs {program}")


def entry_add(archive, name, content=None, link=None, owner=0, mode=0o755, kind=None):
    """A folder, unless it has content or is a link."""
    entry = tarfile.TarInfo(name)
    entry.mode, entry.uid, entry.gid = mode, owner, owner
    entry.size, entry.linkname = len(content or b""), link or ""
    usual_kind = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
    entry.type = kind or (tarfile.SYMTYPE if link else usual_kind)
    archive.addfile(entry, io.BytesIO(content or b""))


def busybox_add(archive):
    for folder in ("bin", "etc", "root", "home", "opt", "opt/old"):
        entry_add(archive, folder)
    entry_add(archive, "bin/busybox", BUSYBOX.read_bytes())
    for applet in set(run(BUSYBOX, "--list").split()) - {"busybox"}:
        entry_add(archive, f"bin/{applet}", link="busybox")
    entry_add(archive, "etc/passwd", PASSWD.encode(), mode=0o644)
    entry_add(archive, "etc/group", GROUP.encode(), mode=0o644)
    entry_add(archive, "opt/old/note", b"from the image\n", mode=0o644)
    entry_add(archive, "home/worker", owner=500, mode=0o700)


def with_libraries(*programs):
    return sorted({*programs, *re.findall(r"(/\S+) \(0x", run("ldd", *programs))})


def host_files_add(archive, *paths):
    for path in map(Path, paths):
        if path.is_file():
            entry_add(archive, str(path)[1:], path.read_bytes())


def layout_make(path, *fillers, settings=()):
    """An OCI layout whose image 'v1' has a layer for each function. Anyone can read it."""
    image = f"--image={path}:v1"
    run("umoci", "init", f"--layout={path}")
    run("umoci", "new", image)
    for fill in fillers:
        with tarfile.open(f"{path}.layer", "w") as archive:
            fill(archive)
        run("umoci", "raw", "add-layer", image, f"{path}.layer")
    run("umoci", "config", image, *settings)
    run("chmod", "-R", "a+rX", path)
    return path


class ImageSite(Site):
    def __exit__(self, *failure):
        """An ordinary user needs its other ids to remove the files of an image's users."""
        self.cleanup.close()
        if os.geteuid() != 0:
            subprocess.run(["unshare", "--map-auto", "--map-root-user", "rm", "-rf", self.state])
            subprocess.run(["chmod", "-fR", "u+rwX", self.home])
        super().__exit__(*failure)

    def add(self, name, source, *arguments):
        return self.listing("image", "add", *arguments, name, source)[0]

    def remove_when_free(self, name):
        wait_for(lambda: self.command("image", "remove", name).returncode == 0)

    def clear(self):
        if (self.state / "broker.sock").exists():
            for token in {None, self.owner_token or None}:
                for sandbox in self.listing("sandbox", "list", token=token):
                    self.output("sandbox", "release", sandbox["sandbox"], token=token)
        wait_for(lambda: not folders_of(self))
        for image in self.listing("image", "list"):
            self.remove_when_free(image["name"])
        wait_for(lambda: not list(self.state.glob("images/*/config")))

    def stored(self):
        """Every image, layer, cached step and work folder on its disk."""
        return {path for pattern in ("?" * 64, "layers/*", "steps/*", "work/*")
                for path in self.state.glob(f"images/{pattern}")}

    @property
    def has_many_ids(self):
        return self.result("--image=box", "--user=500", "true")["verdict"] == "ok"


class SubordinateSite(ImageSite):
    """An ordinary user to whom /etc/subuid gives ids, in a mount namespace of each command's."""

    def __init__(self):
        if os.geteuid() != 0 or shutil.which("newuidmap") is None:
            pytest.skip("it needs root and newuidmap")
        super().__init__(NOBODY)
        ranges = self.home / "subordinates"
        ranges.write_text("nobody:1500000000:65536\n")
        self.prefix = [
            *PRIVATE, "sh", "-c",
            'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"', ranges,
            "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
        ]

    def identity(self):
        return {}
