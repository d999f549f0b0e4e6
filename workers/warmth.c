#include "workers/warmth.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define WISHES_MAX 64
#define LAUNCHERS_MAX 4
#define IDLE_MS 60000

struct wish {
    Bytes layout; /* Empty while the place is free. */
    struct lanes *lanes;
    int64_t used_ms;
    bool is_broken; /* It stays so for as long as it is wished for, and jobs start cold. */
};

struct warmth {
    struct event_base *loop;
    struct lanes_settings settings;
    struct wish wishes[WISHES_MAX];
    size_t launcher_count;
    struct event *sweep;
};

static void wish_forget(struct warmth *warmth, struct wish *wish)
{
    warmth->launcher_count -= wish->lanes != NULL;
    lanes_free_unawaited(wish->lanes);
    free(wish->layout.data);
    *wish = (struct wish){0};
}

static void on_sweep(int fd, short what, void *context)
{
    struct warmth *warmth = context;

    for (struct wish *wish = warmth->wishes; wish < warmth->wishes + WISHES_MAX; wish++)
        if (clock_steady_ms() - wish->used_ms >= IDLE_MS &&
            (wish->lanes == NULL || lanes_are_idle(wish->lanes)))
            wish_forget(warmth, wish);
}

static void on_broken(void *context)
{
    ((struct wish *)context)->is_broken = true;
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
        !text_starts_with(basename(plan->argv[0]), "python3") || job->tty != NULL ||
        assignment->limits->stack_mib != 0)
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

static Bytes layout_pack(const char *owner, const PbPlan *plan, const struct words *preload,
                         struct arena *arena)
{
    PbLayout *layout = pb_layout_new(arena);

    layout->warmth = pb_warmth_new(arena);
    layout->warmth->owner = (char *)owner;
    layout->warmth->interpreter = plan->argv[0];
    layout->warmth->preload = words_join(preload, " ", arena);
    layout->warmth->environment = plan->environment;
    layout->warmth->n_environment = plan->n_environment;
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
            bytes_of(memcpy(memory_new(layout.len), layout.data, layout.len), layout.len),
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
    struct wish *wish = wish_note(warmth, layout_pack(assignment->owner, plan, &preload, arena));
    struct lanes_settings settings = warmth->settings;

    if (wish == NULL || wish->is_broken)
        return NULL;
    if (wish->lanes != NULL)
        return lanes_have_started(wish->lanes) ? wish->lanes : NULL;

    if (warmth->launcher_count < LAUNCHERS_MAX) {
        settings.layout = wish->layout;
        settings.on_broken = on_broken;
        settings.context = wish;
        wish->lanes = lanes_new_unawaited(warmth->loop, &settings);
        warmth->launcher_count++;
    }
    return NULL;
}

struct warmth *warmth_new(struct event_base *loop, const struct lanes_settings *settings)
{
    struct warmth *warmth = memory_new(sizeof(*warmth));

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
