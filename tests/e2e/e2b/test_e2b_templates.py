"""Templates that E2B's SDK builds, on a BusyBox image."""

import os
import re
import shutil
from urllib.parse import urlsplit

import pytest

from e2b_rig import CONFIG, Rig
from support.images import BUSYBOX, GROUP, PASSWD, ImageSite, run
from support.product import PROJECT, wait_for

HASH = "a" * 64


@pytest.fixture(scope="module")
def builds():
    if not BUSYBOX.exists():
        pytest.skip(f"it needs {BUSYBOX}")
    with ImageSite() as site:
        # BusyBox has no bash, and its shell takes the same options.
        site.write("root/bin/bash", '#!/bin/sh\nexec sh "$@"\n').chmod(0o755)
        shutil.copy(BUSYBOX, site.home / "root/bin")
        for applet in set(run(BUSYBOX, "--list").split()) - {"busybox", "bash"}:
            (site.home / "root/bin" / applet).symlink_to("busybox")
        site.write("root/etc/passwd", PASSWD)
        site.write("root/etc/group", GROUP)
        (site.home / "root/home").mkdir()
        site.add("box", site.home / "root")
        if not site.has_many_ids:
            pytest.skip("a template has users, so it needs more than one id")
        yield Rig(site, CONFIG + 'profiles: {default: {images: "*"}}')


def prepare(builds, name, key=None):
    status, made = builds.control("POST", "/v3/templates", {"name": name}, key)
    assert status == 202, made
    return f"/templates/{made['templateID']}/builds/{made['buildID']}"


def test_a_template_is_built_used_and_built_upon(builds):
    site = builds.site
    site.write("project/src/a b.txt", "from a folder")
    site.write("project/src/deep/tool.sh", "echo from a pattern")
    site.write("project/large", os.urandom(5_000_001))

    def use(folder):
        import hashlib
        import pathlib
        from e2b import Sandbox, Template

        template = (
            Template(file_context_path=folder).from_image("box")
            .copy("src", "/opt/src").copy("src/**/*.sh", "/opt/tools", mode=0o755)
            .copy("large", "large").set_envs({"A": 'say "hi" \\', "PATH": "/opt/tools/deep:$PATH"})
            .run_cmd("id -un > first\necho 'in the log'").run_cmd("id -un > /second", user="root")
            .set_user("tester").set_workdir("/opt/a place").run_cmd("seq 2500"))
        log = []
        assert not Template.exists("mine")
        built = Template.build(template, "mine", memory_mb=256, on_build_logs=log.append)
        lines = [entry.message for entry in log]
        assert "in the log" in lines and Template.exists("mine")
        assert [line for line in lines if line.isdigit()] == [str(n) for n in range(1, 2501)]

        with Sandbox.create(built.template_id) as sandbox:
            assert sandbox.get_info().memory_mb == 256
            assert sandbox.commands.run(
                'id -un; pwd; echo "$A"; cat /home/user/first /second /opt/src/a*; echo; tool.sh;'
                "stat -c %U /opt/src/deep; sha256sum < /home/user/large").stdout.splitlines() == [
                    "tester", "/opt/a place", 'say "hi" \\', "user", "root", "from a folder",
                    "from a pattern", "user",
                    hashlib.sha256(pathlib.Path(folder, "large").read_bytes()).hexdigest() + "  -"]

        derived = Template().from_template("mine").run_cmd("cp /second ~")
        Template.build(derived, "mine", tags=["v2"])
        with Sandbox.create("mine:v2") as sandbox:
            assert sandbox.files.read("/home/user/second") == "root\n"
            assert sandbox.get_info().memory_mb != 256
        assert Sandbox.list().next_items() == []

    builds.run(use, str(site.home / "project"))


def test_a_templates_users_run_beside_root_if_it_has_sudo(builds):
    def use():
        from e2b import Sandbox, Template

        sudo = ("mkdir -p /usr/bin; : > /usr/bin/sudo; chmod 4755 /usr/bin/sudo; "
                "echo @includedir /etc/sudoers.d > /etc/sudoers")
        Template.build(Template().from_image("box").run_cmd(sudo, user="root").set_user("tester"),
                       "two-users")
        with Sandbox.create("two-users") as sandbox:
            sandbox.commands.run("sleep 100", user="root", background=True)
            for user in ("user", "tester", "root"):
                assert sandbox.commands.run("id -un", user=user).stdout == f"{user}\n"

    builds.run(use)


