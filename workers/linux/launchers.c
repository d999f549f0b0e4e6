#include "workers/linux/launchers.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

/* This many launchers are kept. There are more only while all of them have jobs, so the number of
 * slots bounds that. */
#define KEPT_MAX 8
#define IDLE_MS 60000
/* A gVisor sandbox has a kernel to start, so only this many are ready until more are needed. */
#define GVISOR_READY_MAX 4

struct launcher {
    TAILQ_ENTRY(launcher) link;
    struct arena *arena;
    Bytes layout;
    struct executors *executors;
    int64_t used_ms;
    bool is_broken;
};

struct launchers {
    struct event_base *loop;
    struct executors_settings settings;
    TAILQ_HEAD(, launcher) all; /* The one that was used longest ago comes first. */
    size_t count;
    struct event *sweep;
};

static void launcher_remove(struct launchers *launchers, struct launcher *launcher)
{
    TAILQ_REMOVE(&launchers->all, launcher, link);
    launchers->count--;
    arena_free(launcher->arena);
}

static void on_sweep(int fd, short what, void *context)
{
    struct launchers *launchers = context;
    struct launcher *next;

    for (struct launcher *launcher = TAILQ_FIRST(&launchers->all); launcher != NULL;
         launcher = next) {
        bool is_spare = launcher->is_broken || launchers->count > KEPT_MAX ||
                        clock_steady_ms() - launcher->used_ms >= IDLE_MS;

        next = TAILQ_NEXT(launcher, link);
        if (is_spare && executors_are_idle(launcher->executors)) {
            executors_free_unawaited(launcher->executors);
            launcher_remove(launchers, launcher);
        }
    }
    if (launchers->count > 0)
        timer_start(launchers->sweep, IDLE_MS);
}

static void on_broken(void *context)
{
    ((struct launcher *)context)->is_broken = true;
}

static struct launcher *launcher_new(struct launchers *launchers, Bytes layout, bool is_gvisor)
{
    struct arena *arena = arena_new();
    struct launcher *launcher = arena_take(arena, sizeof(*launcher));
    struct executors_settings settings = launchers->settings;

    settings.layout = launcher->layout = bytes_copy(arena, layout);
    if (is_gvisor)
        settings.count = MIN(settings.count, GVISOR_READY_MAX);
    settings.on_broken = on_broken;
    settings.context = launcher;
    launcher->arena = arena;
    launcher->executors = executors_new_unawaited(launchers->loop, &settings);
    launchers->count++;
    timer_start(launchers->sweep, 0);
    return launcher;
}

struct executors *launchers_obtain(struct launchers *launchers, const PbLayout *layout)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = message_pack(arena, layout);
    struct launcher *launcher;

    TAILQ_FOREACH (launcher, &launchers->all, link)
        if (!launcher->is_broken && bytes_equal(launcher->layout, packed))
            break;
    if (launcher != NULL)
        TAILQ_REMOVE(&launchers->all, launcher, link);
    else
        launcher = launcher_new(launchers, packed, layout->gvisor != NULL);

    launcher->used_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&launchers->all, launcher, link);
    return launcher->executors;
}

struct launchers *launchers_new(struct event_base *loop, const struct executors_settings *settings)
{
    struct launchers *launchers = memory_new(sizeof(*launchers));

    launchers->loop = loop;
    launchers->settings = *settings;
    launchers->sweep = timer_new(loop, on_sweep, launchers);
    TAILQ_INIT(&launchers->all);
    return launchers;
}

void launchers_free(struct launchers *launchers)
{
    if (launchers == NULL)
        return;
    while (!TAILQ_EMPTY(&launchers->all)) {
        executors_free(TAILQ_FIRST(&launchers->all)->executors);
        launcher_remove(launchers, TAILQ_FIRST(&launchers->all));
    }
    loop_forget(&launchers->sweep);
    free(launchers);
}
