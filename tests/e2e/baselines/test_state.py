"""The state folder of each release is found whole by today's programs."""

import json
import lzma
import shutil

import pytest

from baselines import state
from baselines.surface import BASELINES
from support.wire import Refused

ARCHIVES = sorted(BASELINES.glob("state-*.tar.xz"))


def covers(now, then):
    """Equal, but for fields that have been added since."""
    if isinstance(then, dict):
        return all(key in now and covers(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(covers, now, then))
    return now == then


class Opened:
    """Each method checks one part. Their order matters, since some add to the state."""

    def __init__(self, site, answers):
        self.site, self.answers, self.secrets = site, answers, answers["secrets"]
        self.as_ci = {"token": self.secrets["ci"]}
        site.serve()

    def audit(self):
        then = self.answers["audit"]
        assert {record["outcome"] for record in then} == {"allowed", "denied"}
        assert covers(self.site.listing("audit", "--limit=500")[-len(then):], then)

    def jobs(self):
        assert covers(self.site.listing("jobs", **self.as_ci), self.answers["jobs"])

    def output(self):
        keyed, long, failed = (job["job_id"] for job in self.answers["jobs"][:-4:-1])
        logs = [self.site.command("logs", job, **self.as_ci) for job in (keyed, long, failed)]
        counted = b"".join(b"%d\n" % (number + 1) for number in range(state.LONG_COUNT))
        assert [(log.stdout, log.stderr) for log in logs] \
            == [(b"out\n", b"err\n"), (counted, b""), (b"\xff", b"")]

    def key(self):
        assert self.site.output(*state.KEYED_JOB, **self.as_ci).strip() \
            == self.answers["jobs"][-1]["job_id"]

    def queue(self):
        assert self.site.output("logs", "-f", self.answers["queued"],
                                token=self.secrets["late"]) == "run later\n"

    def tokens(self):
        assert covers(self.site.listing("token", "list"), self.answers["tokens"])
        assert "guest" in self.site.output("whoami", token=self.secrets["visitor"])
        assert "auth.invalid_token" in self.site.command("whoami", token=self.secrets["former"]).err

    def in_sandbox(self, text):
        return self.site.shell(text, "--sandbox=work", **self.as_ci)

    def sandbox(self):
        assert covers(self.site.listing("sandbox", "list", **self.as_ci), self.answers["sandboxes"])
        assert self.in_sandbox("echo $KEPT; cat link") == "yes\nsecond\n"

    def checkpoint(self):
        self.site.output("sandbox", "restore", "work", "1", **self.as_ci)
        assert self.in_sandbox("cat link; stat -c %a d/f; ls") == "first\n751\nd\nlink\n"

    def upload(self):
        self.site.caller(**self.as_ci).call("Sandboxes/Upload", sandbox="work", path="sent",
                                            stored=True)
        assert self.in_sandbox("cat sent") == "uploaded\n"

    def profile(self):
        """It runs only if the confirmation's fingerprint and the program's approval still hold."""
        assert self.site.output("run", "--profile=build", "--cwd", self.site.home / "etc/project",
                                "--", "greet", **self.as_ci) == "hello world\nconfirmed\n"

    def faulty_parts(self):
        for part in PARTS:
            try:
                getattr(self, part)()
            except (AssertionError, Refused):
                yield part


PARTS = ["audit", "jobs", "output", "key", "queue", "tokens", "sandbox", "checkpoint", "upload",
         "profile"]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_is_whole(account_site, archive):
    opened = Opened(account_site, state.unpack(account_site, archive))
    for part in PARTS:
        getattr(opened, part)()


def test_damage_to_each_part_is_noticed(site):
    answers = state.unpack(site, ARCHIVES[0])
    for statement in [
        "DELETE FROM audit WHERE outcome = 'denied'",
        "UPDATE jobs SET key = NULL, created_ms = 1",
        "DELETE FROM jobs WHERE finished_ms IS NULL",
        "UPDATE tokens SET is_revoked = 0",
        "DELETE FROM uploads",
    ]:
        site.query(statement)
    shutil.rmtree(site.state / "data/spool")
    next(site.state.glob("held/*/*/home/link")).unlink()
    next(site.state.glob("held/*/*/checkpoints/1")).unlink()
    (site.state / "host/executables.json").unlink()
    assert list(Opened(site, answers).faulty_parts()) == PARTS


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_every_format_in_it_has_a_version(site, archive):
    state.unpack(site, archive)
    assert site.query("PRAGMA user_version")[0]["user_version"] >= 1
    assert site.config.read_text().startswith("schema_version: ")
    assert next(site.state.glob("held/*/shelf")).read_text().split()[0].isdigit()
    # A Snapshot's first field is its version, which protobuf leaves out if it is zero.
    assert next(site.state.glob("held/*/*/checkpoints/1")).read_bytes().startswith(b"\x08")
    for name in "confirmations", "executables":
        assert json.loads((site.state / f"host/{name}.json").read_text())["version"] >= 1


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_holds_no_path_of_its_maker(archive):
    content = lzma.decompress(archive.read_bytes())
    assert state.HOME_MARK.encode() in content and b"sandgate-test-" not in content


@pytest.mark.both_stores
def test_the_first_format_keeps_its_rows_and_gains_an_inbox(site):
    """Long output and a sandbox's files are left out, since each kind of store finds them in its
    own way."""
    answers = state.unpack(site, BASELINES / "state-0.1.0.tar.xz")
    if site.store_url is not None:
        state.move_to_postgres(site)
    opened = Opened(site, answers)
    for part in "audit", "jobs", "key", "queue", "tokens":
        getattr(opened, part)()
    assert covers(site.listing("sandbox", "list", **opened.as_ci), answers["sandboxes"])
    holder, entry = {"queue": "q", "id": "h", "place": "p"}, {"key": "k", "record": b"r"}
    site.caller().call("Inbox/Add", holder=holder, entry=entry)
    assert site.caller().call("Inbox/Claim", holder=holder).entries[0].record == b"r"
