"""What a pause, a fork and a snapshot keep, and how a sandbox's ports are reached."""

import pytest

from e2b_rig import CONFIG, Rig, envd_headers
from support.gvisor import needs_gvisor
from support.images import require_tools
from support.product import wait_for


def test_a_pause_keeps_processes_unless_told_not_to(e2b):
    def pause():
        from e2b import Sandbox

        with Sandbox.create() as sandbox:
            sandbox.files.write("kept", "yes")
            sandbox.files.write("/dev/shm/volatile", "")
            process = sandbox.commands.run("exec cat", background=True, stdin=True)
            sandbox.pause()
            assert not sandbox.is_running() and sandbox.get_metrics() == []
            sandbox.connect()
            again = sandbox.commands.connect(process.pid)
            sandbox.commands.send_stdin(process.pid, "alive")
            sandbox.commands.close_stdin(process.pid)
            assert again.wait().stdout == "alive" and sandbox.files.exists("/dev/shm/volatile")

            sandbox.commands.run("exec sleep 999", background=True)
            sandbox.pause(mode="filesystem")
            sandbox.connect()
            assert sandbox.commands.list() == [] and sandbox.files.read("kept") == "yes"
            assert "sleep" not in sandbox.commands.run("cat /proc/[0-9]*/comm; true").stdout
            assert not sandbox.files.exists("/dev/shm/volatile")

    e2b.run(pause)


def test_a_request_resumes_a_sandbox_only_if_that_was_asked_for(e2b):
    for resumes, status in ((False, 502), (True, 200)):
        made = e2b.create(autoPause=True, autoResume={"enabled": resumes})
        path = f"/sandboxes/{made['sandboxID']}"
        assert [e2b.control("POST", f"{path}/pause")[0] for _ in range(2)] == [204, 409]
        assert e2b.send("GET", "/health", headers=envd_headers(made))[0] == 502
        assert e2b.send("POST", "/process.Process/List", {}, envd_headers(made))[0] == status
        e2b.control("DELETE", path)


def test_forks_have_the_files_and_go_their_own_ways(e2b):
    def fork():
        from e2b import Sandbox

        with Sandbox.create(envs={"A": "b"}, metadata={"c": "d"}) as source:
            source.files.write("f", "old")
            first, second = source.fork(count=2, timeout=60)
            first.files.write("f", "new")
            assert second.commands.run("cat /home/user/f; echo $A").stdout == "oldb\n"
            assert second.get_info().metadata == {"c": "d"}
            assert second.get_info().end_at < source.get_info().end_at
            assert first.kill() and second.kill()

    e2b.run(fork)


def test_a_snapshot_is_a_template_of_its_callers(site):
    def take():
        from e2b import Sandbox

        with Sandbox.create() as source:
            source.files.write("f", "saved")
            names = [source.create_snapshot(name).snapshot_id for name in ("mine:v1", None)]
            pages = Sandbox.list_snapshots(sandbox_id=source.sandbox_id, limit=1)
            assert [pages.next_items()[0].snapshot_id for _ in names] == names
            assert not pages.has_next
        assert Sandbox.list_snapshots(sandbox_id="other").next_items() == []
        with Sandbox.create("mine:v1") as copy:
            assert copy.commands.run("whoami; cat ~/f").stdout == "user\nsaved"

    require_tools()
    e2b = Rig(site, CONFIG + 'profiles: {default: {images: "*"}}')
    e2b.run(take, key=e2b.new_key("saver"))
    assert e2b.control("GET", "/snapshots?name=mine:v1") == (200, [])
    assert e2b.control("POST", "/sandboxes", {"templateID": "mine:v1"})[0] == 404
    assert e2b.control("POST", "/sandboxes", {"templateID": "saver/mine.v1"})[0] == 404


