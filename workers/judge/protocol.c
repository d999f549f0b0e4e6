#include "workers/judge/protocol.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"
#include "proto/model/result.h"
#include "workers/judge/hidden_tests.h"

#define MESSAGE_BYTES_MAX KIB
#define FEEDBACK_FOLDER "feedback/"
/* The hidden tests exit with this code if they themselves are at fault. */
#define EXIT_TESTS_BROKEN 45

/* Any other exit code means that the judge itself has failed. */
static const struct {
    const char *protocol;
    int exit_code;
    char *verdict;
} exit_codes[] = {
    {PROTOCOL_TESTLIB, 0, VERDICT_OK},
    {PROTOCOL_TESTLIB, 1, VERDICT_WRONG_ANSWER},
    {PROTOCOL_TESTLIB, 2, VERDICT_WRONG_ANSWER}, /* The output has the wrong format. */
    {PROTOCOL_TESTLIB, 4, VERDICT_WRONG_ANSWER}, /* There is too much output. */
    {PROTOCOL_TESTLIB, 7, VERDICT_WRONG_ANSWER}, /* The output earns only points. */
    {PROTOCOL_TESTLIB, 8, VERDICT_WRONG_ANSWER}, /* The output ends too soon. */
    {PROTOCOL_KATTIS, 42, VERDICT_OK},
    {PROTOCOL_KATTIS, 43, VERDICT_WRONG_ANSWER},
    /* python/sandgate_run_tests.py has the same numbers. */
    {PROTOCOL_TESTS, 42, VERDICT_OK},
    {PROTOCOL_TESTS, 43, VERDICT_WRONG_ANSWER},
    {PROTOCOL_TESTS, 44, VERDICT_FAILED},
};

/* These runtimes exit with 1 or 2 when they crash, which testlib takes for a wrong answer. A crash
 * is recognized by the start of a line that they print. */
static const struct {
    const char *extension;
    const char *line_start;
} crash_signs[] = {
    {".py", "Traceback (most recent call last):"},
    {".py", "  File \"/"},
    {".java", "Exception in thread \""},
    {".kt", "Exception in thread \""},
    {".js", "Node.js v"},
    {".ts", "Node.js v"},
    {".cs", "Unhandled Exception:"},
    {".rb", "/sandbox/main.rb:"},
    {".lua", "lua: "},
    {".R", "Execution halted"},
    {".go", "goroutine 1 ["},
    {".sh", "/sandbox/main.sh: line "},
};

static void arguments_set(const PbJudge *judge, char *const paths[3], PbJob *job,
                          struct arena *arena)
{
    for (size_t i = 0; i < 3 + judge->n_args; i++)
        ARENA_APPEND(arena, job->args, job->n_args, i < 3 ? paths[i] : judge->args[i - 3]);
}

Bytes protocol_prepare(const PbJudge *judge, enum judge_role role, const struct case_data *data,
                       PbJob *job, bool is_on_image, struct arena *arena)
{
    if (text_equal(judge->protocol, PROTOCOL_TESTS)) {
        hidden_tests_wrap_tests(job, is_on_image, arena);
        job_add_fetch(job, "report", arena);
        return bytes_of(NULL, 0);
    }

    job_add_file(job, "case/input", data->input, arena);
    job_add_file(job, "case/answer", data->expected, arena);
    if (text_equal(judge->protocol, PROTOCOL_KATTIS)) {
        job_add_file(job, FEEDBACK_FOLDER "judgemessage.txt", bytes_of(NULL, 0), arena);
        job_add_fetch(job, FEEDBACK_FOLDER "judgemessage.txt", arena);
        job_add_fetch(job, FEEDBACK_FOLDER "teammessage.txt", arena);
        job_add_fetch(job, FEEDBACK_FOLDER "judgeerror.txt", arena);
        arguments_set(judge, (char *[]){"case/input", "case/answer", FEEDBACK_FOLDER}, job, arena);
        return data->output;
    }

    job_add_file(job, "case/output", data->output, arena);
    if (role == JUDGE_INTERACTOR)
        job_add_fetch(job, "case/output", arena);
    arguments_set(judge, (char *[]){"case/input", "case/output", "case/answer"}, job, arena);
    return bytes_of(NULL, 0);
}

