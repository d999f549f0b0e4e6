"""A job gets exactly the rights that its profile grants on host folders."""

import json
import os
from pathlib import Path

import pytest

from support.product import Site

PROBE = Path(__file__).with_name("rights_probe.py").read_bytes()
ACTIONS = ["read", "write", "truncate", "rename", "delete", "execute"]
POLICY = """
schema_version: 1
enforcement: best_effort
profiles:
  all:
    access: development
    workspaces: [../development, ../read_only/inner]
    mounts:
      - {path: ../read_only}
      - {path: ../read_write, access: read_write}
      - {path: ../read_write_delete, access: read_write_delete}
      - {path: ../merged, access: read_only}
      - {path: ../merged/., access: read_write}
    executables: [python3, tool]
    local_locks: true
  looking: {workspaces: [../readonly], local_locks: true}
  working: {workspaces: [../development], access: development, local_locks: true}
"""
RIGHTS = {
    "development": ACTIONS,
    "read_only": ["read"],
    "read_only/inner": ACTIONS,
    "read_write": ["read", "write", "truncate"],
    "read_write_delete": ["read", "write", "truncate", "rename", "delete"],
    "merged": ["read", "write", "truncate"],
    "runtime": ["read", "execute"],
    "readonly": ["read"],
}
STRANGER = 4321


# Each sandbox has a /tmp of its own, so folders under the host's take another way in.
@pytest.fixture(scope="session", params=["/tmp", "/var/tmp"])
def host(account, request):
    with Site(account, request.param) as site:
        site.config = site.write("settings/sandgate.yaml", POLICY)
        site.environment["SANDGATE_CONFIG"] = str(site.config)
        for folder in RIGHTS:
            for name in (f"{who}.{action}" for who in ("direct", "grandchild")
                         for action in ACTIONS):
                site.write(f"{folder}/{name}", "#!/bin/sh\n").chmod(0o700)
        if account is None and os.geteuid() == 0:
            for path in [site.home / "development", *(site.home / "development").iterdir()]:
                os.chown(path, STRANGER, STRANGER)
        site.output("executable", "approve", "python3", "--path", "/usr/bin/python3")
        site.output("executable", "approve", "tool", "--path", "runtime/direct.execute",
                    "--runtime-root", "runtime")
        site.output("policy", "confirm")
        site.serve(slots=1)
        yield site


@pytest.mark.parametrize("profile, folders",
                         [("all", list(RIGHTS)[:-1]), ("looking", ["readonly"])])
def test_each_kind_of_root_has_exactly_its_rights(host, profile, folders):
    if profile == "all" and host.result("true")["enforced"]["files"] != "landlock":
        assert host.result("--profile=all", "python3")["error"]["code"] \
            == "sandbox.access_unenforceable"
        pytest.skip("read_write needs Landlock")
    expected = {str(host.home / folder): RIGHTS[folder] for folder in folders}
    reports = host.output("run", "--profile", profile, "--lang", "python", "-", *expected,
                          stdin=PROBE)
    assert list(map(json.loads, reports.splitlines())) == [expected, expected]


def test_a_root_is_at_its_own_path_and_what_is_written_belongs_to_its_owner(host):
    folder = host.home / "development"
    assert host.shell("pwd -P; mkdir made; echo x > made/file; ls -A ..; touch /tmp/a; rm /tmp/a",
                      "--profile=working", "--cwd", folder) == f"{folder}\ndevelopment\n"
    for made in (folder / "made", folder / "made/file"):
        assert made.stat().st_uid == folder.stat().st_uid
        assert made.stat().st_gid == folder.stat().st_gid


def test_no_set_id_file_can_be_left_on_the_host(host):
    folder = host.home / "development"
    host.command("run", "--profile=working", "--cwd", folder, "--shell",
                 "cp /bin/true a; chmod u+s a; chmod g+s a; install -m 6755 a b; "
                 "perl -e 'sysopen F, \"c\", 65, 04755'")
    assert (folder / "a").exists()
    assert not [path for path in folder.iterdir() if path.lstat().st_mode & 0o6000]


def test_other_profiles_see_none_of_it(host):
    assert host.command("run", "ls", host.home / "development").returncode == 2
    assert host.command("run", "--profile=looking", "ls", host.home / "development").returncode == 2


def test_links_left_in_a_root_lead_no_host_code_outside(host):
    outside = host.write("outside", "the host's")
    folder = host.home / "development"
    host.shell(f"ln -s {outside} out; ln -s {host.home} up; echo mine > own", "--profile=working",
               "--cwd", folder)
    result = host.result("--profile=working", "--fetch", folder / "out", "--fetch", folder / "own",
                         "true")
    assert [file["content_bytes"] for file in result["files"]] == ["", "bWluZQo="]
    host.command("run", "--profile=working", "--file", f"{host.config}:{folder}/up/planted", "true")
    assert not (host.home / "planted").exists()


def test_page_cache_is_not_held_against_the_job(host):
    with (host.home / "readonly/large").open("wb") as file:
        file.truncate(200 << 20)
    assert host.shell(f"cat {host.home}/readonly/large > /dev/null; echo $?", "--profile=looking",
                      "--memory=64M") == "0\n"
