#include "workers/judge/dialogue.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"

struct dialogue {
    struct event_base *loop;
    int input_fds[SIDE_COUNT];
    int output_fds[SIDE_COUNT];
    struct event *drain;
};

int dialogue_new(struct event_base *loop, struct dialogue **ret_dialogue)
{
    struct dialogue *dialogue = *ret_dialogue = memory_new(sizeof(*dialogue));

    *dialogue = (struct dialogue){loop, {-1, -1}, {-1, -1}};
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        int fds[2];

        if (pipe2(fds, O_CLOEXEC) < 0)
            return errno_status(-1);
        dialogue->input_fds[side] = fds[0];
        dialogue->output_fds[!side] = fds[1];
        /* Each side may run as another user, and may open /dev/stdin or /dev/stdout by name. */
        if (fchmod(fds[0], 0666) < 0)
            return errno_status(-1);
    }
    return 0;
}

void dialogue_free(struct dialogue *dialogue)
{
    if (dialogue == NULL)
        return;
    loop_forget(&dialogue->drain);
    fds_release(dialogue->input_fds, SIDE_COUNT);
    fds_release(dialogue->output_fds, SIDE_COUNT);
    free(dialogue);
}

int dialogue_open_side(const struct dialogue *dialogue, enum side side, int *ret_input_fd,
                       int *ret_output_fd)
{
    *ret_input_fd = fcntl(dialogue->input_fds[side], F_DUPFD_CLOEXEC, 0);
    *ret_output_fd = fcntl(dialogue->output_fds[side], F_DUPFD_CLOEXEC, 0);
    return *ret_input_fd < 0 || *ret_output_fd < 0 ? -EMFILE : 0;
}

static void on_readable(int fd, short what, void *context)
{
    char dropped[64 * KIB];

    TEMP_FAILURE_RETRY(read(fd, dropped, sizeof(dropped)));
}

void dialogue_end_side(struct dialogue *dialogue, enum side side)
{
    int fd = dialogue->input_fds[side];

    fd_release(&dialogue->output_fds[side]);
    loop_forget(&dialogue->drain);
    if (dialogue->output_fds[!side] >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        dialogue->drain = loop_watch(dialogue->loop, fd, EV_READ, on_readable, NULL);
}
