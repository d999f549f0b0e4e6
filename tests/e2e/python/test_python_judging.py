"""Hidden tests, judges and cases from files, through the Python package."""

import pytest

from sandgate import Case, InvalidError, Job, JobFailedError, Judge


def test_hidden_tests(client):
    result = client.run(language="python", code="n = 1", test_files={"wanted": "2"},
                        test_code="wanted = int(open('wanted').read())\nassert n == wanted")
    assert (result.verdict, result.test_line) == ("wrong_answer", 2)
    with pytest.raises(JobFailedError, match="assert n == wanted"):
        result.check()
    with pytest.raises(InvalidError, match="any program would pass"):
        client.run(language="python", code="", test_code="")


def test_a_checker_on_cases_from_files(client, tmp_path):
    given = tmp_path / "given"
    given.write_text("\ufeff" + "a" * 2_000_000)
    checker = Judge(language="bash", protocol="testlib", code=". ./check",
                    files={"check": "wc -c < $2 >&2; cmp -s $2 $3"})
    cases = [Case(stdin_path=given, expected_path=given)]
    jobs = [Job(argv, cases=cases, checker=checker, omit_passing_output=True)
            for argv in (["cat"], ["head", "-c1"], ["cat"])]
    assert [(result.verdict, result.cases[0].message, result.cases[0].stdout)
            for result in client.map(jobs)] \
        == [("ok", "2000000", ""), ("wrong_answer", "1", "a"), ("ok", "2000000", "")]

    given.write_text("changed")
    assert client.run(["cat"], cases=[Case(stdin_path=given)]).stdout == "changed"
    with pytest.raises(InvalidError, match="cannot be read"):
        client.run(["cat"], cases=[Case(stdin_path=tmp_path / "missing")])