def test_the_manuals_examples(builds):
    def use(examples):
        from e2b import Sandbox, Template

        Template.build(Template().from_image("box"), "base")
        for example in examples:
            exec(example, {})
        Sandbox.delete_snapshot("base")

    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/e2b.md").read_text(), re.DOTALL)
    examples = [block for block in blocks if "run_code" in block or "Template" in block]
    assert len(examples) == 2
    builds.run(use, examples)


def test_a_snapshot_of_the_hosts_programs_runs_cells(builds):
    def use():
        from e2b_code_interpreter import Sandbox

        with Sandbox.create() as sandbox:
            sandbox.files.write("kept.py", "x = 42")
            snapshot = sandbox.create_snapshot().snapshot_id
        with Sandbox.create(snapshot) as sandbox:
            ran = sandbox.run_code("import kept, os; kept.x, os.getcwd()", envs={"USER": "once"})
            assert ran.text == "(42, '/home/user')", ran
            usual = sandbox.commands.run("echo $HOME $USER").stdout.split()
            assert sandbox.run_code("[os.getenv('HOME'), os.getenv('USER')]").text == str(usual)

    builds.run(use)


def test_a_copy_to_a_tilde_is_refused(builds):
    builds.site.write("tilde/k", "text")

    def use(folder):
        from unittest import TestCase
        from e2b import BuildException, Template

        with TestCase().assertRaisesRegex(BuildException, "a folder named ~"):
            Template.build(Template(file_context_path=folder).from_image("box").copy("k", "~/k"),
                           "tilde")

    builds.run(use, str(builds.site.home / "tilde"))


def test_a_failed_build_says_why_and_leaves_no_template(builds):
    async def use():
        from unittest import TestCase
        from e2b import AsyncTemplate, BuildException, TemplateException

        def box():
            return AsyncTemplate().from_image("box")

        for template, words in [
                (box().run_cmd("exit 7"), "exited with code 7"),
                (box().set_start_cmd("serve", "true"), "does not support"),
                (box().set_envs({"A": "two\nlines"}), "line break"),
                (box().set_user("a b"), "unusual character"),
                (AsyncTemplate().from_template("missing"), "'missing' was not found"),
                (AsyncTemplate().from_image("registry.invalid/a"), "not permitted")]:
            with TestCase().assertRaisesRegex(BuildException, words):
                await AsyncTemplate.build(template, "broken")
        assert not await AsyncTemplate.exists("broken")
        with TestCase().assertRaisesRegex(TemplateException, "does not support"):
            await AsyncTemplate.remove_tags("box", ["v1"])

    builds.run(use)


def test_a_build_is_its_own_callers_and_templates(builds):
    path, other_key = prepare(builds, "own"), builds.new_key("other")
    assert builds.control("GET", f"{path}/status")[1]["status"] == "waiting"
    prepare(builds, "own", other_key)
    prepare(builds, "another")
    assert builds.control("GET", f"{path}/status", key=other_key)[0] == 404
    assert builds.control("POST", f"/v2{path}", {"fromImage": "box"}, other_key)[0] == 404
    assert builds.control("GET", f"{path}/status".replace("own", "another"))[0] == 404

    upload = urlsplit(builds.control("GET", f"/templates/own/files/{HASH}")[1]["url"]).path
    assert builds.send("PUT", upload.replace(HASH, "..%2Fx"), b"x")[0] == 400
    token = upload.split("/")[2]
    assert builds.send("GET", f"/files?path={HASH}", None, {"X-Access-Token": token})[0] == 502


def test_a_build_whose_archive_is_missing_is_cancelled(builds):
    path = prepare(builds, "partial")
    steps = [{"type": "COPY", "args": ["a", "b"], "filesHash": HASH}]
    assert builds.control("POST", f"/v2{path}", {"fromImage": "box", "steps": steps})[0] == 404
    wait_for(lambda: builds.control("GET", f"{path}/status")[1]["status"] == "error")
    assert builds.control("POST", f"/v2{path}", {"fromImage": "box"})[0] == 400
