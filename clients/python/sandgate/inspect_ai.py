"""A sandbox provider for Inspect AI, which finds it under the name "sandgate"."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inspect_ai.util import (
    ExecResult, OutputLimitExceededError, SandboxEnvironment, SandboxEnvironmentLimits,
    SandboxUnavailableError, sandboxenv,
)
from pydantic import BaseModel, ConfigDict

from sandgate import (
    AsyncClient, AsyncSandbox, DeniedError, InvalidError, Limits, Result, SandgateError,
)

__all__ = ["SandgateConfig", "SandgateEnvironment"]

_OUR_USER = (None, "sandbox", "1000")
_KILLED = 137
_WALL_MS_MAX = 2 ** 32 - 1


class SandgateConfig(BaseModel):
    """The settings of a task's sandboxes. Zero means the profile's value."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: str = ""
    image: str = ""
    memory_mib: int = 0
    tasks: int = 0
    cpus: float = 0


class SandgateEnvironment(SandboxEnvironment):
    """Gives each sample a held sandbox. The SANDGATE_* variables name the broker."""

    def __init__(self, client: AsyncClient, sandbox: AsyncSandbox, has_users: bool) -> None:
        super().__init__()
        self.client = client
        self.sandbox = sandbox
        self.has_users = has_users

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> SandgateConfig:
        return SandgateConfig(**config)

    @classmethod
    async def sample_init(cls, task_name: str, config: Any,
                          metadata: dict[str, str]) -> dict[str, SandboxEnvironment]:
        settings = _config_of(config)
        limits = Limits(memory_mib=settings.memory_mib, tasks=settings.tasks, cpus=settings.cpus)
        async with contextlib.AsyncExitStack() as on_failure:
            client = await on_failure.enter_async_context(AsyncClient())
            sandbox = await on_failure.enter_async_context(
                client.sandbox(profile=settings.profile, image=settings.image, limits=limits))
            on_failure.pop_all()
        return {"default": cls(client, sandbox, has_users=bool(settings.image))}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: Any,
                             environments: dict[str, SandboxEnvironment],
                             interrupted: bool) -> None:
        for environment in environments.values():
            ours = environment.as_type(cls)
            async with ours.client:
                await ours.sandbox.__aexit__()

    async def exec(self, cmd: list[str], input: str | bytes | None = None, cwd: str | None = None,
                   env: dict[str, str] | None = None, user: str | None = None,
                   timeout: int | None = None, timeout_retry: bool = True,
                   concurrency: bool = True) -> "ExecResult[str]":
        if user not in _OUR_USER and not self.has_users:
            return _failure(f"Cannot run as '{user}': the sandbox's only user is 'sandbox'.")
        wall_ms = min(int((timeout or 0) * 1000), _WALL_MS_MAX)
        with _as_inspect_errors():
            try:
                result = await self._run(wall_ms, argv=cmd, stdin=input or b"", cwd=cwd or "",
                                         env=env, user=(user or "") if self.has_users else "")
                return _outcome_of(result)
            except InvalidError as error:
                return _failure(str(error))

    async def _run(self, wall_ms: int, **job: Any) -> Result:
        """Runs a job. If the timeout is longer than the profile allows, the profile's is used."""
        try:
            return await self.sandbox.run(**job, limits=Limits(wall_ms=wall_ms))
        except DeniedError as error:
            if error.code != "limit.too_high":
                raise
            return await self.sandbox.run(**job)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        with _as_inspect_errors():
            await self.sandbox.write_file(file, contents)

    async def read_file(self, file: str, text: bool = True) -> Any:
        limits = SandboxEnvironmentLimits
        try:
            with _as_inspect_errors():
                data = await self.sandbox.read_bytes(file, max_bytes=limits.MAX_READ_FILE_SIZE)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        return data.decode() if text else data


sandboxenv(name="sandgate")(SandgateEnvironment)


def _config_of(config: object) -> SandgateConfig:
    if config is None or isinstance(config, SandgateConfig):
        return config or SandgateConfig()
    if isinstance(config, str) and config.endswith(".json"):
        loaded: SandgateConfig = SandgateConfig.model_validate_json(Path(config).read_bytes())
        return loaded
    raise ValueError(f"The sandbox 'sandgate' cannot be configured with {config!r}. Give it a "
                     "SandgateConfig, or a .json file with its fields. It builds no Dockerfile.")


@contextlib.contextmanager
def _as_inspect_errors() -> Iterator[None]:
    """Inspect shows these to the model as a tool's error, and goes on with the sample."""
    try:
        yield
    except DeniedError as error:
        raise PermissionError(errno.EACCES, str(error)) from error
    except SandgateError as error:
        raise SandboxUnavailableError(str(error)) from error
    except OSError as error:
        if error.errno != errno.EROFS:
            raise
        raise PermissionError(error.errno, error.strerror, error.filename) from error


def _failure(message: str) -> "ExecResult[str]":
    return ExecResult(success=False, returncode=1, stdout="", stderr=f"{message}\n")


def _outcome_of(result: Result) -> "ExecResult[str]":
    _raise_for_limits(result)
    error, stderr = result.error, result.stderr
    if error is not None and error.code == "job.program_not_executable":
        raise PermissionError(errno.EACCES, error.message, error.target)
    if error is not None and result.verdict != "failed":
        raise error
    if error is not None:
        stderr += f"{error.message}\n"

    if result.exit_code is not None:
        code = result.exit_code
    elif result.signal is not None:
        code = 128 + result.signal
    else:
        code = _KILLED
        stderr += f"The command was ended, with the verdict '{result.verdict}'.\n"
    return ExecResult(success=result.ok, returncode=code, stdout=result.stdout, stderr=stderr)


def _raise_for_limits(result: Result) -> None:
    if result.verdict in ("wall_limit", "cpu_limit"):
        raise TimeoutError(f"The command was ended, with the verdict '{result.verdict}'.")
    most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
    if max(len(result.stdout_bytes), len(result.stderr_bytes)) > most:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
    elif result.verdict == "output_limit":
        limit = f"{result.limits.output_kib} KiB"
    else:
        return
    raise OutputLimitExceededError(limit, result.stdout[:most] + result.stderr[:most])
