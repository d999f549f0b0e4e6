"""Secrets come from the worker's host, and go nowhere but into the job."""

import hashlib

VALUE = "correct-horse-battery"


def test_a_secret_reaches_the_job_and_is_kept_nowhere(site):
    site.write("project/key", VALUE + "\n")
    site.define("{secrets: {API_KEY: {file: ./key}}, safety: {require_approval: true}}\n"
                "authorization: {enabled: false}")
    broker = site.serve()
    site.output("policy", "confirm")
    job_id = site.submit('printf %s "$API_KEY" | sha256sum', "--env", "API_KEY=mine",
                         token=site.token("agent"))
    assert VALUE not in site.output("approval", "show", job_id)
    site.output("approval", "grant", job_id)
    assert site.wait(job_id)["stdout"].split()[0] == hashlib.sha256(VALUE.encode()).hexdigest()
    assert VALUE.encode() not in site.stored_bytes()
    broker.stop()
    assert VALUE.encode() not in site.stored_bytes() and b"sha256sum" in site.stored_bytes()


def test_a_secret_needs_confirming_and_is_read_for_each_job(site):
    key = site.write("project/key", "one")
    site.define("{secrets: {KEY: {file: key}}}")
    site.serve()
    assert site.result("true")["error"]["code"] == "sandbox.resolution_unconfirmed"
    site.output("policy", "confirm")
    assert site.shell("echo $KEY") == "one\n"
    key.write_bytes(b"\xef\xbb\xbftwo\r\n")
    assert site.shell("echo $KEY") == "two\n"
    key.unlink()
    assert site.result("true")["error"]["code"] == "secret.unreadable"


def test_a_job_cannot_turn_its_secret_into_another_file(site):
    site.write("project/repo/key", "mine")
    outside = site.write("outside", "the host's")
    site.define("{secrets: {KEY: {file: repo/key}}, workspaces: [repo], access: development, "
                "local_locks: true}")
    site.output("policy", "confirm")
    key = site.home / "project/repo/key"
    site.shell(f"ln -sf {outside} {key}")
    assert site.result("true")["error"]["code"] == "sandbox.resolution_changed"
