#include "workers/judge/judge.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/model/result.h"
#include "workers/compilers/reuse.h"
#include "workers/io/buffered_run.h"
#include "workers/isolation/verdict.h"
#include "workers/plan/plan.h"

#define OUTPUT_BYTES_MAX (256 * KIB)
#define FETCHED_BYTES_KEPT (256 * MIB)
#define COMPILER_QUOTE_BYTES 400

struct judge {
    struct judge_settings settings;
    struct arena *arena;
    const PbJudge *given;
    const PbJudgeAssignment *granted;
    PbAssignment assignment; /* This is the job's, with the judge's language. */
    char digest[DIGEST_TEXT_SIZE];
    struct cache_claim built; /* Its content is a packed Manifest, with the files' contents. */

    /* These belong to the latest run. */
    struct arena *run_arena;
    struct run run;
    PbLimits limits;
    bool is_compiling;
    const char *failure_name; /* A failure to compile is cached under this. It may be NULL. */
    struct buffered_run streams;
    Bytes output; /* This is the program's, for a checker. */
    PbResult *result;
};

static int judge_fail(const struct judge *judge, const char *reason, struct error *error)
{
    return error_set(error, ERROR_JUDGE_FAILED,
                     job_judge_name(judge->settings.job, judge->settings.role), reason);
}

/* An error such as a missing language is reported as the judge's, so that it is not taken for the
 * program's. */
static int judge_fail_from(const struct judge *judge, struct error *error)
{
    AUTO_FREE char *reason = string_format("%s %s", error->message, error->resolution);

    return error_is(error, ERROR_WORKER_LOST) ? -EIO : judge_fail(judge, reason, error);
}

static PbJob *job_make(const struct judge *judge, struct arena *arena)
{
    PbJob *job = pb_job_new(arena);

    job->language = judge->granted->language->name;
    job->code = judge->given->code;
    job->files = judge->given->files;
    job->n_files = judge->given->n_files;
    job->runtimes = judge->settings.job->runtimes;
    job->n_runtimes = judge->settings.job->n_runtimes;
    return job;
}

static int profile_resolve(const struct judge *judge, const PbJob *job, struct arena *arena,
                           struct resolved_profile *ret_resolved, struct error *error)
{
    const struct judge_settings *settings = &judge->settings;

    if (resolved_profile_make(settings->host_policy, &settings->isolation->features,
                              &judge->assignment, job, settings->image, arena, ret_resolved,
                              error) < 0)
        return judge_fail_from(judge, error);
    return 0;
}

/* The digest covers everything that the compiler's output depends on. */
static int digest_make(struct judge *judge, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAssignment *summary = pb_assignment_new(arena);
    PbJob *job = job_make(judge, arena);
    struct resolved_profile resolved;

    if (profile_resolve(judge, job, arena, &resolved, error) < 0)
        return -EINVAL;
    summary->job = message_pack(arena, job);
    summary->language = judge->granted->language;
    summary->profile = judge->assignment.profile;
    summary->image = resolved.image != NULL ? resolved.image->digest : "";
    digest_of(message_pack(arena, summary), judge->digest);
    return 0;
}

int judge_new(const struct judge_settings *settings, struct judge **ret_judge, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbJudge *given = job_judge(settings->job, settings->role, arena);
    const PbJudgeAssignment *granted = settings->role == JUDGE_CHECKER
                                           ? settings->assignment->checker
                                           : settings->assignment->interactor;

    *ret_judge = NULL;
    if (given == NULL)
        return 0;
    if (!settings->isolation->features.confines)
        return error_set(error, ERROR_ACCESS_UNENFORCEABLE, settings->assignment->profile_name,
                         "only a sandbox can hide a judge from the program",
                         "Use a profile whose environment is one");
    /* The broker's configuration may have changed since it took the job. */
    if (granted == NULL || granted->language == NULL || granted->language->n_run == 0 ||
        granted->limits == NULL || granted->compile_limits == NULL)
        return error_set(error, ERROR_LANGUAGE_UNKNOWN, given->language, "'sandgate languages'");

    struct judge *judge = *ret_judge = arena_take(arena, sizeof(*judge));
    *judge = (struct judge){*settings, TAKE_POINTER(arena),   given,
                            granted,   *settings->assignment, .streams = BUFFERED_RUN_CLOSED};
    judge->assignment.language = granted->language;
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        judge->run.fds[stream] = -1;
    return granted->language->n_compile > 0 ? digest_make(judge, error) : 0;
}

