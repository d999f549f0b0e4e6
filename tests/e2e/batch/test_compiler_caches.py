"""Compilers' caches and reused compilations, with a compiler that runs the job's own shell text."""

import itertools
import json

import pytest

from support.product import ROLES, Daemon, wait_for

CACHE = "/.sandgate-cache"
NUMBERS = itertools.count()


def config_with(build="echo fixed > {build}/entry", names=("toy",), **cache):
    language = {"source": "main.toy", "compile": ["sh", "{source}", "{build}"], "reuse": True,
                "run": ["sh", "-c", "cat {build}/*"], "reuse_unless": ["CLOCK"],
                "cache": {"build": build, "after": 1, "exact": True, **cache}}
    return f"{ROLES}languages: {json.dumps(dict.fromkeys(names, language))}\n"


def toy(site, text, token=None, **job):
    """The result of a job whose compiler runs that text, and whose program prints its output."""
    job = {"language": "toy", "code": f"exec > $1/out\n{text}", **job}
    result = site.batch([job], token=token)[0]
    assert "compile" in result or "checker" in job, result
    return result


def distinct(site, text, **options):
    return toy(site, f"{text}\n# {next(NUMBERS)}", **options)


def is_warm(result):
    return result["compile"]["usage"].get("warm", False)


def is_reused(result):
    return result["compile"]["usage"].get("reused", False)


def warm_up(site, **options):
    wait_for(lambda: is_warm(distinct(site, "", **options)))


def stored(site):
    return sorted(site.state.glob("cache/compilers/*"))


def test_a_cache_is_built_only_once_it_is_missed_and_outlasts_its_worker(account_site):
    site = account_site
    broker = site.serve(config_with(after=3, env={"WARM": "yes"}))
    assert [is_warm(distinct(site, "")) for _ in range(2)] == [False, False]
    broker.stop()
    assert stored(site) == []

    broker = site.serve()
    warm_up(site)
    broker.stop()
    site.serve()
    result = distinct(site, f"cat {CACHE}/entry; echo $WARM")
    assert is_warm(result) and result["stdout"] == "fixed\nyes\n"
    assert len(stored(site)) == 1


def test_one_owner_can_neither_poison_a_cache_nor_leave_anything_in_it(account_site):
    site = account_site
    site.serve(config_with("{ echo fixed; ls /sandbox /tmp; env; } > {build}/entry",
                           links="/tmp/links"))
    first, second = site.token("agent", "first"), site.token("agent", "second")
    warm_up(site, token=first, env={"NOTE": "private"},
            files=[{"path": "private"}, {"path": "/tmp/private"}])

    attack = distinct(site, f"""
        for path in {CACHE}/entry {CACHE}/new /tmp/links/entry; do
            (echo private > $path) && echo wrote $path
        done
        chmod 666 {CACHE}/entry && echo changed
        rm {CACHE}/entry && echo removed
        rm /tmp/links/entry && echo private | tee /tmp/links/entry /tmp/links/new""", token=first)
    assert is_warm(attack) and attack["stdout"] == "private\n"

    seen = distinct(site, f"ls {CACHE}; ls /tmp/links; cat /tmp/links/entry", token=second)
    assert is_warm(seen) and seen["stdout"].startswith("entry\nentry\nfixed\n")
    assert "private" not in seen["stdout"]
    assert site.shell(f"test -e {CACHE} || echo absent") == "absent\n"


def test_a_cache_follows_its_inputs_and_the_languages_flags(site):
    header = site.write("toolchain/header", "old\n")
    config = config_with(f"cp {header} {{build}}/entry; echo {header}").replace(
        '"source"', f'"runtime": "{header.parent}", "source"')
    broker = site.serve(config)
    warm_up(site)
    outdated = stored(site)

    header.write_text("new\n")
    assert not is_warm(distinct(site, ""))
    warm_up(site)
    assert distinct(site, f"cat {CACHE}/entry")["stdout"] == "new\n"
    assert len(stored(site)) == 1 and stored(site) != outdated

    broker.stop()
    site.serve(config.replace('"source"', '"flags": ["-u"], "source"'))
    assert not is_warm(distinct(site, ""))


