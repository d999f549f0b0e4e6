#include "workers/warmth.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/diagnosis.h"

#define WISHES_MAX 64
#define LAUNCHERS_MAX 4
#define IDLE_MS 60000
#define RETRY_AFTER_MS 60000

#define WARNING_COLD "Python jobs start cold, which is several times slower: "
#define WARNING_FULL \
    WARNING_COLD "the worker keeps 4 warm interpreters, and all are in use by other jobs."

struct wish {
    struct warmth *warmth;
    Bytes layout; /* Empty while the place is free. */
    struct lanes *lanes;
    int64_t used_ms;
    int64_t broken_ms; /* 0 unless its launcher has failed. Its jobs then start cold. */
};

struct warmth {
    struct event_base *loop;
    struct lanes_settings settings;
    void (*on_warning)(void *context);
    struct wish wishes[WISHES_MAX];
    size_t launcher_count;
    struct event *sweep;
    char warning[512];
};

static void warning_set(struct warmth *warmth, const char *text)
{
    if (text_equal(warmth->warning, text))
        return;
    text_copy(warmth->warning, sizeof(warmth->warning), text);
    if (!text_is_empty(text))
        log_line("%s", text);
    warmth->on_warning(warmth->settings.context);
}

const char *warmth_warning(const struct warmth *warmth)
{
    return text_is_empty(warmth->warning) ? NULL : warmth->warning;
}

static void wish_forget(struct warmth *warmth, struct wish *wish)
{
    warmth->launcher_count -= wish->lanes != NULL;
    lanes_free_unawaited(wish->lanes);
    free(wish->layout.data);
    *wish = (struct wish){0};
}

static bool wish_is_stale(const struct wish *wish)
{
    int64_t now_ms = clock_steady_ms();

    return now_ms - wish->used_ms >= IDLE_MS ||
           (wish->broken_ms != 0 && now_ms - wish->broken_ms >= RETRY_AFTER_MS);
}

static void on_sweep(int fd, short what, void *context)
{
    struct warmth *warmth = context;

    for (struct wish *wish = warmth->wishes; wish < warmth->wishes + WISHES_MAX; wish++)
        if (wish_is_stale(wish) && (wish->lanes == NULL || lanes_are_idle(wish->lanes)))
            wish_forget(warmth, wish);
    if (warmth->launcher_count < LAUNCHERS_MAX && text_equal(warmth->warning, WARNING_FULL))
        warning_set(warmth, "");
}

static void on_started(void *context)
{
    warning_set(((struct wish *)context)->warmth, "");
}

static void on_broken(void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct wish *wish = context;
    const struct failure *failure = lanes_start_failure(wish->lanes);
    const char *reason =
        failure != NULL ? diagnosis_describe(failure, arena) : "a warm interpreter has died";

    wish->broken_ms = clock_steady_ms();
    warning_set(wish->warmth, arena_format(arena, WARNING_COLD "%s.", reason));
}

/* The interpreter starts up with a lane's rights. So nothing that a caller or another host's broker
 * chose may steer it: no option, and no variable but this one. */
static bool variable_is_harmless(const char *name, const char *value)
{
    uint32_t seed = 0;

    return text_equal(name, "PYTHONHASHSEED") && units_parse_count(value, &seed) == 0;
}

static bool job_can_start_warm(const PbAssignment *assignment, const PbJob *job, const PbPlan *plan)
{
    const PbLanguage *language = assignment->language;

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

    /* A new interpreter would look in these for its user's own packages. */
    for (size_t i = 0; i < job->n_files; i++)
        if (strstr(job->files[i]->path, ".local") != NULL)
            return false;
    return true;
}

Bytes warmth_pack_layout(const char *owner, const PbPlan *plan, const PbLimits *limits,
                         const struct words *preload, struct arena *arena)
{
    PbLayout *layout = pb_layout_new(arena);

    layout->warmth = pb_warmth_new(arena);
    layout->warmth->owner = (char *)owner;
    layout->warmth->interpreter = plan->argv[0];
    layout->warmth->preload = words_join(preload, " ", arena);
    layout->warmth->environment = plan->environment;
    layout->warmth->n_environment = plan->n_environment;
    layout->warmth->stack_bytes = limits->stack_mib * MIB;
    return message_pack(arena, layout);
}

/* NULL the first time. */
static struct wish *wish_note(struct warmth *warmth, Bytes layout)
{
    struct wish *unused = NULL;

    for (struct wish *wish = warmth->wishes; wish < warmth->wishes + WISHES_MAX; wish++) {
        if (bytes_equal(wish->layout, layout)) {
            wish->used_ms = clock_steady_ms();
            return wish;
        }
        unused = wish->layout.len == 0 ? wish : unused;
    }
    if (unused != NULL)
        *unused = (struct wish){
            warmth, bytes_of(memcpy(memory_new(layout.len), layout.data, layout.len), layout.len),
            .used_ms = clock_steady_ms()};
    return NULL;
}

struct lanes *warmth_offer(struct warmth *warmth, const PbAssignment *assignment, const PbJob *job,
                           const PbPlan *plan, bool honours_preload)
{
    if (!job_can_start_warm(assignment, job, plan))
        return NULL;

    AUTO_ARENA struct arena *arena = arena_new();
    struct words preload = {assignment->language->preload,
                            honours_preload ? assignment->language->n_preload : 0};
    struct wish *wish = wish_note(
        warmth, warmth_pack_layout(assignment->owner, plan, assignment->limits, &preload, arena));
    struct lanes_settings settings = warmth->settings;

    if (wish == NULL || wish->broken_ms != 0)
        return NULL;
    if (wish->lanes != NULL)
        return lanes_have_started(wish->lanes) ? wish->lanes : NULL;

    if (warmth->launcher_count == LAUNCHERS_MAX) {
        if (warmth_warning(warmth) == NULL)
            warning_set(warmth, WARNING_FULL);
        return NULL;
    }
    settings.layout = wish->layout;
    settings.on_started = on_started;
    settings.on_broken = on_broken;
    settings.context = wish;
    wish->lanes = lanes_new_unawaited(warmth->loop, &settings);
    warmth->launcher_count++;
    return NULL;
}

struct warmth *warmth_new(struct event_base *loop, const struct lanes_settings *settings,
                          void (*on_warning)(void *context))
{
    struct warmth *warmth = memory_new(sizeof(*warmth));

    warmth->on_warning = on_warning;
    warmth->loop = loop;
    warmth->settings = *settings;
    warmth->sweep = loop_repeat(loop, IDLE_MS / 4, on_sweep, warmth);
    return warmth;
}

void warmth_free(struct warmth *warmth)
{
    if (warmth == NULL)
        return;

    for (size_t i = 0; i < WISHES_MAX; i++) {
        lanes_free(TAKE_POINTER(warmth->wishes[i].lanes));
        wish_forget(warmth, &warmth->wishes[i]);
    }
    loop_forget(&warmth->sweep);
    free(warmth);
}
