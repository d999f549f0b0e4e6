"""The provider for Inspect AI."""

import asyncio

import pytest

from python_frameworks import provide_inspect_ai

provide_inspect_ai()

from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentLimits  # noqa: E402

from sandgate.inspect_ai import SandgateConfig, SandgateEnvironment  # noqa: E402


def in_sample(steps, config=None):
    async def main():
        environments = await SandgateEnvironment.sample_init("task", config, {})
        try:
            await steps(environments["default"])
        finally:
            await SandgateEnvironment.sample_cleanup("task", config, environments, False)
        return environments["default"].sandbox.key

    return asyncio.run(main())


def test_commands(call_as, broker):
    async def steps(sample):
        await sample.write_file("folder/name", "from a file\r\n")
        done = await sample.exec(["sh", "-c", "cat name -; echo $A >&2; exit 3"], input=b"stdin",
                                 cwd="folder", env={"A": "b"}, timeout=100_000)
        assert (done.success, done.returncode, done.stdout, done.stderr) \
            == (False, 3, "from a file\r\nstdin", "b\n")
        assert (await sample.exec(["sh", "-c", "kill $$"])).returncode == 143
        assert (await sample.exec(["no-such-program"])).returncode == 127
        assert not (await sample.exec(["echo", "\0"])).success
        assert "'root'" in (await sample.exec(["id"], user="root")).stderr
        with pytest.raises(TimeoutError):
            await sample.exec(["sleep", "100"], timeout=0.05)
        with pytest.raises(PermissionError):
            await sample.exec(["/etc/passwd"])
        with pytest.raises(OutputLimitExceededError):
            await sample.exec(["yes"])

    key = in_sample(steps, SandgateConfig(profile="small"))
    assert key not in broker.site.output("sandbox", "list", token=broker.token("agent"))


def test_files(call_as, monkeypatch):
    monkeypatch.setattr(SandboxEnvironmentLimits, "MAX_READ_FILE_SIZE", 4)

    async def steps(sample):
        await sample.write_file("binary", b"\xff")
        await sample.write_file("long", "12345")
        assert await sample.read_file("binary", text=False) == b"\xff"
        for path, kind in [("binary", UnicodeDecodeError), ("missing", FileNotFoundError),
                           ("long", OutputLimitExceededError)]:
            with pytest.raises(kind):
                await sample.read_file(path)
        with pytest.raises(PermissionError):
            await sample.write_file("/usr/file", "text")

    in_sample(steps)


def test_a_denial_does_not_end_the_sample(call_as):
    async def steps(sample):
        for call in [sample.exec(["true"]), sample.read_file("a"), sample.write_file("a", "")]:
            with pytest.raises(PermissionError, match=r"your role \(guest\)"):
                await call

    call_as("guest")
    in_sample(steps)


def test_a_dockerfile_is_refused(call_as):
    with pytest.raises(ValueError, match="builds no Dockerfile"):
        in_sample(None, "compose.yaml")
