"""The checker passes a clean record, and finds each thing that can be wrong with one."""

import pytest

from faults.checker import Case, Evidence, Reading, fingerprint, violations

STREAMS = (fingerprint(b"1\n2\n"), fingerprint(b""))


@pytest.fixture
def evidence():
    """Ten jobs. "8" used its one retry, and "9" was lost half way."""
    cases = {str(n): Case(0, STREAMS, [f"j{n}", f"j{n}"],
                          [Reading(broker, "ok", 1, "fine", STREAMS, ("a", "a"))
                           for broker in (0, 0, 1)])
             for n in range(10)}
    cases["8"].retries = 1
    change(cases["8"].readings, attempts=2)
    change(cases["9"].readings, verdict="lost", streams=(fingerprint(b"1\n"), STREAMS[1]))
    run_log = [("8", "b"), *((name, "a") for name in cases)]
    return Evidence(cases, run_log, listed=[(name, f"j{name}") for name in cases],
                    audited_ids={f"j{name}" for name in cases}, broker_count=2,
                    planned_faults=["kill", "cut"], struck_faults=[("kill", 3), ("cut", 1)])


def change(records, **fields):
    for record in records:
        vars(record).update(fields)


def readings(evidence, names="0"):
    return [reading for name in names for reading in evidence.cases[name].readings]


def run_again(evidence, name, attempts):
    evidence.run_log.append((name, "c"))
    change(readings(evidence, name), attempts=attempts)


SPOILERS = [
    ("unanswered", lambda seen: seen.cases["0"].failures.append("job.not_found")),
    ("not one job", lambda seen: seen.cases["0"].job_ids.append("j1")),
    ("not one job", lambda seen: seen.listed.append(("0", "another"))),
    ("not one job", lambda seen: seen.listed.pop()),
    ("no result", lambda seen: seen.cases["0"].readings.clear()),
    ("no result", lambda seen: seen.cases["0"].readings.pop()),
    ("several results", lambda seen: change(readings(seen)[:1], result="earlier")),
    ("several results", lambda seen: change(readings(seen)[2:], result="elsewhere")),
    ("wrong verdict", lambda seen: change(readings(seen), verdict="cancelled")),
    ("wrong verdict", lambda seen: change(readings(seen), verdict="error")),
    ("not one run", lambda seen: change(readings(seen, "8")[:1], marks=("b", "a"))),
    ("not one run", lambda seen: change(readings(seen), marks=("b", "b"))),
    ("wrong bytes", lambda seen: change(readings(seen)[:1],
                                        streams=(fingerprint(b"2\n1\n"), STREAMS[1]))),
    ("wrong bytes", lambda seen: change(readings(seen), streams=(STREAMS[0], fingerprint(b"x")))),
    ("ran too often", lambda seen: run_again(seen, "0", attempts=2)),
    ("ran too often", lambda seen: run_again(seen, "8", attempts=3)),
    ("uncounted run", lambda seen: change(readings(seen, "8"), attempts=1)),
    ("never ran", lambda seen: seen.run_log.remove(("0", "a"))),
    ("not audited", lambda seen: seen.audited_ids.remove("j9")),
    ("never asked for", lambda seen: seen.run_log.append(("stranger", "a"))),
    ("too few ok", lambda seen: change(readings(seen, "01"), verdict="lost")),
    ("fault missed", lambda seen: seen.struck_faults.pop()),
    ("fault missed", lambda seen: change([seen], struck_faults=[("kill", 3), ("cut", 0)])),
]


def test_a_clean_record_passes(evidence):
    assert violations(evidence) == []


@pytest.mark.parametrize("kind, spoil", SPOILERS, ids=[kind for kind, _ in SPOILERS])
def test_a_violation_is_found(evidence, kind, spoil):
    spoil(evidence)
    assert {found for found, _ in violations(evidence)} == {kind}
