#include "workers/launcher/guest/preload.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/removal.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/guest/preload/detaching.h"
#include "workers/launcher/protocol/protocol.h"

#define FIXES_PATH "/dev/libsandgate-fixes.so"
#define SETUID_PATH "/dev/libsandgate-setuid.so"
#define ENTRIES_MAX 1000000
#define ANSWER_TIMEOUT_MS 5000
#define RETRY_US 2000
/* The position of the inode in a line of /proc/net/tcp, from 0. */
#define INODE_POSITION 9

extern const char fixes_library[];
extern const unsigned long fixes_library_size;
extern const char setuid_library[];
extern const unsigned long setuid_library_size;

/* This fault stands for all that the library works round. It was mended in November 2023. */
static bool kernel_is_old(void)
{
    struct stat facts;

    return fstatat(AT_FDCWD, "/", &facts, AT_NO_AUTOMOUNT) < 0;
}

int preload_install(bool explains_setuid)
{
    bool needs_fixes = kernel_is_old();
    AUTO_FREE char *list = string_format("%s%s", needs_fixes ? FIXES_PATH "\n" : "",
                                         explains_setuid ? SETUID_PATH "\n" : "");
    int status = errno_status(chmod("/dev", 0755));

    if (status == 0 && needs_fixes)
        status = file_create(AT_FDCWD, FIXES_PATH, 0555, fixes_library, fixes_library_size);
    if (status == 0 && explains_setuid)
        status = file_create(AT_FDCWD, SETUID_PATH, 0555, setuid_library, setuid_library_size);
    if (status < 0 || text_is_empty(list))
        return status;
    return file_create(AT_FDCWD, SANDBOX_PRELOAD_PATH, 0444, list, strlen(list));
}

/* Adds each socket as a link in /proc/PID/fd would name it. */
static void sockets_list(int proc_fd, const char *path, struct string_list *sockets,
                         struct arena *arena)
{
    char *rest = NULL;

    file_read(proc_fd, path, arena, 64 * MIB, &rest, NULL);
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        char *state = NULL;
        const char *word = strtok_r(line, " ", &state);

        for (int position = 0; word != NULL && position < INODE_POSITION; position++)
            word = strtok_r(NULL, " ", &state);
        if (word != NULL && isdigit((unsigned char)*word))
            string_list_add(sockets, arena, "socket:[%s]", word);
    }
}

static bool set_is_marked(int proc_fd, const char *pid, const char *fd, struct arena *arena)
{
    char facts[256] = "";

    file_peek(proc_fd, arena_format(arena, "%s/fdinfo/%s", pid, fd), facts, sizeof(facts));

    const char *flags = strstr(facts, "flags:");
    return flags != NULL && (strtoul(flags + strlen("flags:"), NULL, 8) & DETACHING_SET_MARK);
}

/* A process is unable to detach if it has made a set without the C library. */
static bool process_must_detach(int proc_fd, const char *pid, const struct string_list *sockets,
                                bool *ret_is_able)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *folder = arena_format(arena, "%s/fd", pid);
    struct string_list fds = {0};
    bool has_set = false;
    bool has_socket = false;

    *ret_is_able = true;
    folder_list(proc_fd, folder, arena, ENTRIES_MAX, &fds.items, &fds.count);
    for (size_t i = 0; i < fds.count; i++) {
        char target[64] = "";

        if (readlinkat(proc_fd, arena_format(arena, "%s/%s", folder, fds.items[i]), target,
                       sizeof(target) - 1) < 0)
            continue;
        if (strstr(target, "[eventpoll]") != NULL) {
            has_set = true;
            *ret_is_able &= set_is_marked(proc_fd, pid, fds.items[i], arena);
        }
        has_socket |= string_list_has(sockets, target);
    }
    return has_set && has_socket;
}

static bool process_detach(pid_t pid, struct arena *arena)
{
    const char *answer = arena_format(arena, DETACHING_PATH "/%010d", pid);
    int64_t until_ms = clock_steady_ms() + ANSWER_TIMEOUT_MS;

    while (access(answer, F_OK) < 0 && clock_steady_ms() < until_ms) {
        if (sigqueue(pid, DETACHING_SIGNAL, (union sigval){pid}) < 0 || kill(pid, SIGCONT) < 0)
            return true;
        usleep(RETRY_US);
    }
    kill(pid, SIGSTOP);
    return access(answer, F_OK) == 0;
}

const char *preload_detach_sockets(int proc_fd, struct arena *arena)
{
    struct string_list sockets = {0};
    struct string_list names = {0};

    if (!kernel_is_old())
        return NULL;
    sockets_list(proc_fd, "net/tcp", &sockets, arena);
    sockets_list(proc_fd, "net/tcp6", &sockets, arena);
    if (sockets.count > 0)
        folder_list(proc_fd, ".", arena, ENTRIES_MAX, &names.items, &names.count);
    mkdir(DETACHING_PATH, 01777);

    for (size_t i = 0; i < names.count; i++) {
        pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
        char name[32] = "";
        bool is_able;

        if (pid <= 1 || !process_must_detach(proc_fd, names.items[i], &sockets, &is_able) ||
            (is_able && process_detach(pid, arena)))
            continue;
        file_peek(proc_fd, arena_format(arena, "%d/comm", pid), name, sizeof(name));
        return arena_format(arena,
                            "this runsc cannot save '%.*s', which may wait for TCP sockets with "
                            "epoll; a release from November 2023 or later can",
                            (int)strcspn(name, "\n"), name);
    }
    return NULL;
}

void preload_attach_sockets(void)
{
    tree_remove(AT_FDCWD, DETACHING_PATH);
}
