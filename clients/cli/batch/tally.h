/* tally.h: how a batch is going: the progress bar on a terminal, and the summary at the end. */
#pragma once
#include "proto/schema.h"

#define VERDICTS_MAX 32

struct tally {
    size_t total; /* 0 if it is not known. */
    size_t done;
    size_t unjudged;
    size_t denied;
    int64_t started_ms;
    int64_t drawn_ms;
    bool has_bar;
    struct verdict_count {
        char verdict[32];
        size_t count;
    } verdicts[VERDICTS_MAX];
};

void tally_init(struct tally *tally, size_t total, bool has_bar);
void tally_add(struct tally *tally, const PbResult *result);

/* Takes the bar off the screen, so that a line can be printed. The next result draws it again. */
void tally_hide_bar(struct tally *tally);

void tally_summarize(struct tally *tally);
