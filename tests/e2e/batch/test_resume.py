"""--resume counts a result only for the same job under the same limits."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.product import ROLES, Site

PASSES = {"shell": "true", "labels": {"task_id": "T"}}
FAILS = {"shell": "false", "labels": {"task_id": "T"}}


class Batch:
    """A results file that is resumed with one file of jobs after another."""

    def __init__(self, site, folder):
        self.site = site
        self.path = site.write(f"{folder}/results", "")
        self.unused_path = self.path.with_name("results.unused")

    def resume(self, jobs, *options, **keywords):
        text = "".join(json.dumps(job) + "\n" for job in jobs)
        return self.site.command("batch", "-", "-o", self.path, "--resume", *options,
                                 stdin=text.encode(), **keywords)

    def column(self, key):
        results = map(json.loads, self.path.read_text().splitlines())
        return [result[key] for result in sorted(results, key=lambda result: result["line"])]


@pytest.fixture
def batch(shared: Site, tmp_path):
    return Batch(shared, tmp_path.name)


def test_results_follow_their_jobs_to_other_lines(batch):
    named = {"id": "named", "shell": "exit 3"}
    batch.resume([PASSES, named])
    first, second = batch.column("job_id")

    done = batch.resume([FAILS, named, PASSES])
    assert "3 jobs, 2 of them from before" in done.err and "2 failed, 1 ok" in done.err
    assert (batch.column("line"), batch.column("exit_code")) == ([1, 2, 3], [1, 3, 0])
    assert batch.column("job_id")[1:] == [second, first]
    assert not batch.unused_path.exists()


def test_equal_jobs_each_have_a_run_of_their_own(batch):
    batch.resume([PASSES] * 2)
    earlier = batch.column("job_id")
    batch.path.write_text(batch.path.read_text() * 2)
    assert "4 jobs, 2 of them from before" in batch.resume([PASSES] * 4).err
    assert batch.column("job_id")[:2] == earlier and len(set(batch.column("job_id"))) == 4


def test_removed_jobs_leave_the_scores_and_the_reports_and_can_come_back(batch):
    jobs = [FAILS, PASSES, PASSES, PASSES]
    report = batch.path.with_name("report.xml")
    batch.resume(jobs)
    earlier = batch.column("job_id")

    done = batch.resume(jobs[:2], "--pass-at=1", "--junit", report)
    assert "pass@1: 0.5000" in done.err and "2 of the earlier results" in done.err
    assert len(ElementTree.parse(report).findall(".//testcase")) == 2
    assert batch.column("job_id") == earlier[:2]

    batch.path.write_text(batch.path.read_text() + batch.unused_path.read_text())
    assert "4 of them from before" in batch.resume(jobs).err
    assert batch.column("job_id") == earlier


@pytest.mark.parametrize("before, after", [
    ({"shell": "true"}, {"shell": "false"}),
    ({"language": "bash", "code": ""}, {"language": "bash", "code": "\0"}),
    ({"shell": "grep a", "stdin": "a"}, {"stdin": "b"}),
    ({"shell": "test $A", "env": {"A": "a"}}, {"env": {"A": ""}}),
    ({"shell": "grep -q b f", "files": [{"path": "f", "content": "a" * 600_000 + "b"}]},
     {"files": [{"path": "f", "content": "a" * 600_001}]}),
    ({"shell": "echo 1", "cases": [{"expected_stdout": "1"}]},
     {"cases": [{"expected_stdout": "2"}]}),
    ({"shell": "seq 9999"}, {"limits": {"output_kib": 1}}),
], ids=["code", "invalid-code", "stdin", "env", "files", "cases", "limits"])
def test_a_changed_job_runs_again(batch, before, after):
    job = {"id": "same", "labels": {"task_id": "T"}, **before}
    assert "pass@1: 1.0000" in batch.resume([job], "--pass-at=1").err
    assert "pass@1: 0.0000" in batch.resume([{**job, **after}], "--pass-at=1").err
    assert len(batch.column("verdict")) == 1
    assert json.loads(batch.unused_path.read_text())["verdict"] == "ok"


def test_how_a_job_is_written_or_sent_is_no_change(batch):
    batch.resume([{"shell": "true", "env": {"A": "1", "B": "2"}, "limits": {"wall_ms": 9000}}])
    done = batch.resume([{"retries": 0, "env": {"B": "2", "A": "1"}, "shell": "true"}],
                        "--timeout=9s", "--parallel=1")
    assert "1 of them from before" in done.err


def test_other_limits_from_an_option_or_a_profile_run_a_job_again(site):
    def verdict(*options):
        batch.resume([{"id": "same", "shell": "seq 9999"}], *options)
        return batch.column("verdict")

    def configure(text):
        site.write(site.config, ROLES + text)
        site.output("reload")

    batch = Batch(site, "batch")
    site.serve(ROLES + "profiles: {terse: {resources: {max_output: 1K}}}")
    assert verdict() == ["ok"]
    assert verdict("--max-output=1K") == ["output_limit"]
    assert verdict() == ["ok"]
    assert verdict("--profile=terse") == ["output_limit"]
    configure("profiles: {terse: {resources: {max_output: 1M}}}")
    assert verdict("--profile=terse") == ["ok"]

    earlier = batch.column("job_id")
    configure("profiles: {terse: {resources: {max_output: 1M}}, another: {}}")
    verdict("--profile=terse")
    assert batch.column("job_id") == earlier


def test_a_batch_that_cannot_start_leaves_the_results_alone(batch):
    batch.resume([PASSES])
    earlier = batch.path.read_text()
    assert batch.resume([PASSES], token="sg_wrong").returncode != 0
    assert batch.resume([]).returncode != 0
    assert batch.path.read_text() == earlier and not batch.unused_path.exists()


def test_results_of_the_first_release_are_kept_but_not_counted(batch):
    """That release wrote the file, for three jobs that passed."""
    written = Path(__file__).with_name("results-0.1.0.jsonl")
    shutil.copy(written, batch.path)
    done = batch.resume([{"id": "a", **PASSES}, {"id": "b", **FAILS}, FAILS], "--pass-at=1")
    assert done.returncode == 0 and "pass@1: 0.3333" in done.err and "run again" in done.err
    assert batch.column("verdict") == ["ok", "failed", "failed"]
    assert sorted(batch.unused_path.read_text().splitlines()) \
        == sorted(written.read_text().splitlines())
