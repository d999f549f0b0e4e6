#include "clients/cli/batch/tally.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/cli/command.h"
#include "proto/result.h"

#define BAR_WIDTH 24
#define REDRAW_MS 100

void tally_init(struct tally *tally, size_t total, bool has_bar)
{
    *tally = (struct tally){.total = total, .started_ms = clock_steady_ms(), .has_bar = has_bar};
}

static double elapsed_seconds(const struct tally *tally)
{
    return (double)MAX(clock_steady_ms() - tally->started_ms, 1) / SECOND_MS;
}

static void bar_draw(const struct tally *tally)
{
    double rate = (double)tally->done / elapsed_seconds(tally);
    char bar[BAR_WIDTH + 1] = "";

    if (tally->total < tally->done) {
        fprintf(stderr, LINE_ERASE "%zu done, %.0f/s", tally->done, rate);
        return;
    }
    long left = (long)((double)(tally->total - tally->done) / rate);
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', tally->done * BAR_WIDTH / tally->total);
    fprintf(stderr, LINE_ERASE "[%s] %zu/%zu, %.0f/s, %ld:%02ld left", bar, tally->done,
            tally->total, rate, left / 60, left % 60);
}

void tally_add(struct tally *tally, const PbResult *result)
{
    struct verdict_count *entry = tally->verdicts;

    while (entry->count > 0 && entry < tally->verdicts + VERDICTS_MAX - 1 &&
           !text_equal(entry->verdict, result->verdict))
        entry++;
    text_copy(entry->verdict, sizeof(entry->verdict), result->verdict);
    entry->count++;

    tally->done++;
    tally->unjudged += !result_is_judged(result);
    tally->denied += text_equal(result->verdict, VERDICT_DENIED);
    if (tally->has_bar && clock_steady_ms() - tally->drawn_ms >= REDRAW_MS) {
        tally->drawn_ms = clock_steady_ms();
        bar_draw(tally);
    }
}

void tally_hide_bar(struct tally *tally)
{
    if (tally->drawn_ms != 0)
        fputs(LINE_ERASE, stderr);
    tally->drawn_ms = 0;
}

static int count_compare(const void *left, const void *right)
{
    const struct verdict_count *first = left;
    const struct verdict_count *second = right;

    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return strcmp(first->verdict, second->verdict);
}

void tally_summarize(struct tally *tally)
{
    AUTO_ARENA struct arena *arena = arena_new();
    double seconds = elapsed_seconds(tally);
    const char *counts = "";

    qsort(tally->verdicts, VERDICTS_MAX, sizeof(*tally->verdicts), count_compare);
    for (size_t i = 0; i < VERDICTS_MAX && tally->verdicts[i].count > 0; i++)
        counts = arena_format(arena, "%s%s %zu %s", counts, i > 0 ? "," : ":",
                              tally->verdicts[i].count, tally->verdicts[i].verdict);

    tally_hide_bar(tally);
    log_line("%zu %s in %.1f s (%.0f/s)%s.", tally->done, tally->done == 1 ? "job" : "jobs",
             seconds, (double)tally->done / seconds, counts);
    if (tally->total > tally->done)
        log_line("%zu more were not run.", tally->total - tally->done);
}
