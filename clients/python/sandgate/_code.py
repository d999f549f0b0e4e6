"""Fails a job whose code cannot be sent, so that a score counts it like any failed program."""

from sandgate._answers import Result
from sandgate._errors import InvalidError
from sandgate._job import Job, NotGiven


def _is_other_than_text(value: object) -> bool:
    if not isinstance(value, str):
        return False
    try:
        return b"\0" in value.encode()
    except UnicodeEncodeError:
        return True


def _bad_field(job: Job) -> str | None:
    fields = {"code": [job.code], "shell": [job.shell], "argv": job.argv, "args": job.args}
    for name, values in fields.items():
        if isinstance(values, (list, tuple)) and any(map(_is_other_than_text, values)):
            return name
    # A message cannot tell None from an empty program, and an empty program would pass.
    if job.language:
        return "code" if job.code is None else None
    is_empty = not job.shell and not isinstance(job.shell, NotGiven)
    return "shell" if is_empty and not (job.argv or job.code or job.sandbox) else None


def result_of_invalid_code(job: Job) -> Result | None:
    """Returns a failed result if the job's code cannot be run, and otherwise None."""
    field = _bad_field(job)
    if field is None:
        return None
    error = InvalidError(
        "job.code_invalid",
        f"'{field}' holds no program, or has a NUL, a lone surrogate or invalid UTF-8.",
        "This counts as the program's failure.", target=field)
    return Result(verdict="failed", id=job.id, labels=job.labels or {}, error=error,
                  total=len(job.cases))
