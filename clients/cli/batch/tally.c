#include "clients/cli/batch/tally.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "clients/cli/command.h"

#define BAR_WIDTH 24
#define REDRAW_MS 100

void tally_done(struct tally *tally)
{
    scores_done(&tally->scores);
    for (size_t i = 0; i < TALLY_REPORT_COUNT; i++)
        report_done(&tally->reports[i]);
}

void tally_start(struct tally *tally, size_t total, bool has_bar)
{
    tally->total = total;
    tally->has_bar = has_bar;
    tally->started_ms = clock_steady_ms();
}

static double elapsed_seconds(const struct tally *tally)
{
    return (double)MAX(clock_steady_ms() - tally->started_ms, 1) / SECOND_MS;
}

static double rate_of(const struct tally *tally)
{
    return (double)(tally->scores.count - tally->earlier) / elapsed_seconds(tally);
}

static void bar_draw(const struct tally *tally)
{
    size_t done = tally->scores.count;
    double rate = rate_of(tally);
    char bar[BAR_WIDTH + 1] = "";

    if (tally->total < done) {
        fprintf(stderr, LINE_ERASE "%zu done, %.0f/s", done, rate);
        return;
    }

    long left = (long)((double)(tally->total - done) / rate);
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', done * BAR_WIDTH / tally->total);
    fprintf(stderr, LINE_ERASE "[%s] %zu/%zu, %.0f/s, %ld:%02ld left", bar, done, tally->total,
            rate, left / 60, left % 60);
}

static void result_count(struct tally *tally, const PbResult *result)
{
    scores_add(&tally->scores, result);
    for (size_t i = 0; i < TALLY_REPORT_COUNT; i++)
        report_add(&tally->reports[i], result);
}

void tally_add_earlier(struct tally *tally, const PbResult *result)
{
    result_count(tally, result);
    tally->earlier++;
}

void tally_add(struct tally *tally, const PbResult *result)
{
    result_count(tally, result);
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

void tally_summarize(struct tally *tally)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct scores *scores = &tally->scores;
    const char *earlier =
        tally->earlier > 0
            ? arena_format(arena, ", %zu of them from before, the rest", tally->earlier)
            : "";
    const char *counts = "";

    scores_settle(scores);
    for (size_t i = 0; i < VERDICTS_MAX && scores->verdicts[i].count > 0; i++)
        counts = arena_format(arena, "%s%s %zu %s", counts, i > 0 ? "," : ":",
                              scores->verdicts[i].count, scores->verdicts[i].verdict);

    tally_hide_bar(tally);
    log_line("%zu %s%s in %.1f s (%.0f/s)%s.", scores->count, scores->count == 1 ? "job" : "jobs",
             earlier, elapsed_seconds(tally), rate_of(tally), counts);
    if (tally->total > scores->count)
        log_line("%zu more were not run.", tally->total - scores->count);

    struct words lines = scores_describe(scores, arena);
    for (size_t i = 0; i < lines.count; i++)
        log_line("%s", lines.items[i]);
}
