"""Jobs whose output is known beforehand, and which each write a line in a run log when they run."""

import dataclasses
import random

MARK_BYTES = 8


def marks_split(stdout):
    """The marks at its two ends, and what lies between them."""
    ends = (stdout[:MARK_BYTES], stdout[-MARK_BYTES:])
    return tuple(end.decode(errors="replace") for end in ends), stdout[MARK_BYTES:-MARK_BYTES]


@dataclasses.dataclass(frozen=True)
class Job:
    """It prints pieces of a count that no other job prints, and then its input.

    Each run draws a mark and prints it before and after, or a splice of two runs would look whole.
    """

    number: int
    piece_count: int
    piece_lines: int
    pause_seconds: float
    stdin_size: int
    retries: int
    is_attached: bool
    first_broker: int
    roams: bool  # Its caller turns to the other broker after every answer.

    @property
    def name(self):
        return f"job-{self.number}"

    @property
    def pieces(self):
        starts = (self.number * 10**6 + n * self.piece_lines for n in range(self.piece_count))
        return [range(start, start + self.piece_lines) for start in starts]

    @property
    def stdin(self):
        return random.Random(self.number).randbytes(self.stdin_size)

    @property
    def stdout(self):
        return b"".join(b"%d\n" % line for piece in self.pieces for line in piece) + self.stdin

    @property
    def stderr(self):
        return f"{self.name} is done\n".encode()

    def request(self, run_log):
        pause = f"; sleep {self.pause_seconds}; " if self.pause_seconds else "; "
        steps = [f"printf -v mark %0{MARK_BYTES}x $SRANDOM",
                 f"echo {self.name} $mark >> {run_log}",
                 "printf $mark",
                 pause.join(f"seq {piece[0]} {piece[-1]}" for piece in self.pieces),
                 *(["cat"] if self.stdin_size else []),
                 "printf $mark",
                 f"echo {self.name} is done >&2"]
        return {"id": self.name, "idempotency_key": self.name, "shell": "; ".join(steps),
                "retries": self.retries, "attached": self.is_attached,
                "stdin_open": self.stdin_size > 0}


def job_plan(chance, number, broker_count):
    is_slow = chance.random() < 0.2
    is_large = chance.random() < 0.15
    return Job(
        number=number,
        piece_count=3 if is_slow else 1,
        piece_lines=chance.randint(3000, 12_000) if is_large else chance.randint(1, 9),
        pause_seconds=round(chance.uniform(0.02, 0.2), 2) if is_slow else 0,
        stdin_size=chance.randint(1, 200_000) if chance.random() < 0.15 else 0,
        retries=chance.choice([0, 0, 1, 3]),
        is_attached=chance.random() < 0.3,
        first_broker=chance.randrange(broker_count),
        roams=chance.random() < 0.3,
    )


def jobs_plan(seed, count, broker_count):
    chance = random.Random(f"jobs {seed}")
    return [job_plan(chance, number, broker_count) for number in range(count)]
