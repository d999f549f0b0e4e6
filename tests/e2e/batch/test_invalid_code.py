"""Code that cannot be a program is the program's failure, and is counted."""

import json
from xml.etree import ElementTree

import pytest

NOTES = {"id": "sample", "labels": {"task_id": "T"}}


def test_it_is_counted_in_scores_and_reports(shared):
    lines = [json.dumps({"language": "python", "code": code, "labels": {"task_id": "T"}})
             for code in ["pass", "x=\0", "x=\ud83d", ""]]
    report = shared.home / "invalid.xml"
    done = shared.command("batch", "-", "--pass-at=1", "--junit", report,
                          stdin="\n".join(lines).encode())
    assert (done.returncode, "pass@1: 0.5000" in done.err) == (0, True)
    assert "line 2: 'code' holds no program" in done.err
    suite = ElementTree.parse(report).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "0"]


@pytest.mark.parametrize("fields, key", [
    (rb'"language": "python", "code": "pass\n\u0000"', "code"),
    (rb'"language": "python", "code": "# \udc00\ud83d"', "code"),
    (rb'"language": "c", "code": "\ud83d\u0041", "cases": [{}]', "code"),
    (b'"language": "python", "code": "# \xff\xc3"', "code"),
    (b'"language": "python", "code": null', "code"),
    (rb'"shell": "true \ud83d"', "shell"),
    (b'"shell": null', "shell"),
    (b'"shell": ""', "shell"),
    (rb'"argv": ["python3", "-c", "\u0000"]', "argv"),
])
def test_it_fails_and_keeps_its_id_and_labels(shared, fields, key):
    line = b"{" + fields + b", " + json.dumps(NOTES).encode()[1:]
    result = json.loads(shared.output("batch", "-", stdin=line))
    assert (result["verdict"], result["error"]["target"]) == ("failed", key)
    assert {name: result[name] for name in NOTES} == NOTES


def test_a_label_may_quote_it(shared):
    [result] = shared.batch([{"shell": "a\0", "labels": {"completion": "a\0"}}])
    assert (result["verdict"], result["labels"]) == ("failed", {"completion": "a\ufffd"})


def test_in_a_file_or_on_standard_input_it_reaches_the_program(shared):
    text = 'é\U0001f600\0\x7f41\\ud83d"\ud83d'
    [result] = shared.batch([{"shell": "od -An -v -tx1 f -", "stdin": text,
                              "files": [{"path": "f", "content": text}]}])
    assert bytes.fromhex(result["stdout"]) == text.encode(errors="surrogatepass") * 2


@pytest.mark.parametrize("fields", [
    {"language": "python"}, {"shell": "\0", "limts": {}}, {"shell": "true", "cwd": "\ud83d"},
])
def test_a_mistake_in_the_line_is_an_error_that_keeps_them_too(shared, fields):
    [result] = shared.batch([{**fields, **NOTES}])
    assert {name: result[name] for name in ["verdict", *NOTES]} == {"verdict": "error", **NOTES}
