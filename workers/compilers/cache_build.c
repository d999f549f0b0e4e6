#include "workers/compilers/cache_build.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mailbox.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/model/result.h"
#include "workers/compilers/stored_cache.h"
#include "workers/io/buffered_run.h"
#include "workers/isolation/verdict.h"
#include "workers/plan/plan.h"
#include "workers/plan/stamp.h"

#define OUTPUT_BYTES_MAX (512 * KIB)
#define QUOTE_BYTES 400
#define WALL_MS (15 * 60 * SECOND_MS)
#define MEMORY_MIB 4096
#define DISK_MIB 2048
#define TASKS 256
/* A file's time may lag the clock by one tick of the kernel. */
#define FILE_TIME_LAG_MS 10

struct cache_build {
    const struct cache_settings *settings;
    struct arena *arena;
    cache_built_fn *on_built;
    void *context;

    PbAssignment *assignment;
    PbJob *job;
    struct scheduler_entry entry;
    struct run run;
    struct buffered_run streams;
    int64_t started_ms;

    /* The thread stores the delivery, sets `stored_status`, and posts `stored`. */
    struct cache_delivery delivery;
    bool has_thread;
    pthread_t thread;
    int stored_status;
    struct mailbox *mailbox;
    struct loop_message stored;
};

/* Returns a language whose compiler is the cache's script, with the real command as its
 * arguments. */
static PbLanguage *script_language(const struct cache_recipe *recipe, struct arena *arena)
{
    PbLanguage *language = message_copy(arena, recipe->language);
    const char *const first[] = {"/bin/sh", "-ec", language->cache->build, "sh", recipe->program};
    struct string_list words = {0};

    for (size_t i = 0; i < COUNT_OF(first); i++)
        string_list_add(&words, arena, "%s", first[i]);
    for (size_t i = 1; i < language->n_compile; i++)
        string_list_add(&words, arena, "%s", language->compile[i]);
    language->compile = words.items;
    language->n_compile = words.count;
    return language;
}

static PbLimits *limits_make(struct arena *arena)
{
    PbLimits *limits = pb_limits_new(arena);

    limits->wall_ms = WALL_MS;
    limits->memory_mib = MEMORY_MIB;
    limits->disk_mib = DISK_MIB;
    limits->tasks = TASKS;
    return limits;
}

static void on_stored(void *context)
{
    const struct cache_build *build = context;
    int status = build->stored_status;

    if (status == -EDQUOT)
        build->on_built(build->context, "it does not fit in --compiler-cache");
    else if (status == -EBADMSG)
        build->on_built(build->context, "it may hold only folders and regular files, up to 1 GiB");
    else
        build->on_built(build->context, status < 0 ? strerror(-status) : NULL);
}

static void *thread_main(void *context)
{
    struct cache_build *build = context;

    build->stored_status = stored_cache_add(&build->delivery);
    mailbox_post(build->mailbox, &build->stored);
    return NULL;
}

/* The script prints the paths that the cache depends on, one on each line. */
static int inputs_record(struct cache_build *build, char *printed)
{
    PbCacheRecord *record = pb_cache_record_new(build->arena);

    for (char *line; (line = strsep(&printed, "\n")) != NULL;)
        if (line[0] == '/')
            ARENA_APPEND(build->arena, record->inputs, record->n_inputs, line);

    struct stamp stamp = stamp_of_paths(record->inputs, record->n_inputs);
    record->stamp = arena_string(build->arena, stamp.digest);
    build->delivery.record = *record;
    return stamp.changed_ms + FILE_TIME_LAG_MS >= build->started_ms &&
                   stamp.changed_ms <= clock_calendar_ms()
               ? -ESTALE
               : 0;
}

/* Returns why the files cannot be stored, or NULL if the thread is storing them. */
static const char *storing_start(struct cache_build *build, const PbResult *result,
                                 const PbManifest *manifest)
{
    struct arena *arena = build->arena;

    if (result->error != NULL)
        return result->error->message;
    if (!text_equal(result->verdict, VERDICT_OK) || manifest == NULL || manifest->n_files == 0)
        return arena_format(arena, "its script ended as '%s': %s", result->verdict,
                            text_shorten(arena, result->stderr, QUOTE_BYTES));
    if (strlen(result->stdout) + strlen(result->stderr) >= OUTPUT_BYTES_MAX)
        return "its script printed too much";
    if (inputs_record(build, arena_string(arena, result->stdout)) < 0)
        return CACHE_TOOLCHAIN_CHANGED;

    build->delivery.manifest = manifest;
    build->delivery.contents_fd = build->streams.fetched_fd;
    build->stored = (struct loop_message){.deliver = on_stored, .context = build};
    int status = mailbox_new(build->settings->loop, &build->mailbox);
    if (status == 0)
        status = -pthread_create(&build->thread, NULL, thread_main, build);
    build->has_thread = status == 0;
    return status < 0 ? strerror(-status) : NULL;
}