def test_only_a_silent_success_counts_unless_the_cache_is_exact(site):
    site.serve(config_with(exact=False, when="# [0-9]+$"))
    warm_up(site)
    for text in (f"test ! -e {CACHE}", f"test ! -e {CACHE} || echo warning >&2"):
        result = distinct(site, text)
        assert (result["verdict"], result["compile"].get("stderr", "")) == ("ok", "")
        assert not is_warm(result)
    assert is_warm(distinct(site, "", code_name="other.toy"))
    assert not is_warm(toy(site, "# This does not match."))
    for more in ({"env": {"A": "b"}}, {"files": [{"path": "vector"}]}, {"code_name": "stdio.h"}):
        assert not is_warm(distinct(site, "", **more))


def test_a_compiler_sees_a_profiles_folder_as_it_is_now(site):
    header = site.write("shared/header", "old\n")
    mounts = f"mounts: [{{path: {header.parent}}}]"
    site.write(site.config, f"{config_with(exact=False)}profiles: {{shared: {{{mounts}}}}}")
    site.output("policy", "confirm")
    site.serve()
    warm_up(site)
    for text in ("old\n", "new\n"):
        header.write_text(text)
        result = toy(site, f"cat {header}", profile="shared")
        assert (result["stdout"], is_warm(result), is_reused(result)) == (text, False, False)


def test_an_exact_cache_is_trusted_unless_it_may_have_caused_the_result(site):
    site.serve(config_with(repeat_if=["suspect"]))
    warm_up(site)
    assert is_warm(distinct(site, "echo wrong >&2; exit 1"))
    for text, more in (("echo suspect >&2; exit 1", {}), ("exit 1", {"env": {"A": "b"}}),
                       ("echo note >&2", {"env": {"A": "b"}}),
                       ("head -c 3M /dev/zero > /tmp/a", {"compile_limits": {"disk_mib": 1}})):
        result = distinct(site, f"if test -e {CACHE}; then {text}; fi", **more)
        assert (result["verdict"], result["compile"].get("stderr", "")) == ("ok", ""), text


def test_a_single_run_uses_a_cache_but_never_builds_one(site):
    site.write(site.config, config_with(after=2))
    code = site.write("main.toy", "echo > $1/out")
    assert not any(is_warm(site.result("--lang", "toy", code)) for _ in range(3))
    assert list(site.home.rglob("record")) == []

    broker = site.serve()
    warm_up(site)
    broker.stop()
    assert is_warm(site.result("--lang", "toy", code))


@pytest.mark.parametrize("path", [".cache", ".cache/sandgate/compilers", "state/cache"])
def test_no_profile_lets_a_job_write_to_the_caches(site, path):
    (site.home / path).mkdir(parents=True, mode=0o700)
    mount = {"path": str(site.home / path), "access": "read_write_delete"}
    site.write(site.config, f"schema_version: 1\nprofiles: {{default: {{mounts: [{mount}]}}}}")
    assert "root_protected" in site.command("policy", "confirm").err


@pytest.mark.parametrize("build, reason", [
    ("echo no such flag >&2; exit 1", "no such flag"),
    ("ln -s /etc {build}/link", "only folders and regular files"),
    ("head -c 3M /dev/zero > {build}/large", "does not fit in --compiler-cache"),
])
def test_a_cache_that_cannot_be_built_is_logged_and_jobs_go_on(site, build, reason):
    site.write(site.config, config_with(build))
    broker = Daemon(site, ["serve", "--slots=2", "--compiler-cache=2M"])
    broker.await_log("Ready")
    distinct(site, "")
    broker.await_log(reason)
    result = distinct(site, "echo still")
    assert (result["stdout"], is_warm(result), stored(site)) == ("still\n", False, [])
    assert broker.log.count("The compiler of toy starts cold") == 1


