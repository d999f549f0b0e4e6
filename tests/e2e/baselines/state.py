"""A small state folder as one release leaves it, packed with its configuration.

The archive has `state/`, `etc/` and `answers.json`, which is what that release said of the state.
"""

import contextlib
import json
import lzma
import os
import re
import sqlite3
import subprocess
import tarfile

from baselines.surface import BASELINES, source
from support import postgres
from support.product import NOBODY

CONFIG = """\
schema_version: 1
enforcement: best_effort
authorization:
  roles:
    agent: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}}
    guest: {sandbox: {allow: false}}
profiles:
  build:
    workspaces: [./project]
    executables: [greet]
    secrets: {NAME: {file: ./name}}
    resources: {memory: 1G, timeout: 10m}
"""
KEYED_JOB = ["submit", "-n", "--key=nightly", "--label=a=b", "--shell", "echo out; echo err >&2"]
LONG_COUNT = 30_000

# It stands for the folder that holds state/ and etc/, in the two stores that have paths.
HOME_MARK = "/@HOME@"

# Under a root worker, a held sandbox's files belong to this id, so it is part of the format.
HELD_ID = 0x7000_0000 + 2048

FAR_FUTURE_MS = 7_258_118_400_000  # The year 2200.
TENANCY_USED_MS_FIELD = 7


def enter(site):
    site.config = site.home / "etc/sandgate.yaml"
    site.environment["SANDGATE_CONFIG"] = str(site.config)


def paths_replace(site, old, new):
    for path in site.state.glob("host/*.json"):
        path.write_text(path.read_text().replace(old, new))


def host_fill(site):
    site.write(site.config, CONFIG)
    site.write("etc/project/note", "confirmed\n")
    site.write("etc/name", "world\n")
    program = site.write("etc/bin/greet", '#!/bin/sh\necho "hello $NAME"; cat note\n')
    program.chmod(0o755)
    site.output("policy", "confirm")
    site.output("executable", "approve", "greet", "--path", program)


def jobs_fill(site, token):
    site.wait(site.output(*KEYED_JOB, token=token).strip(), token=token)
    site.shell(f"seq {LONG_COUNT}", token=token)
    site.command("run", "--shell", "printf '\\377'; exit 3", token=token)
    site.command("run", "--timeout=50ms", "--", "sleep", "100", token=token)


def sandbox_fill(site, token):
    site.output("sandbox", "acquire", "work", "--env=KEPT=yes", token=token)
    site.shell("mkdir d; echo first > d/f; chmod 751 d/f; ln -s d/f link", "--sandbox=work",
               token=token)
    site.output("sandbox", "checkpoint", "work", token=token)
    site.shell("echo second > d/f", "--sandbox=work", token=token)
    site.caller(token).call("Sandboxes/Upload", sandbox="work", path="sent", content="uploaded\n")
    site.output("sandbox", "stop", "work", token=token)


def varint(number):
    low, rest = number & 0x7f, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def postdate(site):
    """Nothing may expire, however late the state is opened."""
    for table, column in ("jobs", "finished_ms"), ("audit", "at_ms"), ("uploads", "at_ms"):
        site.query(f"UPDATE {table} SET {column} = {FAR_FUTURE_MS} WHERE {column} IS NOT NULL")
    # Of two values for one field, protobuf takes the later.
    used = varint(TENANCY_USED_MS_FIELD << 3) + varint(FAR_FUTURE_MS)
    for row in site.query("SELECT number, record FROM sandboxes"):
        site.query(f"UPDATE sandboxes SET record = x'{(row['record'] + used).hex()}'"
                   f" WHERE number = {row['number']}")


