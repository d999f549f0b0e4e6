"""The rate of jobs through gRPC and HTTP, beside NNG. h2load is the client of the first two."""

import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from rig import ROUNDS, broker, free_port, judge, measure

COUNT = 1000
IN_FLIGHT = 32
SHARE_TARGET = 0.8
JSON_JOB = b'{"argv": ["/bin/true"]}'
# The prefix of a gRPC message, and then a Job with that one argument.
GRPC_JOB = b"\0\0\0\0\x0b" b"\x12\x09/bin/true"


def load(port: int, body: bytes, options: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        report = subprocess.check_output(
            ["h2load", f"--requests={COUNT}", f"--data={folder}/body", *options,
             f"--header=authorization: Bearer {os.environ['SANDGATE_TOKEN'].strip()}",
             f"http://127.0.0.1:{port}/sandgate.v1.Jobs/Run"], text=True)
    found = re.search(rf"([\d.]+) req/s.* {COUNT} 2xx.*\((\d+)\) data", report, re.DOTALL)
    # A refusal over gRPC is a 200 too, but has no message.
    assert found is not None and int(found.group(2)) > COUNT * 100, report
    return float(found.group(1))


def run() -> list[bool]:
    grpc, http = free_port(), free_port()
    with broker(f"listen: {{grpc: '127.0.0.1:{grpc}', http: '127.0.0.1:{http}'}}"):
        rounds = [(
            measure("run", COUNT, IN_FLIGHT, ["/bin/true"])[1],
            load(grpc, GRPC_JOB, [f"-m{IN_FLIGHT}", "--header=content-type: application/grpc"]),
            load(http, JSON_JOB, ["--h1", f"--clients={IN_FLIGHT}"]),
        ) for _ in range(ROUNDS)]
    over_nng, over_grpc, over_http = (float(statistics.median(rates)) for rates in zip(*rounds))
    print(f"jobs/s over NNG {over_nng:.0f}, gRPC {over_grpc:.0f}, HTTP {over_http:.0f}")
    return [judge(f"{name}, share of NNG's rate", f"{rate / over_nng:.2f}", f"{SHARE_TARGET}",
                  rate >= SHARE_TARGET * over_nng)
            for name, rate in (("gRPC", over_grpc), ("HTTP", over_http))]