static void run_close(struct judge *judge)
{
    fds_release(judge->run.fds, RUN_STREAM_COUNT);
    buffered_run_close(&judge->streams);
}

void judge_free(struct judge *judge)
{
    if (judge == NULL)
        return;
    run_close(judge);
    cache_release(&judge->built);
    arena_free(judge->run_arena);
    arena_free(judge->arena);
}

enum cache_answer judge_claim(struct judge *judge, struct event *wake)
{
    AUTO_FREE char *name = string_format("judge %s", judge->digest);

    if (judge->granted->language->n_compile == 0)
        return CACHE_HIT;
    return cache_claim(judge->settings.cache, judge->assignment.owner, name, &judge->built, wake);
}

/* Completes a result with the run's output and its fetched files. */
static int result_fill(struct judge *judge, const PbManifest *manifest)
{
    struct arena *arena = judge->run_arena;
    PbResult *result = judge->result;
    char *fetched = NULL;
    size_t size = 0;

    buffered_run_finish(&judge->streams, result, arena);
    if (manifest == NULL)
        return 0;

    result->files = manifest->files;
    result->n_files = manifest->n_files;
    lseek(judge->streams.fetched_fd, 0, SEEK_SET);
    int status = fd_read_all(judge->streams.fetched_fd, arena, FETCHED_BYTES_KEPT, &fetched, &size);
    result_set_fetched(result, arena, bytes_of(fetched, size));
    return status;
}

static int compilation_adopt(struct judge *judge, struct error *error)
{
    struct arena *arena = judge->run_arena;
    const PbResult *result = judge->result;
    PbManifest *built = pb_manifest_new(arena);

    if (!text_equal(result->verdict, VERDICT_OK) || result->n_files == 0) {
        const char *said = arena_format(arena, "%s%s", result->stdout, result->stderr);
        const char *reason = arena_format(arena, "it did not compile (%s): %s", result->verdict,
                                          text_shorten(arena, said, COMPILER_QUOTE_BYTES));

        if (judge->failure_name != NULL && compiler_has_exited(result))
            cache_put(judge->settings.cache, judge->assignment.owner, judge->failure_name,
                      bytes_of_text(reason), REUSE_MS);
        return judge_fail(judge, reason, error);
    }

    built->files = result->files;
    built->n_files = result->n_files;
    Bytes packed = message_pack(arena, built);
    struct evbuffer *content = memory_require(evbuffer_new());
    evbuffer_add_reference(content, packed.data, packed.len, NULL, NULL);
    cache_fill(&judge->built, content);
    evbuffer_free(content);
    return 0;
}

static int ending_interpret(struct judge *judge, const struct run_report *report,
                            struct judgement *ret_judgement, struct error *error)
{
    struct arena *arena = judge->run_arena;

    judge->result = verdict_judge(arena, report, &judge->settings.isolation->features.enforced);
    int status = result_fill(judge, report->manifest);
    if (judge->result->error != NULL) {
        error_from_message(error, judge->result->error);
        return judge_fail_from(judge, error);
    }
    if (status < 0 || !result_is_judged(judge->result))
        return judge_fail(judge, status < 0 ? "its files are too large" : "it was stopped", error);
    if (judge->is_compiling)
        return compilation_adopt(judge, error);

    *ret_judgement = protocol_interpret(judge->given, judge->granted->language, judge->result,
                                        judge->output, arena);
    return ret_judgement->verdict != NULL ? 0 : judge_fail(judge, ret_judgement->message, error);
}

static void on_ended(void *context, const struct run_report *report)
{
    struct judge *judge = context;
    struct judgement *judgement = arena_take(judge->run_arena, sizeof(*judgement));
    struct error *error = arena_take(judge->run_arena, sizeof(*error));
    int status = ending_interpret(judge, report, judgement, error);

    run_close(judge);
    judge->settings.on_ended(judge->settings.context,
                             status < 0 || judge->is_compiling ? NULL : judgement,
                             status < 0 ? error : NULL);
}

static void on_activity(void *context, const struct activity *activity)
{
    const struct judge *judge = context;

    judge->settings.on_activity(judge->settings.context, activity);
}

