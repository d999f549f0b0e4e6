/* protocol.h: Says how a judge is given a case, and what its ending means. A *judge* is a checker,
 * an interactor or a job's hidden tests. */
#pragma once
#include "proto/model/job.h"

struct case_data {
    Bytes input;
    Bytes expected;
    Bytes output; /* This is only for a checker. */
};

struct judgement {
    char *verdict; /* It is NULL if the judge gave none, and `message` then says why. */
    char *message;
    uint32_t test_line;
    Bytes output; /* What a testlib interactor wrote for the checker. */
};

/* Adds the case's files, the arguments that name them, and the files to fetch. Returns what a
 * checker reads on its standard input. */
Bytes protocol_prepare(const PbJudge *judge, enum judge_role role, const struct case_data *data,
                       PbJob *job, bool is_on_image, struct arena *arena);

/* `ended` is the result of the judge's own run, with its standard error and its fetched files. The
 * judgement may point into it. `output` is what a checker was given to judge. */
struct judgement protocol_interpret(const PbJudge *judge, const PbLanguage *language,
                                    const PbResult *ended, Bytes output, struct arena *arena);
