#include "workers/linux/warm_pool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/linux/diagnosis.h"

#define WARM_ENTRIES_MAX 64
#define LAUNCHERS_MAX 4
#define IDLE_MS 60000
#define RETRY_AFTER_MS 60000

#define WARNING_COLD "Python jobs start cold, which is several times slower: "
#define WARNING_FULL \
    WARNING_COLD "the worker keeps 4 warm interpreters, and all are in use by other jobs."

struct warm_entry {
    struct warm_pool *warm_pool;
    Bytes layout; /* Empty while the entry is unused. */
    struct executors *executors;
    int64_t used_ms;
    int64_t broken_ms; /* 0 unless its launcher has failed. Its jobs then start cold. */
};

struct warm_pool {
    struct event_base *loop;
    struct executors_settings settings;
    void (*on_warning)(void *context);
    struct warm_entry entries[WARM_ENTRIES_MAX];
    size_t launcher_count;
    struct event *sweep;
    char warning[512];
};

static void warning_set(struct warm_pool *warm_pool, const char *text)
{
    if (text_equal(warm_pool->warning, text))
        return;
    text_copy(warm_pool->warning, sizeof(warm_pool->warning), text);
    if (!text_is_empty(text))
        log_line("%s", text);
    warm_pool->on_warning(warm_pool->settings.context);
}

const char *warm_pool_warning(const struct warm_pool *warm_pool)
{
    return warm_pool == NULL || text_is_empty(warm_pool->warning) ? NULL : warm_pool->warning;
}

static void warm_entry_forget(struct warm_pool *warm_pool, struct warm_entry *entry)
{
    warm_pool->launcher_count -= entry->executors != NULL;
    executors_free_unawaited(entry->executors);
    free(entry->layout.data);
    *entry = (struct warm_entry){0};
}

static bool warm_entry_is_stale(const struct warm_entry *entry)
{
    int64_t now_ms = clock_steady_ms();

    return now_ms - entry->used_ms >= IDLE_MS ||
           (entry->broken_ms != 0 && now_ms - entry->broken_ms >= RETRY_AFTER_MS);
}

static void on_sweep(int fd, short what, void *context)
{
    struct warm_pool *warm_pool = context;

    for (struct warm_entry *entry = warm_pool->entries;
         entry < warm_pool->entries + WARM_ENTRIES_MAX; entry++)
        if (warm_entry_is_stale(entry) &&
            (entry->executors == NULL || executors_are_idle(entry->executors)))
            warm_entry_forget(warm_pool, entry);
    if (warm_pool->launcher_count < LAUNCHERS_MAX && text_equal(warm_pool->warning, WARNING_FULL))
        warning_set(warm_pool, "");
}

static void on_started(void *context)
{
    warning_set(((struct warm_entry *)context)->warm_pool, "");
}

static void on_broken(void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct warm_entry *entry = context;
    const struct failure *failure = executors_start_failure(entry->executors);
    const char *reason =
        failure != NULL ? diagnosis_describe(failure, arena) : "a warm interpreter has died";

    entry->broken_ms = clock_steady_ms();
    warning_set(entry->warm_pool, arena_format(arena, WARNING_COLD "%s.", reason));
}

/* A warm interpreter starts with an executor's rights, outside any job's sandbox. So nothing that a
 * caller or a remote broker chose may affect its start. No option is allowed, and only this
 * variable. */
static bool variable_is_harmless(const char *name, const char *value)
{
    uint32_t seed = 0;

    return text_equal(name, "PYTHONHASHSEED") && units_parse_count(value, &seed) == 0;
}

static bool run_can_start_warm(const struct run *run)
{
    const PbLanguage *language = run->assignment->language;
    const PbPlan *plan = run->plan;
    const PbJob *job = run->job;

    /* A run with a profile's programs, secrets or network starts cold. */
    if (run->assignment->profile.len > 0 || run->ports[0] != 0)
        return false;
    if (language == NULL || language->warm_setting_case == 0 || !language->warm ||
        language->n_compile > 0 || plan->n_argv != 2 + job->n_args ||
        !text_equal(plan->argv[1], WARM_SOURCE_PATH) ||
        !text_starts_with(basename(plan->argv[0]), "python3") || job->tty != NULL)
        return false;

    for (size_t i = 0; i < job->n_env; i++)
        if (!variable_is_harmless(job->env[i]->key, job->env[i]->value))
            return false;
    for (size_t i = 0; i < language->n_env; i++)
        if (!variable_is_harmless(language->env[i]->key, language->env[i]->value))
            return false;

    /* A new interpreter would look for the user's own packages in .local, but a warm one has
     * already started. */
    for (size_t i = 0; i < job->n_files; i++)
        if (strstr(job->files[i]->path, ".local") != NULL)
            return false;
    return true;
}

