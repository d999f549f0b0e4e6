#include "workers/spawn.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/words.h"

int spawn_launcher(const struct spawn_settings *settings, int *ret_fds, pid_t *ret_pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    int *far_fds = arena_take(arena, (settings->socket_count + 1) * sizeof(*far_fds));
    struct words argv = {0};
    size_t made = 0;
    int status = 0;

    words_add(&argv, arena, LAUNCHER);
    words_add(&argv, arena, "%s", settings->mode);
    words_add(&argv, arena, "%u", settings->socket_count);
    for (size_t i = 0; i < settings->hidden_paths.count; i++)
        words_add(&argv, arena, "%s", settings->hidden_paths.items[i]);

    while (made < settings->socket_count &&
           (status = packet_pair(&ret_fds[made], &far_fds[made])) == 0)
        made++;
    if (status == 0 && (status = file_in_memory("layout", settings->layout.data,
                                                settings->layout.len, &far_fds[made])) == 0)
        made++;
    if (status == 0)
        status = program_spawn(words_terminate(&argv, arena), far_fds, made, ret_pid);
    fds_release(far_fds, made);
    return status;
}