def fill(site):
    """Returns the answers."""
    host_fill(site)
    broker = site.serve()
    secrets = {name: site.token(role, name) for name, role in
               {"ci": "agent", "late": "agent", "former": "agent", "visitor": "guest"}.items()}
    site.output("token", "revoke", "former")
    site.command("run", "--", "true", token=secrets["visitor"])
    jobs_fill(site, secrets["ci"])
    sandbox_fill(site, secrets["ci"])
    broker.stop()
    postdate(site)

    broker = site.serve(slots=0)
    answers = {
        "secrets": secrets,
        "audit": site.listing("audit", "--limit=500"),
        "tokens": site.listing("token", "list"),
        "jobs": site.listing("jobs", token=secrets["ci"]),
        "sandboxes": site.listing("sandbox", "list", token=secrets["ci"]),
        "queued": site.submit("cat; echo $WORD", "--env=WORD=later", stdin=b"run ",
                              token=secrets["late"]),
    }
    broker.stop()
    return answers


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def make(site):
    enter(site)
    site.write("answers.json", json.dumps(fill(site), indent=1))
    paths_replace(site, str(site.home), HOME_MARK)
    with contextlib.closing(sqlite3.connect(site.state / "data/sandgate.db")) as store:
        store.execute("VACUUM")

    version = site.output("--version").split()[-1]
    with tarfile.open(BASELINES / f"state-{version}.tar.xz", "w:xz") as archive:
        for name in "answers.json", "etc", "state":
            archive.add(site.home / name, name, filter=anonymous)


def homes_give_back(site):
    """As a backup that keeps owners would. Root in a narrow user namespace has only NOBODY."""
    for path in site.state.glob("held/*/*/home/**/*"):
        try:
            os.lchown(path, HELD_ID, HELD_ID)
        except OSError:
            os.lchown(path, NOBODY, NOBODY)


def unpack(site, path):
    """Returns the answers. The files belong to the site's account."""
    enter(site)
    tar = site.spawn(["tar", "-xp", "--no-same-owner", "-f-"], stdin=subprocess.PIPE)
    _, complaint = tar.communicate(lzma.decompress(path.read_bytes()))
    assert tar.returncode == 0, complaint
    paths_replace(site, HOME_MARK, str(site.home))
    if site.account is None and os.geteuid() == 0:
        homes_give_back(site)
    return json.loads((site.home / "answers.json").read_text())


def first_postgres_schema():
    """The statements of the first format, which tests/baselines/migrations.txt pins."""
    types = {"SERIAL": "BIGINT GENERATED ALWAYS AS IDENTITY", "TEXT": 'TEXT COLLATE "C"',
             "BYTES": "BYTEA"}
    bodies = re.findall(r"#define \w*TABLES_1\(.*?\)((?:.*\\\n)*.*)",
                        source("broker/store/sql/migrations.c"))
    parts = re.findall(r'"(?:\\.|[^"])*"|\w+', "".join(bodies))
    return "".join(types.get(part) or json.loads(part) for part in parts)


def postgres_literal(value):
    if value is None:
        return "NULL"
    text = f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
    return "'" + text.replace("'", "''") + "'"


def move_to_postgres(site):
    """Puts the rows of an unpacked store of the first format in the site's empty database."""
    statements = [first_postgres_schema(), "CREATE TABLE sandgate_format (version BIGINT NOT NULL)",
                  "INSERT INTO sandgate_format VALUES (1)"]
    path = site.state / "data/sandgate.db"
    with contextlib.closing(sqlite3.connect(path)) as store:
        for table in "jobs", "tokens", "sandboxes", "uploads", "audit":
            statements += [f"INSERT INTO {table} OVERRIDING SYSTEM VALUE"
                           f" VALUES ({', '.join(map(postgres_literal, row))})"
                           for row in store.execute(f"SELECT * FROM {table}")]
            statements.append(f"SELECT setval(pg_get_serial_sequence('{table}', 'number'),"
                              f" max(number)) FROM {table}")
    path.unlink()
    # In a shared store, each job and sandbox belongs to a broker. This one has stopped.
    statements += ["INSERT INTO brokers VALUES ('former', now() - interval '1 hour', '')",
                   "UPDATE jobs SET keeper = 'former'", "UPDATE sandboxes SET keeper = 'former'"]
    postgres.execute(site.store_url, ";".join(statements))
