"""Code that cannot be a program is the program's failure."""

import pytest

import sandgate
from sandgate import Job


def test_map_judges_every_sample(client):
    codes = ["pass", "x=\0", "x=\ud83d", None, ""]
    results = list(client.map(Job(language="python", code=code, id=str(number), labels={"a": "b"})
                              for number, code in enumerate(codes)))
    assert [result.verdict for result in results] == ["ok", "failed", "failed", "failed", "ok"]
    assert [(result.id, result.labels) for result in results] \
        == [(str(number), {"a": "b"}) for number in range(5)]


def test_run_and_stream_give_a_result_and_submit_raises(client, sandbox):
    assert client.run(["echo", "\0"]).error.code == "job.code_invalid"
    assert sandbox.run(shell="echo \udc00").verdict == "failed"
    assert client.run(shell="").verdict == "failed"
    with pytest.raises(sandgate.InvalidError):
        client.run()
    with client.stream(shell=None) as stream:
        assert (list(stream), stream.result().verdict) == ([], "failed")
    with pytest.raises(sandgate.InvalidError):
        client.submit(language="python", code=None)


def test_in_a_file_it_reaches_the_program(client):
    result = client.run(["python3", "main.py"], files={"main.py": "x=\ud83d"})
    assert (result.verdict, "SyntaxError" in result.stderr) == ("failed", True)
