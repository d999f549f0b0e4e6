"""Arguments and variables, counted as Linux counts them."""

import pytest

from limits.trial import KIB, MIB, assert_names

# Each has a NUL and a pointer.
OVERHEAD = 9
COUNT_ARGUMENTS = ["sh", "-c", 'printf %s "$@" | wc -c', "sh"]
COUNT_VARIABLES = ["sh", "-c", "env | grep ^V | tr -d '\\n' | wc -c"]


def as_arguments(sizes):
    return {"argv": COUNT_ARGUMENTS + ["x" * size for size in sizes]}


def as_variables(sizes):
    return {"argv": COUNT_VARIABLES,
            "env": {f"V{number:03}": "x" * (size - 5) for number, size in enumerate(sizes)}}


def as_arguments_of_code(sizes):
    return {"language": "bash", "code": COUNT_ARGUMENTS[2], "args": ["x" * size for size in sizes]}


FIELDS = {"argv": as_arguments, "env": as_variables, "args": as_arguments_of_code}


@pytest.mark.parametrize("field", FIELDS)
def test_one(trial, usual, field):
    caller = usual.caller()
    size = trial.amount(128 * KIB - 1)
    job = FIELDS[field]([size])
    if trial.fits:
        assert caller.call("Jobs/Run", **job).stdout == f"{size}\n"
    else:
        assert_names(caller.refusal("Jobs/Run", **job), field, "128KiB")


@pytest.mark.parametrize("field", FIELDS)
def test_all_together(trial, usual, field):
    caller = usual.caller()
    taken = sum(len(word) + OVERHEAD for word in FIELDS[field]([]).get("argv", []))
    count, rest = divmod(trial.amount(3 * MIB // 2) - taken, 100_000)
    sizes = [size - OVERHEAD for size in [100_000] * count + [rest]]
    job = FIELDS[field](sizes)
    if trial.fits:
        assert caller.call("Jobs/Run", **job).stdout == f"{sum(sizes)}\n"
    else:
        # At ten times, another limit is met first.
        limit = ("message", "8MiB") if sum(sizes) > 8 * MIB else ("argv and env", "1536KiB")
        assert_names(caller.refusal("Jobs/Run", **job), *limit)


def test_shell_text_may_be_longer_than_an_argument(trial, usual):
    text = "\necho end".rjust(trial.amount(128 * KIB - 1), "#")
    assert usual.caller().call("Jobs/Run", shell=text).stdout == "end\n"
