#include "clients/cli/jobs/ending.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/error.h"
#include "proto/model/result.h"

#define SHELL_SEPARATORS " \t\n;|&<>()'\""
#define HINT_WORDS_MAX 256

static const struct limit {
    const char *verdict;
    const char *name;
    const char *option;
    size_t offset;
    /* This is NULL for a plain count. */
    char *(*format)(uint64_t quantity, char text[UNITS_TEXT_SIZE]);
    uint64_t unit;
    int exit_code;
} limits[] = {
    {VERDICT_WALL_LIMIT, "wall time", "--timeout", offsetof(PbLimits, wall_ms),
     units_format_duration, 1, EXIT_TIME_LIMIT},
    {VERDICT_CPU_LIMIT, "processor time", "--cpu-time", offsetof(PbLimits, cpu_ms),
     units_format_duration, 1, EXIT_TIME_LIMIT},
    {VERDICT_MEMORY_LIMIT, "memory", "--memory", offsetof(PbLimits, memory_mib), units_format_size,
     MIB, EXIT_OTHER_LIMIT},
    {VERDICT_TASK_LIMIT, "task", "--tasks", offsetof(PbLimits, tasks), NULL, 1, EXIT_OTHER_LIMIT},
    {VERDICT_DISK_LIMIT, "disk", "--disk", offsetof(PbLimits, disk_mib), units_format_size, MIB,
     EXIT_OTHER_LIMIT},
    {VERDICT_OUTPUT_LIMIT, "output", "--max-output", offsetof(PbLimits, output_kib),
     units_format_size, KIB, EXIT_OTHER_LIMIT},
};

/* Reports the limit that a job reached. If the result has an error, that error has already named
 * the limit, which may be a different one. */
static int limit_report(const struct limit *limit, const PbResult *result)
{
    uint32_t value = *(const uint32_t *)((const char *)result->limits + limit->offset);
    char text[UNITS_TEXT_SIZE];

    if (limit->format != NULL)
        limit->format(value * limit->unit, text);
    else
        snprintf(text, sizeof(text), "%u", value);
    log_line(result->error != NULL ? "Its %s limit is %s (%s). [%s]"
                                   : "The job reached its %s limit of %s (%s). [%s]",
             limit->name, text, limit->option, limit->verdict);
    return limit->exit_code;
}

static int compile_report(const PbStage *compile)
{
    fputs(compile->stdout, stderr);
    fputs(compile->stderr, stderr);
    log_line("The compiler ended with the verdict '%s'%s. [%s]", compile->verdict,
             compile->truncated ? ", and said more than is shown" : "", VERDICT_COMPILE_ERROR);
    return EXIT_FAILURE;
}

static void display_print(const PbDisplay *display)
{
    const char *text = display_format(display, "text/plain");

    if (text != NULL)
        puts(text);
    fflush(stdout);
    if (display != NULL && (text == NULL || display_format(display, "image/png") != NULL))
        log_line("The cell displayed more than text, which --json gives.");
}

void ending_print_cell(const PbCell *cell)
{
    for (size_t i = 0; i < cell->n_displays; i++)
        display_print(cell->displays[i]);
    display_print(cell->value);
    if (cell->exception != NULL)
        fprintf(stderr, "%s\n", cell->exception->traceback);
}

int ending_report(const PbResult *result)
{
    struct error error;

    for (size_t i = 0; i < result->n_network_denied && result->network_denied[i]->error != NULL;
         i++) {
        error_from_message(&error, result->network_denied[i]->error);
        error_log(&error);
    }

    if (result->enforced != NULL && text_equal(result->enforced->isolation, ISOLATION_NONE))
        log_line("The job ran unconfined, in the environment '%s'.", result->environment);
    if (!text_is_empty(result->processes_lost))
        log_line("The sandbox has its files, but lost its processes: %s.", result->processes_lost);
    if (result->error != NULL) {
        error_from_message(&error, result->error);
        error_log(&error);
        if (result->ending_case == 0 && !text_equal(result->verdict, VERDICT_DISK_LIMIT))
            return error_exit_code(&error);
    }
    if (result->compile != NULL && text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        return compile_report(result->compile);
    if (!text_is_empty(result->message)) {
        AUTO_ARENA struct arena *arena = arena_new();

        log_line("%s [%s]", text_shorten(arena, result->message, KIB), result->verdict);
    }
    if (result->total > 0 && result_is_judged(result))
        log_line("%u of %u cases passed.", result->passed, result->total);
    if (text_equal(result->verdict, VERDICT_WRONG_ANSWER))
        return EXIT_FAILURE;
    if (result->ending_case == PB_RESULT_ENDING_EXIT_CODE)
        return result->exit_code;
    if (result->ending_case == PB_RESULT_ENDING_SIGNAL) {
        log_line("The job was ended by signal %d (%s).", result->signal, strsignal(result->signal));
        return EXIT_SIGNALED(result->signal);
    }
    for (size_t i = 0; result->limits != NULL && i < COUNT_OF(limits); i++)
        if (text_equal(result->verdict, limits[i].verdict))
            return limit_report(&limits[i], result);

    log_line("The job ended with the verdict '%s'.", result->verdict);
    return text_equal(result->verdict, VERDICT_CANCELLED) ? EXIT_CANCELLED : EXIT_SANDGATE;
}

static const char *without_dot(const char *path)
{
    return text_starts_with(path, "./") ? path + strlen("./") : path;
}

static bool word_is_unsent_file(const PbJob *job, const char *word)
{
    static const char *const shared[] = {"/usr/", "/bin/", "/sbin/", "/lib", "/etc/", "/proc/"};
    struct stat facts;

    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if (text_starts_with(word, shared[i]))
            return false;
    for (size_t i = 0; i < job->n_files; i++)
        if (text_equal(without_dot(job->files[i]->path), without_dot(word)))
            return false;
    return stat(word, &facts) == 0 && S_ISREG(facts.st_mode);
}

void ending_hint_file(const PbJob *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char *rest = arena_string(arena, job->shell);
    char **words = NULL;
    size_t count = 0;

    for (size_t i = 0; i < job->n_argv + job->n_args; i++)
        ARENA_APPEND(arena, words, count, i < job->n_argv ? job->argv[i] : job->args[i]);
    while (rest != NULL && count < HINT_WORDS_MAX)
        ARENA_APPEND(arena, words, count, strsep(&rest, SHELL_SEPARATORS));

    for (size_t i = 0; i < count; i++) {
        if (word_is_unsent_file(job, words[i])) {
            log_line("'%s' is a local file, which the job cannot see. Send it with --file %s",
                     words[i], words[i]);
            return;
        }
    }
}
