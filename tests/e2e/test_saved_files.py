"""Configurations, tokens and source files are read as they were saved, and errors give the cure."""

import json

import pytest

from support.listeners import make_certificate
from support.product import ROLES
from support.saving import WAYS

CONFIG = """schema_version: 1
enforcement: best_effort
# é
profiles:
  default: {resources: {timeout: %s, cpus: %s}}
authorization:
  roles:
    agent: {sandbox: {allow: %s}, tools: {allow: %s}}
"""
CLEAN = CONFIG % ("5400s", "0.5", "true", "false")
SLACK = "chat: {slack: {signing_secret_file: secret, bot_token_file: secret}, %s}"


def check(site, content):
    site.write(site.config, content)
    return site.command("policy", "check")


def test_a_configuration_is_the_same_however_it_is_written(site):
    expected = check(site, CLEAN).out
    assert "is valid" in expected
    typed = [CONFIG % ("1h30m", "500m", "yes", "no"), CONFIG % ("1 hour 30 min", ".5", "On", "OFF"),
             "x-long: &long 90m\n" + CONFIG % ("*long", "0.5", "true", "false")]
    for content in [*typed, *(save(CLEAN) for save in WAYS.values())]:
        assert check(site, content).out == expected


@pytest.mark.parametrize("content, words", [
    (CLEAN.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    (CONFIG % ("1h30", "1", "yes", "no"), "1h30m"),
    (CLEAN + SLACK % "locale: fr", "chat.locale"),
    (CLEAN + SLACK % "default_language: cobol", "cobol"),
    (CLEAN + SLACK % "listen: '0.0.0.0:1'", "chat.listen"),
    (CLEAN + "chat: {feishu: {app_secret_file: a, encrypt_key_file: a}}", "app_id"),
    (CLEAN + "tls: {cert: sandgate.yaml, key: sandgate.yaml}", "PEM"),
], ids=lambda value: value if len(value) < 40 else "")
def test_policy_check_refuses_what_a_command_would(site, content, words):
    done = check(site, content)
    assert done.returncode == 125 and words in done.err


def test_policy_check_warns_of_files_that_are_not_on_this_host(site):
    content = CLEAN + SLACK % "locale: zh-CN" + "\ntls: {cert: server.pem, key: server.key}"
    assert "with 3 warnings" in check(site, content).out
    make_certificate(site)
    site.write(site.config.with_name("secret"), "a")
    assert "with 0 warnings" in check(site, content).out


def test_a_token_is_read_however_it_was_saved(site):
    site.serve(ROLES)
    token = site.token("guest")
    for content in [f'"{token}"\n', f" '{token}'", *(save(token + "\n") for save in WAYS.values())]:
        done = site.command("run", "--token-file", site.write("token", content), "true")
        assert "your role (guest)" in done.err
    assert "your role (guest)" in site.command("run", "true", token=f'"{token}"').err
    for content, words in [(f"SANDGATE_TOKEN={token}", "NAME=VALUE"), (f"“{token}”", "curly"),
                           (f"Bearer {token}", "more than one word"), ('""', "is empty")]:
        done = site.command("run", "--token-file", site.write("token", content), "true")
        assert words in done.err and token not in done.err


@pytest.mark.parametrize("language, code", [
    ("python", "if 1:\n    print('é')\n"), ("bash", "if true; then\n echo é\nfi\n")])
def test_source_runs_however_it_was_saved(shared, language, code):
    for save in WAYS.values():
        assert shared.output("run", "--lang", language, "-", stdin=save(code)) == "é\n"


@pytest.mark.parametrize("encoding, text", [("latin-1", "café"), ("gbk", "你好")])
def test_source_may_declare_its_encoding(shared, encoding, text):
    code = f"# -*- coding: {encoding} -*-\nprint('{text}')\n".encode(encoding)
    assert shared.output("run", "--lang=python", "-", stdin=code) == text + "\n"


@pytest.mark.parametrize("script, command, words", [
    ("#!/bin/sh\r\necho\r\n", {"argv": ["./s.sh"]}, "CRLF"),
    ("#!/bin/sh\r\necho\r\n", {"shell": "./s.sh"}, "CRLF"),
    ("#!/usr/bin/env bash\r\necho\r\n", {"argv": ["./s.sh"]}, "CRLF"),
    ("\ufeff#!/usr/bin/python3\nprint(1)\n", {"argv": ["./s.sh"]}, "byte-order mark"),
    ("#! /opt/none/python -u\n", {"argv": ["./s.sh"]}, "interpreter '/opt/none/python'"),
    ("#!/bin/sh\r\n", {"argv": ["absent"]}, "'absent' was not found"),
])
def test_a_script_that_cannot_start_is_explained(shared, script, command, words):
    files = [{"path": "s.sh", "content": script, "mode": 0o755}]
    result, = shared.batch([{**command, "files": files}])
    assert result["verdict"] == "failed" and words in result["error"]["message"], json.dumps(result)


def test_a_binary_whose_loader_is_missing_is_explained(held):
    held.shell("echo 'int main() {}' | gcc -xc - -Wl,--dynamic-linker=/lib/none.so")
    result = held.caller.call("Jobs/Run", argv=["./a.out"], sandbox=held.key)
    assert "loader" in result.error.message
