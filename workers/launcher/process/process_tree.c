#include "workers/launcher/process/process_tree.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"

#define MEMBERS_MAX 1000000

static void children_add(struct string_list *pids, const char *pid, struct arena *arena)
{
    char *folder = arena_format(arena, "/proc/%s/task", pid);
    struct string_list threads = {0};

    folder_list(AT_FDCWD, folder, arena, MEMBERS_MAX, &threads.items, &threads.count);
    for (size_t i = 0; i < threads.count; i++) {
        char *list = NULL;
        const char *child;

        file_read(AT_FDCWD, arena_format(arena, "%s/%s/children", folder, threads.items[i]), arena,
                  16 * MIB, &list, NULL);
        while ((child = strsep(&list, " ")) != NULL && *child != '\0')
            string_list_add(pids, arena, "%s", child);
    }
}

struct string_list process_tree_list(pid_t omitted_pid, struct arena *arena)
{
    struct string_list all = {0};
    struct string_list pids = {0};

    children_add(&all, "self", arena);
    for (size_t i = 0; i < all.count && all.count < MEMBERS_MAX; i++) {
        children_add(&all, all.items[i], arena);
        if (strtol(all.items[i], NULL, 10) != omitted_pid)
            ARENA_APPEND(arena, pids.items, pids.count, all.items[i]);
    }
    return pids;
}

/* Only our own children are signalled, because their ids cannot be reused until we reap them. */
bool process_tree_kill(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list children = {0};
    bool has_hit = false;

    children_add(&children, "self", arena);
    for (size_t i = 0; i < children.count; i++) {
        pid_t pid = (pid_t)strtol(children.items[i], NULL, 10);

        has_hit |= pid > 1 && kill(pid, SIGKILL) == 0;
    }
    return has_hit;
}

/* If we have no child, we have no descendant. That is the usual case. */
void process_tree_end(void)
{
    while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0 && process_tree_kill()) {
        TEMP_FAILURE_RETRY(waitpid(-1, NULL, __WALL));
        while (waitpid(-1, NULL, __WALL | WNOHANG) > 0)
            continue;
    }
}

int process_tree_listen(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

void process_tree_acknowledge(int fd)
{
    struct signalfd_siginfo heard;

    if (read(fd, &heard, sizeof(heard)) < 0 && errno != EAGAIN)
        _exit(EXIT_FAILURE);
}
