/* scores.h: Adds up a batch's verdicts and times, and computes pass@k. A zeroed one is empty. */
#pragma once

#include "base/index.h"
#include "base/string_list.h"
#include "proto/schema.h"

#define VERDICTS_MAX 32
#define PASS_AT_MAX 16

struct scores {
    /* Set by the owner, if pass@k is wanted. */
    const char *group_label;
    uint32_t pass_at[PASS_AT_MAX];
    size_t pass_at_count;

    size_t count;
    size_t passed;
    size_t unjudged;
    size_t denied;
    struct verdict_count {
        char verdict[32];
        size_t count;
    } verdicts[VERDICTS_MAX];

    struct arena *arena;
    float *walls_ms; /* Of the judged ones. */
    size_t wall_count;
    struct index by_label;
    struct group **groups;
    size_t group_count;
    size_t ungrouped;
};

void scores_done(struct scores *scores);

void scores_add(struct scores *scores, const PbResult *result);

/* Call when all have been added. It sorts the times, and the verdicts by their counts. */
void scores_settle(struct scores *scores);

/* The lines of the summary that follow its counts. */
struct string_list scores_describe(const struct scores *scores, struct arena *arena);
