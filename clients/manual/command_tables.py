"""The command tables, as tables.c prints them."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Option:
    name: str
    letter: str
    value: str
    help: str

    @property
    def spellings(self) -> list[str]:
        return ([f"-{self.letter}"] if self.letter else []) + [f"--{self.name}"]


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    details: str
    options: list[Option]


@dataclass
class Tables:
    version: str
    commands: list[Command]
    common: list[Option]


def load(path: str) -> Tables:
    tables = json.loads(Path(path).read_text(encoding="utf-8"))
    commands = [Command(row["name"], row["summary"], row["usage"], row["details"],
                        [Option(**option) for option in row["options"]])
                for row in tables["commands"]]
    common = [Option(**option) for option in tables["common"]]
    return Tables(tables["version"], commands,
                  [*common, Option("help", "h", "", "explain the command")])
