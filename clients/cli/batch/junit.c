/* This file writes the JUnit report. A job that ran and did not pass is a failure, and a job that
 * could not be judged is an error. */
#include "base/clock.h"
#include "base/text.h"
#include "clients/cli/batch/markup.h"
#include "clients/cli/batch/report.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"

static void output_write(FILE *file, const char *element, const char *text)
{
    if (text_is_empty(text))
        return;

    fprintf(file, "<%s>", element);
    markup_write(file, text);
    fprintf(file, "</%s>", element);
}

static bool case_write(FILE *file, const PbResult *result, size_t written)
{
    AUTO_ARENA struct arena *arena = arena_new();

    fputs("<testcase classname=\"sandgate\" name=\"", file);
    markup_write(file, markup_name(result, arena));
    fprintf(file, "\" time=\"%.3f\">",
            result->usage != NULL ? result->usage->wall_ms / SECOND_MS : 0);

    if (!text_equal(result->verdict, VERDICT_OK)) {
        fprintf(file, "<%s type=\"", result_is_judged(result) ? "failure" : "error");
        markup_write(file, result->verdict);
        fputs("\" message=\"", file);
        markup_write(file, markup_reason(result, arena));
        fputs("\"/>", file);
        output_write(file, "system-out", markup_output(result, STREAM_STDOUT));
        output_write(file, "system-err", markup_output(result, STREAM_STDERR));
    }
    fputs("</testcase>\n", file);
    return true;
}

static void suite_write(FILE *file, const struct scores *scores, const char *title, size_t written)
{
    double total_ms = 0;

    for (size_t i = 0; i < scores->wall_count; i++)
        total_ms += scores->walls_ms[i];

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"", file);
    markup_write(file, title);
    fprintf(file, "\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\">\n",
            scores->count, scores->count - scores->passed - scores->unjudged, scores->unjudged,
            total_ms / SECOND_MS);
}

const struct report_form junit_form = {case_write, suite_write, "</testsuite>\n</testsuites>\n"};
