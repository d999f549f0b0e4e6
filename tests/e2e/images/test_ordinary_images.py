"""Images work as people really build them."""

import io
import json
import struct
import tarfile

from support.held import Held
from support.images import BUSYBOX, busybox_add, entry_add, layout_make, run

PROCESS = ["--config.user=worker", "--config.entrypoint=echo", "--config.entrypoint=entry",
           "--config.cmd=usual"]


def test_layers_may_be_zstd_and_have_owners_from_windows(boxed, sources):
    def windows_add(archive):
        entry_add(archive, "app", owner=197609)
        entry_add(archive, "app/main", b"text\n", owner=197609, mode=0o644)

    plain = layout_make(sources / f"{boxed.home.name}-plain", busybox_add, windows_add)
    packed = sources / f"{boxed.home.name}-zstd"
    run("skopeo", "copy", "--dest-compress-format=zstd", f"oci:{plain}:v1", f"oci:{packed}:v1")
    run("chmod", "-R", "a+rX", packed)
    assert "+zstd" in run("skopeo", "inspect", "--raw", f"oci:{packed}:v1")

    boxed.add("windows", packed)
    owner = 65534 if boxed.has_many_ids else 0
    assert boxed.shell("echo more >> /app/main; cat /app/main; stat -c %u /app/main",
                       "--image=windows") == f"text\nmore\n{owner}\n"


def test_root_can_serve_on_port_80(boxed, sources):
    boxed.add("web", layout_make(sources / f"{boxed.home.name}-web", busybox_add,
                                 settings=["--config.exposedports=80/tcp"]))
    text = "httpd -p 80 -h /opt/old && wget -qO- http://127.0.0.1/note; killall httpd; true"
    for where in [["--image=web"]] * 3 + [["--image=box", "--sandbox", Held(boxed).key]]:
        assert boxed.shell(text, *where) == "from the image\n"


def test_a_program_with_a_capability_that_no_job_has_still_starts(boxed, sources):
    def program_add(archive):
        entry = tarfile.TarInfo("opt/echo")
        entry.mode, entry.size = 0o755, BUSYBOX.stat().st_size
        # This is cap_net_raw+ep, as ping has it.
        entry.pax_headers["SCHILY.xattr.security.capability"] = struct.pack(
            "<5I", 0x02000001, 1 << 13, 0, 0, 0).decode()
        archive.addfile(entry, io.BytesIO(BUSYBOX.read_bytes()))

    settings = ["--config.entrypoint=", "--config.cmd=/opt/echo", "--config.cmd=hi"]
    boxed.add("ping", layout_make(sources / f"{boxed.home.name}-ping", busybox_add, program_add,
                                  settings=settings))
    assert boxed.output("run", "--image=ping", "--image-command") == "hi\n"


def test_a_job_can_ask_for_the_images_own_user_and_command(boxed, sources):
    boxed.add("own", layout_make(sources / f"{boxed.home.name}-own", busybox_add, settings=PROCESS))
    assert boxed.output("run", "--image=own", "--image-command") == "entry usual\n"
    assert boxed.output("run", "--image=own", "--image-command", "--", "mine") == "entry mine\n"
    assert boxed.shell("id -u", "--image=own") == "0\n"
    assert boxed.shell("id -u", "--image=box", "--image-user") == "0\n"
    if boxed.has_many_ids:
        assert boxed.shell("id -u", "--image=own", "--image-user") == "500\n"

    assert "no command of its own" in boxed.command("run", "--image=box", "--image-command").err
    assert "only with an image" in boxed.command("run", "--image-command").err
    assert "beside 'user'" in boxed.command(
        "run", "--image=own", "--image-user", "--user=root", "true").err


def test_an_image_from_before_those_were_recorded_gains_them_when_it_is_added_again(site, sources):
    layout = layout_make(sources / site.home.name, busybox_add, settings=PROCESS)
    digest = site.add("old", layout)["digest"]
    site.output("image", "remove", "old")
    folder = site.state / "images" / digest.removeprefix("sha256:")
    folder.mkdir()
    run("umoci", "unpack", "--rootless", f"--image={layout}:v1", site.home / "bundle")
    (site.home / "bundle/rootfs").rename(folder / "rootfs")
    site.write(site.state / "host/images.json", json.dumps({"version": 1, "records": [
        {"name": "old", "digest": digest, "created_at": "2026-01-01T00:00:00Z"}]}))

    # No job gains privileges under gVisor, and its /proc does not say so.
    if site.isolation != "gvisor":
        assert site.shell("grep NoNewPrivs /proc/self/status", "--image=old") == "NoNewPrivs:\t1\n"
    assert "Add it again" in site.command("run", "--image=old", "--image-command").err
    site.add("old", layout)
    assert site.output("run", "--image=old", "--image-command") == "entry usual\n"


def test_a_folder_with_a_dockerfile_is_not_taken_for_a_root(site):
    site.write("project/Dockerfile", "FROM scratch\n")
    assert "holds a Dockerfile" in site.command("image", "add", "project", "project").err
