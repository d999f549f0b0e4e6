/* blame.h: Combines how a program ended with what its judge said, into the result of one case. */
#pragma once
#include "workers/judge/protocol.h"

/* Describes how a judge's run ended. Exactly one of the first two is set. */
struct judge_ending {
    const struct judgement *judgement;
    const struct error *failure;
    bool is_first;     /* It ended before the program did. */
    bool is_timed_out; /* It reached one of its own time limits. */
    bool is_tests;
};

/* Whether a program that is still running no longer matters, so that it should be stopped. */
bool blame_is_settled(const struct judge_ending *ending);

/* Changes the program's result accordingly. */
void blame_assign(const struct judge_ending *ending, PbResult *result, struct arena *arena);