/* Packs the layout of a launcher whose interpreter could take this run. */
static Bytes layout_pack(const struct run *run, bool trusts_preload, struct arena *arena)
{
    const PbLanguage *language = run->assignment->language;
    const PbPlan *plan = run->plan;
    struct string_list preload = {language->preload, trusts_preload ? language->n_preload : 0};
    PbLayout *layout = pb_layout_new(arena);

    layout->warm_pool = pb_warm_settings_new(arena);
    layout->warm_pool->owner = run->assignment->owner;
    layout->warm_pool->interpreter = plan->argv[0];
    layout->warm_pool->preload = string_list_join(&preload, " ", arena);
    layout->warm_pool->environment = plan->environment;
    layout->warm_pool->n_environment = plan->n_environment;
    layout->warm_pool->stack_bytes = run->limits->stack_mib * MIB;
    return message_pack(arena, layout);
}

/* Records a request for that layout. Returns its entry, or NULL if this is the first request. */
static struct warm_entry *warm_entry_note(struct warm_pool *warm_pool, Bytes layout)
{
    struct warm_entry *unused = NULL;

    for (struct warm_entry *entry = warm_pool->entries;
         entry < warm_pool->entries + WARM_ENTRIES_MAX; entry++) {
        if (bytes_equal(entry->layout, layout)) {
            entry->used_ms = clock_steady_ms();
            return entry;
        }
        unused = entry->layout.len == 0 ? entry : unused;
    }
    if (unused != NULL)
        *unused = (struct warm_entry){
            warm_pool,
            bytes_of(memcpy(memory_new(layout.len), layout.data, layout.len), layout.len),
            .used_ms = clock_steady_ms()};
    return NULL;
}

struct executors *warm_pool_offer(struct warm_pool *warm_pool, const struct run *run,
                                  bool trusts_preload)
{
    if (!run_can_start_warm(run))
        return NULL;

    AUTO_ARENA struct arena *arena = arena_new();
    struct warm_entry *entry = warm_entry_note(warm_pool, layout_pack(run, trusts_preload, arena));
    struct executors_settings settings = warm_pool->settings;

    if (entry == NULL || entry->broken_ms != 0)
        return NULL;
    if (entry->executors != NULL)
        return executors_have_started(entry->executors) ? entry->executors : NULL;

    if (warm_pool->launcher_count == LAUNCHERS_MAX) {
        if (warm_pool_warning(warm_pool) == NULL)
            warning_set(warm_pool, WARNING_FULL);
        return NULL;
    }
    settings.layout = entry->layout;
    settings.on_started = on_started;
    settings.on_broken = on_broken;
    settings.context = entry;
    entry->executors = executors_new_unawaited(warm_pool->loop, &settings);
    warm_pool->launcher_count++;
    return NULL;
}

static void on_try_ended(void *loop)
{
    event_base_loopbreak(loop);
}

const char *warm_pool_try(const struct warm_pool *warm_pool, const struct run *run,
                          struct arena *arena)
{
    struct event_base *loop = warm_pool->loop;
    struct executors_settings settings = {1,
                                          MODE_SANDBOX,
                                          .etc_path = warm_pool->settings.etc_path,
                                          .layout = layout_pack(run, true, arena),
                                          .on_broken = on_try_ended,
                                          .context = loop,
                                          .on_started = on_try_ended};
    struct executors *executors = executors_new_unawaited(loop, &settings);

    event_base_dispatch(loop);

    const struct failure *failure = executors_start_failure(executors);
    const char *reason = failure != NULL ? diagnosis_describe(failure, arena) : NULL;
    executors_free(executors);
    return reason;
}

struct warm_pool *warm_pool_new(struct event_base *loop, const struct executors_settings *settings,
                                void (*on_warning)(void *context))
{
    struct warm_pool *warm_pool = memory_new(sizeof(*warm_pool));

    warm_pool->on_warning = on_warning;
    warm_pool->loop = loop;
    warm_pool->settings = *settings;
    warm_pool->settings.is_warm = true;
    warm_pool->sweep = loop_repeat(loop, IDLE_MS / 4, on_sweep, warm_pool);
    return warm_pool;
}

void warm_pool_free(struct warm_pool *warm_pool)
{
    if (warm_pool == NULL)
        return;

    for (size_t i = 0; i < WARM_ENTRIES_MAX; i++) {
        executors_free(TAKE_POINTER(warm_pool->entries[i].executors));
        warm_entry_forget(warm_pool, &warm_pool->entries[i]);
    }
    loop_forget(&warm_pool->sweep);
    free(warm_pool);
}