@pytest.mark.parametrize("is_public", [True, False])
def test_a_port_is_reached_by_its_host_name_or_with_the_traffic_token(e2b, is_public):
    def serve(is_public):
        from e2b import Sandbox

        sandbox = Sandbox.create(network={"allow_public_traffic": is_public})
        sandbox.files.write("page", "hello")
        sandbox.commands.run("python3 -m http.server 8000", background=True)
        return sandbox.sandbox_id, sandbox.get_host(8000), sandbox.traffic_access_token

    sandbox_id, host, token = e2b.run(serve, is_public)
    named = {"E2b-Sandbox-Id": sandbox_id, "E2b-Sandbox-Port": "8000"}
    with_token = {**named, "E2B-Traffic-Access-Token": token}
    wait_for(lambda: e2b.send("GET", "/page", headers=with_token)[2] == b"hello")
    assert host.endswith(".localhost:" + e2b.place.split(":")[1])
    assert max(map(len, host.split("."))) < 64
    assert e2b.send("GET", "/page", headers={"Host": host})[0] == (200 if is_public else 403)
    assert e2b.send("GET", "/page", headers=named)[0] == 401
    another = host.replace(sandbox_id, e2b.create()["sandboxID"])
    assert e2b.send("GET", "/page", headers={"Host": another})[0] == 502
    e2b.control("DELETE", f"/sandboxes/{sandbox_id}")
    assert e2b.send("GET", "/page", headers=with_token)[0] == 502


def test_a_request_that_a_private_port_refuses_does_not_resume_its_sandbox(e2b):
    made = e2b.create(autoPause=True, autoResume={"enabled": True},
                      network={"allowPublicTraffic": False})
    path = f"/sandboxes/{made['sandboxID']}"
    e2b.control("POST", f"{path}/pause")
    host = f"8000-{made['sandboxID']}.{made['domain']}"
    assert e2b.send("GET", "/", headers={"Host": host})[0] == 403
    assert e2b.control("GET", path)[1]["state"] == "paused"


@needs_gvisor
def test_under_gvisor_a_long_pause_a_fork_and_a_snapshot_keep_processes(site):
    def start():
        from e2b import Sandbox

        sandbox = Sandbox.create()
        sandbox.commands.run("cp /bin/sh counting; "
                             "./counting -c 'while sleep 0.05; do echo >> /tmp/n; done'",
                             background=True)
        sandbox.commands.run("until [ -e /tmp/n ]; do :; done")
        sandbox.pause()
        return sandbox.sandbox_id

    def resume(sandbox_id):
        from e2b import Sandbox

        def is_counting(one):
            if "counting" not in one.commands.run("cat /proc/[0-9]*/comm; true").stdout:
                return False
            return one.commands.run("rm /tmp/n; until [ -e /tmp/n ]; do :; done").exit_code == 0

        sandbox = Sandbox.connect(sandbox_id)
        [fork] = sandbox.fork(count=1)
        sandbox.create_snapshot("full")
        sandbox.create_snapshot("files", mode="filesystem")
        assert is_counting(sandbox) and is_counting(fork) and sandbox.kill() and fork.kill()

        copy = Sandbox.create("full", envs={"A": "b"}, metadata={"c": "d"})
        assert is_counting(copy) and copy.commands.run("echo $A").stdout == "b\n"
        assert [one.metadata for one in Sandbox.list().next_items()] == [{"c": "d"}]
        plain = Sandbox.create("files")
        assert not is_counting(plain)
        assert plain.kill()
        return copy.sandbox_id

    def copy_from_snapshot():
        from e2b import Sandbox

        copy = Sandbox.create("full")
        assert "counting" in copy.commands.run("cat /proc/[0-9]*/comm; true").stdout
        assert copy.kill() and Sandbox.delete_snapshot("full")

    rig = Rig(site, CONFIG + "profiles: {default: {images: ['~/*'], isolation: gvisor}}")
    policy = site.config.read_text() + "\n"
    sandbox_id = rig.run(start)
    site.output("sandbox", "stop", "--owner=agent", sandbox_id)
    assert "full" in rig.control("GET", f"/sandboxes/{sandbox_id}")[1].values()
    unused_id = rig.run(resume, sandbox_id)

    # The snapshot's processes outlast the sandboxes that nobody uses.
    def keys():
        return [one["sandbox"] for one in site.listing("sandbox", "list", "--all")]

    site.write(site.config, policy + "bounds: {keep_for: 200ms}")
    site.output("reload")
    wait_for(lambda: unused_id not in keys())
    site.write(site.config, policy)
    site.output("reload")
    rig.run(copy_from_snapshot)
    assert keys() == []
