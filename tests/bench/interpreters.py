"""Python jobs beside plain python3, which runs the same programs with one process for each core.

Every broker has the default settings. Each comparison starts with a run that is not counted, in
which the worker takes its snapshots.
"""

import gzip
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import summary
from batch import CORES, jobs_write, seconds_of
from python_root import python_root_fill
from rig import BUILD, PROJECT, ROUNDS, broker, sandgate

HUMAN_EVAL = PROJECT.parent / "shared/data/humaneval/HumanEval.jsonl.gz"
HUMAN_EVAL_COPIES = 5
HUMAN_EVAL_TARGET = 3
HIDDEN_TESTS_TARGET = 1.5
SCIENCE_COUNT = 24
SCIENCE_TARGET = 10
SCIENCE = """import numpy as np
import pandas as pd
frame = pd.DataFrame({{"key": np.arange(60) % {groups}, "value": np.arange(60)}})
assert frame.groupby("key")["value"].sum().sum() == 1770
"""


def plain_command(folder: Path, programs: list[str], python: str = "/usr/bin/python3") -> str:
    own = Path(tempfile.mkdtemp(dir=folder))
    for number, code in enumerate(programs):
        (own / f"{number}.py").write_text(code)
    return f"ls {own}/*.py | env -i xargs -P {CORES} -n 1 {python}"


def batch_command(folder: Path, programs: list[str], **fields: str) -> str:
    jobs = jobs_write(folder / "jobs",
                      [{"language": "python", "code": code, **fields} for code in programs])
    return f"{BUILD}/sandgate batch {jobs} 2>&1 >/dev/null | grep '{len(programs)} ok'"


def compare(name: str, commands: tuple[str, str], count: int, target: float) -> bool:
    seconds_of(commands[0])
    rounds = [tuple(map(seconds_of, commands)) for _ in range(ROUNDS)]
    ours, plain = (count / statistics.median(times) for times in zip(*rounds))
    print(f"{name}: {ours:.0f} programs/s, plain python3 {plain:.1f}")
    return summary.compare(name, "plain python3", ours / plain, target)


def compare_human_eval(folder: Path) -> list[bool]:
    if not HUMAN_EVAL.exists():
        print(f"HumanEval is left out, since it is not at {HUMAN_EVAL}")
        return []
    lines = gzip.decompress(HUMAN_EVAL.read_bytes()).splitlines()
    problems = [json.loads(line) for line in lines] * HUMAN_EVAL_COPIES
    programs = [f"{p['prompt']}{p['canonical_solution']}\n{p['test']}\ncheck({p['entry_point']})\n"
                for p in problems]
    count, plain = len(programs), plain_command(folder, programs)
    samples = jobs_write(folder / "samples", [
        {"task_id": p["task_id"], "completion": p["canonical_solution"]} for p in problems])
    evaluate = f"{BUILD}/sandgate eval {HUMAN_EVAL} {samples} 2>&1 >/dev/null | grep '{count} ok'"
    python_root_fill(folder / "root")
    subprocess.check_call(["/usr/bin/python3", "-m", "venv", "--without-pip", folder / "venv"])

    with broker():
        sandgate("image", "add", "small", str(folder / "root"), is_owner=True)
        verdicts = [
            compare("HumanEval", (batch_command(folder, programs), plain), count,
                    HUMAN_EVAL_TARGET),
            compare("HumanEval on an image",
                    (batch_command(folder, programs, profile="imaged"), plain), count,
                    HUMAN_EVAL_TARGET),
            compare("HumanEval with hidden tests", (evaluate, plain), count, HIDDEN_TESTS_TARGET),
        ]
    with broker(f"languages: {{python: {{runtime: {folder}/venv}}}}"):
        commands = (batch_command(folder, programs),
                    plain_command(folder, programs, f"{folder}/venv/bin/python3"))
        return [*verdicts, compare("HumanEval in a venv", commands, count, HUMAN_EVAL_TARGET)]


def compare_science(folder: Path) -> list[bool]:
    if subprocess.run(["/usr/bin/python3", "-c", "import pandas"], capture_output=True).returncode:
        print("NumPy and pandas are left out, since they are not installed")
        return []
    programs = [SCIENCE.format(groups=number + 1) for number in range(SCIENCE_COUNT)]
    with broker():
        commands = batch_command(folder, programs), plain_command(folder, programs)
        return [compare("NumPy and pandas", commands, SCIENCE_COUNT, SCIENCE_TARGET)]


def run() -> list[bool]:
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        return [*compare_human_eval(Path(name)), *compare_science(Path(name))]
