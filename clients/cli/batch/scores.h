/* scores.h: Adds up a batch's verdicts and times, and computes pass@k. A zeroed struct scores is
 * empty. */
#pragma once

#include "base/index.h"
#include "base/string_list.h"
#include "proto/schema.h"

#define VERDICTS_MAX 32
#define PASS_AT_MAX 16

struct scores {
    /* The caller sets these three if it wants pass@k. */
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
    float *walls_ms; /* These are the wall times of the jobs that were judged. */
    size_t wall_count;
    struct index by_label;
    struct group **groups;
    size_t group_count;
    size_t ungrouped;
};

void scores_done(struct scores *scores);

void scores_add(struct scores *scores, const PbResult *result);

/* Sorts the times, and sorts the verdicts by their counts. Call this after all results have been
 * added. */
void scores_settle(struct scores *scores);

/* Returns the lines of the summary that follow the counts. */
struct string_list scores_describe(const struct scores *scores, struct arena *arena);
