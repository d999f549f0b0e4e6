"""The public names of this build, as lists of lines. Later releases may only add lines."""

import hashlib
import inspect
import json
import os
import re
import subprocess
import sys

from support.product import BUILD, PROJECT
from support.wire import schema

BASELINES = PROJECT / "tests/baselines"


def output(*argv):
    return subprocess.check_output(argv, text=True)


def source(path):
    return (PROJECT / path).read_text()


def library(site):
    path = BUILD / "clients/libsandgate.so"
    yield from re.findall(r"soname: \S+", output("readelf", "--dynamic", path))
    for line in output("nm", "--dynamic", "--defined-only", path).splitlines():
        yield f"symbol: {line.split()[-1]}"
    header = re.sub(r"/\*.*?\*/", "", source("clients/sandgate.h"), flags=re.DOTALL)
    for declaration in re.findall(r"^\w[^;{]*\);|SANDGATE_\w+ = \w+", header, re.MULTILINE):
        yield " ".join(declaration.split())


def flags(site):
    tables = json.loads((BUILD / "clients/manual/tables.json").read_text())
    for command in [{"name": "*", "options": tables["common"]}, *tables["commands"]]:
        yield command["name"]
        for option in command["options"]:
            yield f"{command['name']} --{option['name']}{' VALUE' if option['value'] else ''}"
            if option["letter"]:
                yield f"{command['name']} -{option['letter']} is --{option['name']}"


def errors(site):
    page = output(BUILD / "tests/catalogues", "errors")
    for code, category, retryable in re.findall(r"^\| `(\S+)` \| (\w+) \| (\w+)", page, re.M):
        yield f"{code} {category} {'retryable' if retryable == 'yes' else 'final'}"


def http_routes(site):
    table = source("broker/listeners/http/routes.c")
    for path, verb in re.findall(r'\{"(/[^"]*)", EVHTTP_REQ_(\w+)', table):
        yield f"{verb} {path}"
    for call in output(BUILD / "tests/catalogues", "calls").splitlines():
        yield f"POST /sandgate.v1.{call.split()[0]}"


def keys_of(message, prefix):
    for field in message.fields:
        inner = field.message_type
        path = prefix + field.name
        if inner is not None and inner.GetOptions().map_entry:
            inner, path = inner.fields_by_name["value"].message_type, path + ".*"
        if inner is None or inner.name in ("Duration", "Size", "NameSet"):
            yield path
        else:
            yield from keys_of(inner, path + ".")


def config_keys(site):
    return keys_of(schema().message("Config").DESCRIPTOR, "")


def words(site):
    """The values that policies grant and that programs match on."""
    headers = "".join(path.read_text() for folder in ("authz", "proto")
                      for path in (PROJECT / folder).rglob("*.h"))
    for kind, word in re.findall(r'#define (ROUTE|TOOL|VERDICT)_\w+ "(.+)"', headers):
        yield f"{kind.lower()} {word}"


def metrics(site):
    text = site.caller().call("Admin/GetMetrics").text
    return re.findall(r"^# TYPE (.*)", text, re.MULTILINE)


def mcp_tools(site):
    requests = [{"method": "initialize", "params": {"protocolVersion": "2025-11-25"}},
                {"method": "tools/list"}]
    lines = "".join(json.dumps({"jsonrpc": "2.0", "id": number, **request}) + "\n"
                    for number, request in enumerate(requests))
    answer = json.loads(site.output("mcp", stdin=lines.encode()).splitlines()[-1])
    for tool in answer["result"]["tools"]:
        arguments = tool["inputSchema"]
        yield f"{tool['name']} requires {sorted(arguments.get('required', []))}"
        for name, argument in arguments["properties"].items():
            yield f"{tool['name']} {name} {argument['type']}"


def python_names(site):
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # As e2e/python needs it.
    sys.path.append(str(PROJECT / "clients/python"))
    import sandgate

    for name in sandgate.__all__:
        kind = getattr(sandgate, name)
        yield name
        inherited = dir(Exception) if issubclass(kind, Exception) else []
        for member in {*dir(kind), *getattr(kind, "__dataclass_fields__", ())} - {*inherited}:
            if not member.startswith("_"):
                yield f"{name}.{member}"
                yield from (f"{name}.{member}({parameter})"
                            for parameter in parameters_of(getattr(kind, member, None)))


def parameters_of(member):
    found = inspect.signature(member).parameters.values() if inspect.isfunction(member) else []
    return [parameter.name for parameter in found
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            and parameter.name != "self"]


def migrations(site):
    """Stores have already been through these, so a change needs a further migration."""
    text = source("broker/store/sql/migrations.c")
    for name, body in re.findall(r"#define (\w*TABLES_\d+)((?:.*\\\n)*.*)", text):
        statements = re.sub(r'[\s\\"]', "", body)
        yield f"{name} {hashlib.sha256(statements.encode()).hexdigest()}"


LISTS = [library, flags, errors, http_routes, config_keys, words, metrics, mcp_tools, python_names,
         migrations]


def path_of(lister):
    return BASELINES / f"{lister.__name__}.txt"


def missing(lister, present):
    return sorted(set(path_of(lister).read_text().splitlines()) - set(present))
