#include "workers/linux/spawn.h"

#include <sys/socket.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/string_list.h"

#define SEND_TIMEOUT_SECONDS 2

void spawn_limit_sends(int fd)
{
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

int spawn_launcher(const struct spawn_settings *settings, int *ret_fds, pid_t *ret_pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    int *far_fds = arena_take(arena, (settings->socket_count + 1) * sizeof(*far_fds));
    struct string_list argv = {0};
    size_t made = 0;
    int status = 0;

    string_list_add(&argv, arena, LAUNCHER);
    string_list_add(&argv, arena, "%s", settings->mode);
    string_list_add(&argv, arena, "%u", settings->socket_count);
    string_list_add(&argv, arena, "%s", settings->etc_path);
    for (size_t i = 0; i < settings->hidden_paths.count; i++)
        string_list_add(&argv, arena, "%s", settings->hidden_paths.items[i]);

    while (made < settings->socket_count &&
           (status = packet_pair(&ret_fds[made], &far_fds[made])) == 0)
        spawn_limit_sends(ret_fds[made++]);
    if (status == 0 && (status = file_in_memory("layout", settings->layout.data,
                                                settings->layout.len, &far_fds[made])) == 0)
        made++;
    if (status == 0)
        status = program_spawn(string_list_terminate(&argv, arena), far_fds, made, ret_pid);
    fds_release(far_fds, made);
    return status;
}