static void run_reset(struct judge *judge, const PbLimits *limits, bool is_compiling)
{
    arena_free(TAKE(judge->run_arena, arena_new()));
    judge->limits = *limits;
    judge->is_compiling = is_compiling;
    judge->run.limits = &judge->limits;
    judge->run.assignment = &judge->assignment;
    judge->run.on_activity = on_activity;
    judge->run.on_ended = on_ended;
    judge->run.context = judge;
    judge->run.arena = judge->run_arena;
}

static int streams_open(struct judge *judge, Bytes input, const struct dialogue *dialogue)
{
    int *fds = judge->run.fds;
    int status = dialogue != NULL
                     ? dialogue_open_side(dialogue, SIDE_JUDGE, &fds[RUN_STDIN], &fds[RUN_STDOUT])
                     : 0;

    return status < 0 ? status
                      : buffered_run_open(&judge->streams, judge->settings.loop, &judge->run, input,
                                          OUTPUT_BYTES_MAX);
}

/* A judge that does not compile would otherwise be compiled again for each of a batch's jobs. */
static int earlier_failure_repeat(struct judge *judge, const PbJob *job,
                                  const struct plan_setting *setting, struct error *error)
{
    struct arena *arena = judge->run_arena;
    const char *name = reuse_name(job, setting, arena);

    judge->failure_name = name != NULL ? arena_format(arena, "failed judge's %s", name) : NULL;
    if (name == NULL)
        return 0;

    Bytes reason = cache_get(judge->settings.cache, judge->assignment.owner, judge->failure_name);
    return reason.data != NULL
               ? judge_fail(judge, arena_copy(arena, reason.data, reason.len), error)
               : 0;
}

static int run_start(struct judge *judge, const PbJob *job, Bytes input,
                     const struct dialogue *dialogue, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct isolation *isolation = judge->settings.isolation;
    bool is_built = judge->built.entry != NULL && !judge->is_compiling;
    PbPlan *plan = NULL;
    struct plan_setting setting = {
        .limits = &judge->limits,
        .cores = judge->settings.cores,
        .home = isolation->backend->choose_home(arena),
        .user_name = isolation->user_name,
        .language = judge->granted->language,
        .compiles = judge->is_compiling,
        .built = is_built ? message_unpack(arena, PB_MANIFEST, cache_bytes(&judge->built)) : NULL,
    };

    if (profile_resolve(judge, job, arena, &setting.resolved, error) < 0 ||
        (judge->is_compiling && earlier_failure_repeat(judge, job, &setting, error) < 0))
        return -EINVAL;
    if (isolation_check_limits(isolation, &judge->limits, error) < 0 ||
        plan_make(arena, job, &setting, &plan, error) < 0)
        return judge_fail_from(judge, error);

    judge->run.plan = plan;
    judge->run.layout = setting.resolved.layout;
    judge->run.job = job;
    int status = streams_open(judge, input, dialogue);
    if (status == 0)
        status = isolation->backend->start(isolation, &judge->run);
    if (status == 0)
        return 0;
    run_close(judge);
    return error_set(error, ERROR_WORKER_LOST, "judge", strerror(-status));
}

int judge_compile(struct judge *judge, struct error *error)
{
    run_reset(judge, judge->granted->compile_limits, true);
    return run_start(judge, job_make(judge, judge->run_arena), bytes_of(NULL, 0), NULL, error);
}

int judge_start(struct judge *judge, const struct case_data *data, const struct dialogue *dialogue,
                struct error *error)
{
    run_reset(judge, judge->granted->limits, false);
    /* An interactor may have to wait for all of the program's time, before it uses its own. */
    if (dialogue != NULL)
        judge->limits.wall_ms = (uint32_t)MIN(
            (uint64_t)judge->limits.wall_ms + judge->assignment.limits->wall_ms, UINT32_MAX);

    PbJob *job = job_make(judge, judge->run_arena);
    struct case_data kept = {data->input, data->expected,
                             bytes_copy(judge->run_arena, data->output)};

    judge->output = kept.output;

    Bytes input = protocol_prepare(judge->given, judge->settings.role, &kept, job,
                                   judge->settings.image != NULL, judge->run_arena);
    return run_start(judge, job, input, dialogue, error);
}

struct run *judge_run(struct judge *judge)
{
    return judge != NULL && judge->run.control != NULL ? &judge->run : NULL;
}

const PbResult *judge_result(const struct judge *judge)
{
    return judge->result;
}
