"""Print a shell's completion for sandgate.

Usage: completion.py TABLES bash|zsh|fish
"""

import shlex
import sys
from pathlib import Path

from command_tables import Option, Tables, load

PATH_VALUES = ("FILE", "DIR", "LOCAL")


def next_words(tables: Tables) -> dict[str, dict[str, str]]:
    """For "" and each word such as "token": the words that may follow, with their summaries."""
    found: dict[str, dict[str, str]] = {"": {}}
    for command in tables.commands:
        group, _, word = command.name.rpartition(" ")
        found.setdefault(group, {})[word] = command.summary
        if group:
            found[""][group] = ", ".join(found[group])
    return found


def rows(tables: Tables) -> dict[str, list[tuple[str, str]]]:
    """What may follow each command or part of one: a word, and what it does."""
    def described(options: list[Option]) -> list[tuple[str, str]]:
        return [(f"--{option.name}", option.help) for option in options + tables.common]

    found = {start: [*words.items(), *described([])] for start, words in next_words(tables).items()}
    found[""].append(("--version", "print the version"))
    return found | {command.name: described(command.options) for command in tables.commands}


def with_values(tables: Tables, are_paths: bool) -> list[str]:
    """Patterns for "COMMAND:OPTION", for the options whose value is a path, or is not."""
    owners = [("*", tables.common)]
    owners += [(command.name, command.options) for command in tables.commands]
    return [f"{owner}:{spelling}".replace(" ", "_") for owner, options in owners
            for option in options for spelling in option.spellings
            if option.value and option.value.startswith(PATH_VALUES) == are_paths]


def case_arms(shell: str, tables: Tables) -> str:
    arms = []
    for start, offers in rows(tables).items():
        label = shlex.quote(start.replace(" ", "_"))
        if shell == "bash":
            arms.append(f"    {label}) offers=({' '.join(word for word, _ in offers)}) ;;")
        elif shell == "zsh":
            words = shlex.join(f"{word}:{text}" for word, text in offers)
            arms.append(f"    {label}) offers=({words}) ;;")
        else:
            words = shlex.join(part.replace("\\", "\\\\") for offer in offers for part in offer)
            arms.append(f"        case {label}\n            printf '%s\\t%s\\n' {words}")
    return "\n".join(arms)


def script(shell: str, tables: Tables) -> str:
    def patterns(items: list[str]) -> str:
        return shlex.join(items) if shell == "fish" else "|".join(items)

    text = Path(__file__).with_name(f"completion.{shell}.in").read_text(encoding="utf-8")
    for name, value in {"GROUPS": patterns([group for group in next_words(tables) if group]),
                        "PATH_OPTIONS": patterns(with_values(tables, True)),
                        "OTHER_OPTIONS": patterns(with_values(tables, False)),
                        "OFFERS": case_arms(shell, tables)}.items():
        text = text.replace(f"@{name}@", value)
    return text


if __name__ == "__main__":
    sys.stdout.buffer.write(script(sys.argv[2], load(sys.argv[1])).encode())