def test_the_budget_evicts_a_cache_but_never_one_that_is_in_use(site):
    names = ("toy", "other", "third")
    site.write(site.config, config_with("head -c 1500K /dev/zero > {build}/entry", names))
    broker = Daemon(site, ["serve", "--slots=3", "--compiler-cache=2M", "--drain-time=1ms"])
    broker.await_log("Ready")
    warm_up(site)
    first = stored(site)
    warm_up(site, language="other")
    second = stored(site)
    assert len(second) == 1 and second != first

    site.output("submit", "--lang", "other", site.write("slow.toy", "sleep 100"))
    wait_for(lambda: f":{second[0].stat().st_ino} " in open("/proc/locks").read())
    distinct(site, "", language="third")
    broker.await_log("does not fit")
    assert stored(site) == second


@pytest.mark.parametrize("cache, complaint", [
    ({"when": "("}, "'when'"), ({"links": "/usr/x"}, "outside /tmp"), ({"build": ""}, "a script"),
])
def test_a_wrong_cache_is_refused(site, cache, complaint):
    site.write(site.config, config_with(**cache))
    done = site.command("serve")
    assert done.returncode != 0 and "languages.toy.cache" in done.err and complaint in done.err


UNIQUE = "cat /proc/sys/kernel/random/uuid | tee /dev/stderr"


def test_a_compilation_is_reused_only_for_its_own_owner(site):
    site.serve(config_with(after=1000))
    first, second = site.token("agent", "first"), site.token("agent", "second")
    made = toy(site, UNIQUE, first)
    other = toy(site, UNIQUE, second)
    again = toy(site, UNIQUE, first, stdin="other input")
    assert [is_reused(result) for result in (made, other, again)] == [False, False, True]
    assert other["stdout"] != made["stdout"] == again["stdout"] == again["compile"]["stderr"]


def test_a_compile_error_is_reused_with_its_message(site):
    site.serve(config_with(after=1000))
    made, again = (toy(site, f"{UNIQUE}; exit 3") for _ in range(2))
    assert is_reused(again) and again["verdict"] == "compile_error"
    assert {**again["compile"], "usage": 0} == {**made["compile"], "usage": 0}


def test_a_compilation_that_could_differ_is_not_reused(site):
    folder = site.write("toolchain/header", "").parent
    site.serve(config_with(names=("toy", "hosted"), after=1000).replace(
        '"hosted": {', f'"hosted": {{"runtime": "{folder}", '))
    toy(site, UNIQUE, files=[{"path": "a", "content": "1"}])
    for more in ({"files": [{"path": "a", "content": "2"}]}, {"env": {"A": "b"}},
                 {"compile_limits": {"memory_mib": 100}}, {"code_name": "other.toy"}):
        job = {"files": [{"path": "a", "content": "1"}], **more}
        assert not is_reused(toy(site, UNIQUE, **job)), more
    for text, more in ((f"{UNIQUE} # CLOCK", {}), ("kill -9 $$", {}),
                       (UNIQUE, {"language": "hosted"}),
                       ("sleep 9", {"compile_limits": {"wall_ms": 50}})):
        assert not any(is_reused(toy(site, text, **more)) for _ in range(2)), text


def test_a_judge_that_does_not_compile_is_compiled_once_for_each_owner(site):
    site.serve(config_with(after=1000))
    first, second = site.token("agent", "first"), site.token("agent", "second")
    checker = {"language": "toy", "protocol": "testlib", "code": f"{UNIQUE}; exit 1"}
    job = {"checker": checker, "cases": [{"stdin": ""}]}
    made, again, other = (toy(site, "", token, **job)["error"]["message"]
                          for token in (first, first, second))
    assert "did not compile" in made and made == again != other
