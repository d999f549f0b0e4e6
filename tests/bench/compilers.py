"""Distinct C++, Java and Go programs, beside their plain toolchains with one process a core."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import summary
from batch import CORES, jobs_write, seconds_of
from rig import BUILD, ROUNDS, broker, sandgate

WARM_UP_SECONDS = 600
# Each program has its own number in place of SEED, so that no compilation is reused.
SEEDS = itertools.count(1000)

CPP = """#include <bits/stdc++.h>
using namespace std;
int main() {
    vector<long long> values;
    for (int i = 1; i <= 1000; i++) values.push_back(i * SEEDLL % 997);
    sort(values.begin(), values.end());
    map<long long, int> counts;
    for (long long value : values) counts[value % 10]++;
    cout << values[500] << ' ' << counts.size() << endl;
}
"""
JAVA = """import java.util.*;
public class Main {
    public static void main(String[] arguments) {
        List<Long> values = new ArrayList<>();
        for (int i = 1; i <= 1000; i++) values.add(i * SEEDL % 997);
        Collections.sort(values);
        Map<Long, Integer> counts = new TreeMap<>();
        for (long value : values) counts.merge(value % 10, 1, Integer::sum);
        System.out.println(values.get(500) + " " + counts.size());
    }
}
"""
GO = """package main
import ("fmt"; "sort")
func main() {
    var values []int
    for i := 1; i <= 1000; i++ { values = append(values, i * SEED % 997) }
    sort.Ints(values)
    counts := map[int]int{}
    for _, value := range values { counts[value % 10]++ }
    fmt.Println(values[500], len(counts))
}
"""


@dataclass(frozen=True)
class Row:
    name: str
    language: str
    tool: str
    source: str
    code: str
    plain: str  # This compiles and runs the source, in a folder of its own.
    count: int
    target: float

    def programs(self, count: int) -> list[str]:
        return [self.code.replace("SEED", str(next(SEEDS))) for _ in range(count)]


# The plain compilers make the same code as Sandgate's, and plain Go has a warm cache.
ROWS = [
    Row("C++", "cpp", "g++", "main.cpp", CPP,
        "g++ -std=gnu++17 -O2 -pipe -o main main.cpp && ./main", 4 * CORES, 3),
    Row("Java", "java", "javac", "Main.java", JAVA, "javac Main.java && java -ea Main",
        4 * CORES, 1.5),
    Row("Go", "go", "go", "main.go", GO, 'go build -ldflags="-s -w" -o main main.go && ./main',
        16 * CORES, 0.9),
]


def plain_seconds(row: Row, count: int, folder: Path) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as parent:
        for number, code in enumerate(row.programs(count)):
            Path(parent, str(number)).mkdir()
            Path(parent, str(number), row.source).write_text(code)
        return seconds_of(f"export GOCACHE={folder}/go-cache CGO_ENABLED=0; ls -d {parent}/* | "
                          f"xargs -P {CORES} -I @ sh -c 'cd @ && {row.plain}'")


def sandgate_seconds(row: Row, count: int, folder: Path) -> float:
    jobs = jobs_write(folder / "jobs",
                      [{"language": row.language, "code": code} for code in row.programs(count)])
    return seconds_of(f"{BUILD}/sandgate batch {jobs} 2>&1 >/dev/null | grep '{count} ok'")


def warm_up(row: Row, folder: Path) -> float:
    """Send jobs until the worker has built its cache, and give the seconds that this took."""
    source = folder / row.source
    started = time.monotonic()
    while time.monotonic() - started < WARM_UP_SECONDS:
        source.write_text(row.programs(1)[0])
        result = json.loads(sandgate("run", "--json", "--lang", row.language, str(source)))
        if result["compile"]["usage"].get("warm"):
            return time.monotonic() - started
    sys.exit(f"The cache of {row.language} was not built.")


def compare(row: Row, folder: Path) -> bool:
    cold_seconds = warm_up(row, folder)
    plain_seconds(row, 1, folder)
    rounds = [(sandgate_seconds(row, row.count, folder), plain_seconds(row, row.count, folder))
              for _ in range(ROUNDS)]
    ours, plain = (row.count / statistics.median(seconds) for seconds in zip(*rounds))
    print(f"{row.language}: {ours:.2f} programs/s once warm, after {cold_seconds:.0f} s; "
          f"{plain:.2f} with: {row.plain}")
    return summary.compare(f"Distinct {row.name} programs", f"plain {row.tool}", ours / plain,
                           row.target)


def go_settings() -> str:
    """Give Sandgate the Go that is on PATH, which may be newer than the system's."""
    if shutil.which("go") is None:
        return ""
    root, version = subprocess.check_output(["go", "env", "GOROOT", "GOVERSION"],
                                            text=True).splitlines()
    print(f"Both sides use {version}, from {root}")
    return f"languages: {{go: {{runtime: '{root}'}}}}"


def run() -> list[bool]:
    for row in ROWS:
        if shutil.which(row.tool) is None:
            print(f"{row.language} is left out, since {row.tool} is not on PATH")
    with broker(go_settings()):
        folder = Path(os.environ["SANDGATE_CONFIG"]).parent
        return [compare(row, folder) for row in ROWS if shutil.which(row.tool) is not None]
