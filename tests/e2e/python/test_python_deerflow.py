"""The provider for DeerFlow."""

import uuid
from types import SimpleNamespace

import pytest

from python_frameworks import provide_deerflow

provide_deerflow()

from deerflow.sandbox.exceptions import SandboxError  # noqa: E402

import sandgate.deerflow  # noqa: E402

WORKSPACE = "/mnt/user-data/workspace"


@pytest.fixture
def provider(call_as, monkeypatch, tmp_path):
    settings = SimpleNamespace(delegate=True, profile="small", environment={"SITE": "ours"},
                               bash_command_timeout=600)
    paths = SimpleNamespace(sandbox_outputs_dir=lambda thread, user_id: tmp_path / user_id)
    monkeypatch.setattr(sandgate.deerflow, "get_app_config",
                        lambda: SimpleNamespace(sandbox=settings))
    monkeypatch.setattr(sandgate.deerflow, "get_paths", lambda: paths)
    call_as("service")
    made = sandgate.deerflow.SandgateProvider()
    yield made
    made.shutdown()


@pytest.fixture
def box(provider):
    return provider.get(provider.acquire(uuid.uuid4().hex, user_id="ann"))


def test_commands(box):
    assert box.execute_command(f"cd {WORKSPACE}; pwd; ls ..; echo $SITE $KEY", env={"KEY": "k"}) \
        == f"{WORKSPACE}\noutputs\nuploads\nworkspace\nours k\n"
    assert box.execute_command("printf no >&2; exit 2") == "no\nExit Code: 2"
    assert box.execute_command("true") == "(no output)"
    assert "wall_limit" in box.execute_command("sleep 100", timeout=0.05)
    with pytest.raises(ValueError):
        box.execute_command("true", env={"A B": ""})


def test_files_and_searches(box):
    script = f"{WORKSPACE}/src/a.py"
    box.write_file(script, "one\nTwo 2\n")
    box.write_file(script, "three\n", append=True)
    box.update_file(f"{WORKSPACE}/.git/b.py", b"two 2")
    assert box.read_file(script) == "one\nTwo 2\nthree\n" == box.download_file(script).decode()
    assert box.read_file(script, 2, 3) == "Two 2\nthree"
    assert box.list_dir(WORKSPACE) == [f"{WORKSPACE}/src/", script]
    assert box.glob(WORKSPACE, "*.py") == ([script], False)
    assert box.glob(WORKSPACE, "*", include_dirs=True, max_results=1) \
        == ([f"{WORKSPACE}/src"], True)
    for path, glob in [(WORKSPACE, "*.py"), (WORKSPACE, "src/*"), (script, None), (script, "*.py")]:
        matches, truncated = box.grep(path, r"two \d", glob=glob)
        assert [(match.path, match.line_number, match.line) for match in matches] \
            == [(script, 2, "Two 2")] and not truncated
    box.write_file(f"{WORKSPACE}/twin/twin", "text")
    assert box.grep(f"{WORKSPACE}/twin", "text")[0][0].path == f"{WORKSPACE}/twin/twin"
    for path in ["/etc/passwd", f"{WORKSPACE}/../../x"]:
        with pytest.raises(PermissionError):
            box.download_file(path)


def test_each_user_and_thread_keeps_its_own_sandbox(provider, tmp_path):
    first = provider.acquire("thread", user_id="ann")
    provider.get(first).execute_command(
        "cd /mnt/user-data/outputs; mkdir in; echo done > in/report; ln -s /etc/passwd link")
    provider.release(first)
    assert [path.read_text() for path in tmp_path.rglob("*") if not path.is_dir()] == ["done\n"]

    provider.reset()
    assert provider.get(first) is None and provider.acquire("thread", user_id="ann") == first
    assert provider.get(first).read_file("/mnt/user-data/outputs/in/report") == "done\n"
    for thread, user in [("thread", "bob"), ("other", "ann"), (None, "ann")]:
        key = provider.acquire(thread, user_id=user)
        assert provider.get(key).list_dir("/mnt/user-data/outputs") == []


def test_a_denied_user_gets_an_id_and_then_the_reason(provider):
    key = provider.acquire("thread", user_id="visitor")
    box = provider.get(key)
    assert box.execute_command("true").startswith("Error: Sandbox execution is not permitted")
    for call in [lambda: box.read_file("/a"), lambda: box.update_file(f"{WORKSPACE}/a", b"")]:
        with pytest.raises(SandboxError, match=r"your role \(guest\)"):
            call()
    box.update_file("/mnt/user-data/uploads/a", b"attached")
    provider.release(key)


def test_ignored_folders_do_not_use_up_a_search(box):
    box.execute_command(f"cd {WORKSPACE}; mkdir .venv src; echo needle > src/a.py; cd .venv;"
                        "for n in $(seq 5200); do echo needle > $n.py; done")
    assert box.glob(WORKSPACE, "*.py") == ([f"{WORKSPACE}/src/a.py"], False)
    assert [match.path for match in box.grep(WORKSPACE, "needle")[0]] == [f"{WORKSPACE}/src/a.py"]
    assert box.list_dir(WORKSPACE) == [f"{WORKSPACE}/src/", f"{WORKSPACE}/src/a.py"]