static void on_ended(void *context, const struct run_report *report)
{
    struct cache_build *build = context;
    PbResult *result =
        verdict_judge(build->arena, report, &build->settings->isolation->features.enforced);

    scheduler_remove(build->settings->scheduler, &build->entry, false);
    buffered_run_finish(&build->streams, result, build->arena);

    const char *failure = storing_start(build, result, report->manifest);
    if (failure != NULL)
        build->on_built(build->context, failure);
}

static void on_activity(void *context, const struct activity *activity)
{
    struct cache_build *build = context;

    scheduler_note_activity(build->settings->scheduler, &build->entry, activity);
}

/* Returns why the run could not start, or NULL. */
static const char *run_start(struct cache_build *build)
{
    const struct cache_settings *settings = build->settings;
    struct isolation *isolation = settings->isolation;
    struct arena *arena = build->arena;
    PbPlan *plan = NULL;
    struct error error;
    struct plan_setting setting = {
        .limits = build->run.limits,
        .cores = settings->cores,
        .home = isolation->backend->choose_home(arena),
        .user_name = isolation->user_name,
        .language = build->assignment->language,
        .compiles = true,
    };

    if (settings->folder == NULL)
        return "the worker cannot write to its state folder";
    if (resolved_profile_make(settings->host_policy, &isolation->features, build->assignment,
                              build->job, NULL, arena, &setting.resolved, &error) < 0 ||
        plan_make(arena, build->job, &setting, &plan, &error) < 0)
        return arena_string(arena, error.message);

    build->run.plan = plan;
    build->run.layout = setting.resolved.layout;
    build->started_ms = clock_calendar_ms();
    int status = buffered_run_open(&build->streams, settings->loop, &build->run, bytes_of(NULL, 0),
                                   OUTPUT_BYTES_MAX);
    if (status == 0)
        status = isolation->backend->start(isolation, &build->run);
    return status < 0 ? strerror(-status) : NULL;
}

static void on_turn(int fd, short what, void *context)
{
    struct cache_build *build = context;

    if (!scheduler_may_start(build->settings->scheduler, &build->entry))
        return;

    const char *failure = run_start(build);
    if (failure != NULL)
        build->on_built(build->context, failure);
}

static void request_make(struct cache_build *build, const struct cache_recipe *recipe)
{
    struct arena *arena = build->arena;

    build->assignment = pb_assignment_new(arena);
    build->assignment->language = script_language(recipe, arena);
    build->assignment->limits = limits_make(arena);
    build->job = pb_job_new(arena);
    build->job->language = build->assignment->language->name;
    for (size_t i = 0; i < recipe->runtimes.count; i++)
        ARENA_APPEND(arena, build->job->runtimes, build->job->n_runtimes,
                     arena_string(arena, recipe->runtimes.items[i]));
}

struct cache_build *cache_build_start(const struct cache_settings *settings,
                                      const struct cache_recipe *recipe, cache_built_fn *on_built,
                                      void *context)
{
    struct arena *arena = arena_new();
    struct cache_build *build = arena_take(arena, sizeof(*build));

    *build = (struct cache_build){
        settings,
        arena,
        on_built,
        context,
        .streams = BUFFERED_RUN_CLOSED,
        .delivery = {settings->folder, arena_string(arena, recipe->key), settings->budget_bytes}};
    request_make(build, recipe);
    build->run = (struct run){.assignment = build->assignment,
                              .job = build->job,
                              .limits = build->assignment->limits,
                              .on_activity = on_activity,
                              .on_ended = on_ended,
                              .context = build,
                              .arena = arena};
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        build->run.fds[stream] = -1;
    build->entry = (struct scheduler_entry){.owner = "",
                                            .is_batch = true,
                                            .run = &build->run,
                                            .start = timer_new(settings->loop, on_turn, build)};
    timer_start(build->entry.start, 0);
    return build;
}

void cache_build_free(struct cache_build *build)
{
    if (build == NULL)
        return;
    if (build->has_thread)
        pthread_join(build->thread, NULL);
    mailbox_free(build->mailbox);
    scheduler_remove(build->settings->scheduler, &build->entry, false);
    loop_forget(&build->entry.start);
    fds_release(build->run.fds, RUN_STREAM_COUNT);
    buffered_run_close(&build->streams);
    arena_free(build->arena);
}
