#include "workers/launcher/usage/pause.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/process/process_tree.h"

/* A process that the job stopped itself must stay stopped when the pause ends. A traced one is left
 * alone too, since its tracer could deliver our two signals in the wrong order. */
static bool process_can_be_stopped(const char *pid, struct arena *arena)
{
    char text[1024];

    return file_peek(AT_FDCWD, arena_format(arena, "/proc/%s/status", pid), text, sizeof(text)) ==
               0 &&
           strstr(text, "\nState:\tT") == NULL && strstr(text, "\nTracerPid:\t0\n") != NULL;
}

/* Parents stop before their children and continue after them, so that a shell with job control does
 * not see a child stopped. */
static void processes_stop(struct pause *pause, pid_t init_pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list pids = process_tree_list(init_pid, arena);

    for (size_t i = 0; i < pids.count; i++)
        if (process_can_be_stopped(pids.items[i], arena) &&
            kill((pid_t)strtol(pids.items[i], NULL, 10), SIGSTOP) == 0 &&
            !string_list_has(&pause->stopped, pids.items[i]))
            string_list_add(&pause->stopped, pause->arena, "%s", pids.items[i]);
}

/* A process is continued only if it still belongs to the job, because its id may have been
 * reused. */
static void processes_continue(const struct pause *pause, pid_t init_pid)
{
    struct string_list pids = process_tree_list(init_pid, pause->arena);

    for (size_t i = pause->stopped.count; i-- > 0;)
        if (string_list_has(&pids, pause->stopped.items[i]))
            kill((pid_t)strtol(pause->stopped.items[i], NULL, 10), SIGCONT);
}

void pause_update(struct pause *pause, pid_t init_pid, bool is_wanted, int64_t cpu_us,
                  int64_t now_us)
{
    bool was_on = pause_is_on(pause);
    /* The processor counter lags a little, so what it gains just after the stop was really used
     * before the pause. */
    int64_t used_us = was_on && pause->cpu_us >= 0 ? MAX(cpu_us - pause->cpu_us, 0) : 0;

    if (was_on)
        pause->total_us = MAX(pause_total_us(pause, now_us) - used_us, 0);
    pause->checked_us = now_us;
    pause->cpu_us = was_on ? cpu_us : -1;

    if (is_wanted && !was_on)
        pause->arena = arena_new();
    if (is_wanted && (!was_on || used_us > 0))
        processes_stop(pause, init_pid);
    if (!is_wanted && was_on) {
        processes_continue(pause, init_pid);
        pause_done(pause);
    }
}

bool pause_is_on(const struct pause *pause)
{
    return pause->arena != NULL;
}

int64_t pause_total_us(const struct pause *pause, int64_t now_us)
{
    return pause->total_us + (pause_is_on(pause) ? MAX(now_us - pause->checked_us, 0) : 0);
}

void pause_done(struct pause *pause)
{
    arena_free(TAKE_POINTER(pause->arena));
    pause->stopped = (struct string_list){0};
}
