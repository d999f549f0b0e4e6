"""Judges what the callers and the run log saw. It knows nothing of how the product works."""

import collections
import dataclasses
import hashlib

# The jobs cannot fail, nobody cancels them, and no fault excuses losing their output.
POSSIBLE_VERDICTS = {"ok", "lost"}
LEAST_OK_SHARE = 0.75


def fingerprint(data):
    return f"{len(data)} bytes, {hashlib.sha256(data).hexdigest()}"


@dataclasses.dataclass
class Reading:
    """One time that a job was read from its first byte to its result."""

    broker: int
    verdict: str
    attempts: int
    result: str
    streams: tuple
    marks: tuple  # Of the runs that printed its first bytes and its last.


@dataclasses.dataclass
class Case:
    """One idempotency key: what was asked, and all that was answered."""

    retries: int
    streams: tuple
    job_ids: list = dataclasses.field(default_factory=list)
    readings: list = dataclasses.field(default_factory=list)
    failures: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Evidence:
    cases: dict  # By name.
    run_log: list  # A name and a mark for each time that a program really began.
    listed: list  # The name and id of each job that the store has.
    audited_ids: set
    broker_count: int
    planned_faults: list
    struck_faults: list  # The kind of each, and how many jobs were under way.


def identity_violations(case, listed_ids):
    for failure in case.failures:
        yield "unanswered", failure
    if len(set(case.job_ids)) != 1 or listed_ids != case.job_ids[:1]:
        yield "not one job", f"acknowledged as {case.job_ids}, and listed as {listed_ids}"


def result_violations(case, broker_count):
    if len({reading.broker for reading in case.readings}) < broker_count:
        yield "no result", f"not every broker gave one: {case.readings}"
    if len({reading.result for reading in case.readings}) > 1:
        yield "several results", case.readings
    for reading in case.readings:
        if reading.verdict not in POSSIBLE_VERDICTS:
            yield "wrong verdict", reading
        if reading.verdict == "ok" and reading.streams != case.streams:
            yield "wrong bytes", f"{reading} should have {case.streams}"


def run_violations(case, marks, audited_ids):
    run_count = len(marks)
    if run_count > 1 + case.retries:
        yield "ran too often", f"{run_count} times, with {case.retries} retries"
    for reading in case.readings[-1:]:
        if run_count > reading.attempts:
            yield "uncounted run", f"{run_count} runs, but {reading}"
        if reading.verdict == "ok" and run_count == 0:
            yield "never ran", reading
    for reading in case.readings:
        if reading.verdict == "ok" and marks and reading.marks not in zip(marks, marks):
            yield "not one run", f"{reading}, of the runs {marks}"
    if run_count > 0 and not (case.job_ids and audited_ids.issuperset(case.job_ids)):
        yield "not audited", case.job_ids


def verdict_counts(evidence):
    return collections.Counter(case.readings[0].verdict if case.readings else "none"
                               for case in evidence.cases.values())


def vacuity_violations(evidence):
    counts = verdict_counts(evidence)
    if counts["ok"] <= LEAST_OK_SHARE * len(evidence.cases):
        yield "too few ok", dict(counts)
    felt = {kind for kind, busy_count in evidence.struck_faults if busy_count > 0}
    for kind in sorted(set(evidence.planned_faults) - felt):
        yield "fault missed", kind


def violations(evidence):
    """The kind of each, and its particulars."""
    marks = collections.defaultdict(list)
    for name, mark in evidence.run_log:
        marks[name].append(mark)
    listed_ids = collections.defaultdict(list)
    for name, job_id in evidence.listed:
        listed_ids[name].append(job_id)

    found = list(vacuity_violations(evidence))
    for name in sorted({*marks, *listed_ids} - set(evidence.cases)):
        found.append(("never asked for", name))
    for name, case in evidence.cases.items():
        for kind, detail in [*identity_violations(case, listed_ids[name]),
                             *result_violations(case, evidence.broker_count),
                             *run_violations(case, marks[name], evidence.audited_ids)]:
            found.append((kind, f"{name}: {detail}"))
    return found