static char *message_of(Bytes bytes, struct arena *arena)
{
    size_t size = bytes.len > MESSAGE_BYTES_MAX ? text_whole_length(bytes.data, MESSAGE_BYTES_MAX)
                                                : bytes.len;

    while (size > 0 && isspace(bytes.data[size - 1]))
        size--;
    return arena_string(arena, text_from_bytes(arena, bytes.data, size));
}

/* Returns the first fetched file that is not empty. */
static Bytes fetched_content(const PbResult *ended)
{
    for (size_t i = 0; i < ended->n_files; i++)
        if (ended->files[i]->content_bytes.len > 0)
            return ended->files[i]->content_bytes;
    return bytes_of("", 0);
}

/* A sign counts for nothing if the program printed it too, since a checker may quote the output. */
static bool judge_has_crashed(const PbLanguage *language, const char *errors, Bytes output,
                              struct arena *arena)
{
    const char *lines = arena_format(arena, "\n%s", errors);

    for (size_t i = 0; i < COUNT_OF(crash_signs); i++) {
        const char *sign = crash_signs[i].line_start;

        if (text_ends_with(language->source, crash_signs[i].extension) &&
            strstr(lines, arena_format(arena, "\n%s", sign)) != NULL &&
            !bytes_contain(output, sign))
            return true;
    }
    return false;
}

static char *verdict_of(const PbJudge *judge, const PbLanguage *language, const PbResult *ended,
                        Bytes output, struct arena *arena)
{
    if (ended->ending_case != PB_RESULT_ENDING_EXIT_CODE ||
        ((ended->exit_code == 1 || ended->exit_code == 2) &&
         judge_has_crashed(language, ended->stderr, output, arena)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(exit_codes); i++)
        if (text_equal(judge->protocol, exit_codes[i].protocol) &&
            ended->exit_code == exit_codes[i].exit_code)
            return exit_codes[i].verdict;
    return NULL;
}

/* Most runtimes print the cause of a crash last. */
static char *failure_describe(const PbResult *ended, const char *said, struct arena *arena)
{
    size_t length = strlen(said);
    const char *tail = said + text_whole_length(said, length - MIN(length, MESSAGE_BYTES_MAX / 4));
    const char *how = ended->ending_case == PB_RESULT_ENDING_EXIT_CODE
                          ? arena_format(arena, "it exited with %d", ended->exit_code)
                      : ended->ending_case == PB_RESULT_ENDING_SIGNAL
                          ? arena_format(arena, "signal %d ended it", ended->signal)
                          : arena_format(arena, "it ended with %s", ended->verdict);

    tail = message_of(bytes_of_text(tail), arena);
    return arena_format(arena, "%s%s%s", how, text_is_empty(tail) ? "" : ": ", tail);
}

/* Tests that reach a limit count against the solution, since it can make them do so, for example
 * with an endless iterator. It could otherwise avoid being judged. */
static void tests_interpret(const PbResult *ended, struct judgement *judgement, struct arena *arena)
{
    char *rest = message_of(fetched_content(ended), arena);

    judgement->test_line = (uint32_t)strtoul(rest, &rest, 10);
    judgement->message = rest + (*rest == '\n');
    if (ended->ending_case != PB_RESULT_ENDING_EXIT_CODE) {
        judgement->verdict = ended->verdict;
        judgement->message =
            arena_format(arena, "The tests' own process ended with %s.", ended->verdict);
    } else if (judgement->verdict == NULL && text_is_empty(judgement->message)) {
        judgement->message = failure_describe(ended, ended->stderr, arena);
    } else if (judgement->verdict == NULL && ended->exit_code != EXIT_TESTS_BROKEN) {
        judgement->verdict = VERDICT_FAILED;
    }
}

struct judgement protocol_interpret(const PbJudge *judge, const PbLanguage *language,
                                    const PbResult *ended, Bytes output, struct arena *arena)
{
    struct judgement judgement = {verdict_of(judge, language, ended, output, arena),
                                  .output = fetched_content(ended)};
    bool has_feedback = text_equal(judge->protocol, PROTOCOL_KATTIS) && judgement.output.len > 0;

    if (text_equal(judge->protocol, PROTOCOL_TESTS)) {
        tests_interpret(ended, &judgement, arena);
        return judgement;
    }
    judgement.message =
        message_of(has_feedback ? judgement.output : bytes_of_text(ended->stderr), arena);
    if (judgement.verdict == NULL)
        judgement.message = failure_describe(
            ended, text_is_empty(ended->stderr) ? judgement.message : ended->stderr, arena);
    return judgement;
}
