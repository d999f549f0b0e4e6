#include "clients/cli/batch/batch_progress.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "clients/command/command.h"

#define BAR_WIDTH 24
#define REDRAW_MS 100

void batch_progress_done(struct batch_progress *progress)
{
    scores_done(&progress->scores);
    for (size_t i = 0; i < BATCH_PROGRESS_REPORT_COUNT; i++)
        report_done(&progress->reports[i]);
}

void batch_progress_start(struct batch_progress *progress, size_t total, bool has_bar)
{
    progress->total = total;
    progress->has_bar = has_bar;
    progress->started_ms = clock_steady_ms();
}

static double elapsed_seconds(const struct batch_progress *progress)
{
    return (double)MAX(clock_steady_ms() - progress->started_ms, 1) / SECOND_MS;
}

static double rate_of(const struct batch_progress *progress)
{
    return (double)(progress->scores.count - progress->earlier) / elapsed_seconds(progress);
}

static void bar_draw(const struct batch_progress *progress)
{
    size_t done = progress->scores.count;
    double rate = rate_of(progress);
    char bar[BAR_WIDTH + 1] = "";

    if (progress->total < done) {
        fprintf(stderr, LINE_ERASE "%zu done, %.0f/s", done, rate);
        return;
    }

    long left = (long)((double)(progress->total - done) / rate);
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', done * BAR_WIDTH / progress->total);
    fprintf(stderr, LINE_ERASE "[%s] %zu/%zu, %.0f/s, %ld:%02ld left", bar, done, progress->total,
            rate, left / 60, left % 60);
}

static void result_count(struct batch_progress *progress, const PbResult *result)
{
    scores_add(&progress->scores, result);
    for (size_t i = 0; i < BATCH_PROGRESS_REPORT_COUNT; i++)
        report_add(&progress->reports[i], result);
}

void batch_progress_add_earlier(struct batch_progress *progress, const PbResult *result)
{
    result_count(progress, result);
    progress->earlier++;
}

void batch_progress_add(struct batch_progress *progress, const PbResult *result)
{
    result_count(progress, result);
    if (progress->has_bar && clock_steady_ms() - progress->drawn_ms >= REDRAW_MS) {
        progress->drawn_ms = clock_steady_ms();
        bar_draw(progress);
    }
}

void batch_progress_hide_bar(struct batch_progress *progress)
{
    if (progress->drawn_ms != 0)
        fputs(LINE_ERASE, stderr);
    progress->drawn_ms = 0;
}

void batch_progress_summarize(struct batch_progress *progress)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct scores *scores = &progress->scores;
    const char *earlier =
        progress->earlier > 0
            ? arena_format(arena, ", %zu of them from before, the rest", progress->earlier)
            : "";
    const char *counts = "";

    scores_settle(scores);
    for (size_t i = 0; i < VERDICTS_MAX && scores->verdicts[i].count > 0; i++)
        counts = arena_format(arena, "%s%s %zu %s", counts, i > 0 ? "," : ":",
                              scores->verdicts[i].count, scores->verdicts[i].verdict);

    batch_progress_hide_bar(progress);
    log_line("%zu %s%s in %.1f s (%.0f/s)%s.", scores->count, scores->count == 1 ? "job" : "jobs",
             earlier, elapsed_seconds(progress), rate_of(progress), counts);
    if (progress->total > scores->count)
        log_line("%zu more were not run.", progress->total - scores->count);

    struct string_list lines = scores_describe(scores, arena);
    for (size_t i = 0; i < lines.count; i++)
        log_line("%s", lines.items[i]);
}
