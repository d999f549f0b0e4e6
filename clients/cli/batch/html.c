/* This file writes the HTML report, which is a single page with no scripts and no external
 * resources. */
#include <sys/param.h>

#include "base/string_list.h"
#include "base/text.h"
#include "clients/cli/batch/markup.h"
#include "clients/cli/batch/report.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"

#define FAILURES_MAX 1000

/* These are the dimensions of the plots, in pixels. */
#define PLOT_WIDTH 720
#define LABEL_WIDTH 150
#define BAR_WIDTH_MAX 480
#define ROW_HEIGHT 24

/* The histogram's first bin is 1 ms wide, and each later one is twice as wide as the one before. */
#define BIN_COUNT 24

static const char page_start[] = "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                                 "<meta name=\"viewport\" content=\"width=device-width\">\n"
                                 "<meta http-equiv=\"Content-Security-Policy\" "
                                 "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                                 "<style>\n"
                                 ":root { color-scheme: light dark }\n"
                                 "body { font: 15px/1.5 system-ui, sans-serif; max-width: 760px; "
                                 "margin: 2em auto; padding: 0 1em }\n"
                                 "svg { max-width: 100%; fill: currentColor; font-size: 13px }\n"
                                 "pre { background: #8882; padding: .6em; overflow-x: auto }\n"
                                 "summary { cursor: pointer; overflow-wrap: anywhere }\n"
                                 "</style>\n";

static bool failure_write(FILE *file, const PbResult *result, size_t written)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (text_equal(result->verdict, VERDICT_OK) || written == FAILURES_MAX)
        return false;

    fputs("<details><summary><b>", file);
    markup_write(file, markup_name(result, arena));
    fputs("</b> ", file);
    markup_write(file, markup_reason(result, arena));
    fputs("</summary>", file);
    for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
        if (text_is_empty(markup_output(result, stream)))
            continue;
        fprintf(file, "%s<pre>\n", stream_name(stream));
        markup_write(file, markup_output(result, stream));
        fputs("</pre>", file);
    }
    fputs("</details>\n", file);
    return true;
}

static void plot_start(FILE *file, const char *heading, size_t row_count)
{
    fprintf(
        file,
        "<h2>%s</h2>\n<svg role=\"img\" aria-label=\"%s\" width=\"%d\" viewBox=\"0 0 %d %zu\">\n",
        heading, heading, PLOT_WIDTH, PLOT_WIDTH, row_count * ROW_HEIGHT);
}

static void bar_write(FILE *file, size_t row, const char *label, size_t count, size_t count_max,
                      const char *colour)
{
    size_t top = row * ROW_HEIGHT;
    size_t baseline = top + ROW_HEIGHT * 2 / 3;
    size_t width = (count * BAR_WIDTH_MAX + count_max - 1) / MAX(count_max, 1);

    fprintf(file, "<text x=\"%d\" y=\"%zu\" text-anchor=\"end\">", LABEL_WIDTH - 8, baseline);
    markup_write(file, label);
    fprintf(file, "</text><rect x=\"%d\" y=\"%zu\" width=\"%zu\" height=\"%d\" fill=\"%s\"/>",
            LABEL_WIDTH, top + 3, width, ROW_HEIGHT - 6, colour);
    fprintf(file, "<text x=\"%zu\" y=\"%zu\">%zu</text>\n", LABEL_WIDTH + width + 6, baseline,
            count);
}

static void verdicts_plot(FILE *file, const struct scores *scores)
{
    size_t count = 0;

    while (count < VERDICTS_MAX && scores->verdicts[count].count > 0)
        count++;

    plot_start(file, "Jobs by verdict", count);
    for (size_t i = 0; i < count; i++)
        bar_write(file, i, scores->verdicts[i].verdict, scores->verdicts[i].count,
                  scores->verdicts[0].count,
                  text_equal(scores->verdicts[i].verdict, VERDICT_OK) ? "#2a9d8f" : "#e76f51");
    fputs("</svg>\n", file);
}

static size_t bin_of(float wall_ms)
{
    size_t bin = 0;

    while (bin < BIN_COUNT - 1 && wall_ms >= (float)(1U << bin))
        bin++;
    return bin;
}

static void times_plot(FILE *file, const struct scores *scores, struct arena *arena)
{
    size_t first = bin_of(scores->walls_ms[0]);
    size_t last = bin_of(scores->walls_ms[scores->wall_count - 1]);
    size_t counts[BIN_COUNT] = {0};
    size_t count_max = 0;

    for (size_t i = 0; i < scores->wall_count; i++)
        counts[bin_of(scores->walls_ms[i])]++;
    for (size_t bin = first; bin <= last; bin++)
        count_max = MAX(count_max, counts[bin]);

    plot_start(file, "Jobs by wall time", last - first + 1);
    for (size_t bin = first; bin <= last; bin++)
        bar_write(file, bin - first, arena_format(arena, "%u to %u ms", (1U << bin) / 2, 1U << bin),
                  counts[bin], count_max, "#457b9d");
    fputs("</svg>\n", file);
}

static void page_write(FILE *file, const struct scores *scores, const char *title, size_t written)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list lines = scores_describe(scores, arena);

    fprintf(file, "%s<title>", page_start);
    markup_write(file, title);
    fputs("</title>\n<h1>", file);
    markup_write(file, title);
    fprintf(file, "</h1>\n<p>%zu of %zu jobs passed.", scores->passed, scores->count);
    for (size_t i = 0; i < lines.count; i++) {
        fputs("<br>\n", file);
        markup_write(file, lines.items[i]);
    }
    fputs("</p>\n", file);

    verdicts_plot(file, scores);
    if (scores->wall_count > 0)
        times_plot(file, scores, arena);
    if (written > 0)
        fputs("<h2>Jobs that did not pass</h2>\n", file);
    if (written < scores->count - scores->passed)
        fprintf(file, "<p>These are the first %zu. The results file has all of them.</p>\n",
                written);
}

const struct report_form html_form = {failure_write, page_write, "</html>\n"};
