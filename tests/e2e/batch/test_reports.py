"""A batch's summary and reports."""

import html.parser
import json
import math
from xml.etree import ElementTree

HOSTILE = "</pre><script>alert(1)</script>]]> & \" \x1b\uffff"


def test_pass_at_k(shared):
    passes = {"a": 0, "b": 1, "c": 3, "d": 5}
    jobs = [{"shell": f"exit {int(n >= count)}", "labels": {"problem": name}}
            for name, count in passes.items() for n in range(5)] + [{"shell": "true"}]
    text = "\n".join(map(json.dumps, jobs)).encode()
    summary = shared.command("batch", "-", "--pass-at=1,2,6", "--group-by=problem", stdin=text).err
    for k in (1, 2):
        wanted = sum(1 - math.comb(5 - count, k) / math.comb(5, k) for count in passes.values()) / 4
        assert f"pass@{k}: {wanted:.4f}, over 4 groups" in summary
    assert "pass@6 is unknown" in summary
    assert "leaves out 1 with no label 'problem'" in summary
    assert "11 failed, 10 ok" in summary and "median" in summary


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_reports_keep_a_jobs_text_as_text_and_cover_a_resumed_batch(site):
    jobs = [{"id": HOSTILE, "shell": "cat >&2; seq 9999; exit 1", "stdin": HOSTILE},
            {"argv": ["true"]}, {"id": "bad", "language": "none", "code": ""}]
    command = ["batch", site.write("jobs", "\n".join(map(json.dumps, jobs))), "-o", "results"]
    site.command(*command)
    site.command(*command, "--resume", "--junit", "junit.xml", "--html", "page.html")
    shown = HOSTILE.replace("\x1b\uffff", "\ufffd\ufffd")

    suite = ElementTree.parse(site.home / "junit.xml").find("testsuite")
    cases = {case.get("name"): case for case in suite}
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert cases[shown].findtext("system-err") == shown
    assert "bytes left out" in cases[shown].findtext("system-out")
    assert (len(cases["line 2"]), cases["bad"][0].tag) == (0, "error")

    page = Page((site.home / "page.html").read_text())
    assert (page.tags.count("svg"), page.tags.count("details"), page.text.count(shown)) == (2, 2, 2)
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert "is named twice" in site.command(*command, "--resume", "--html", "results").err
