#include "workers/launcher/process/pump.h"

#include <errno.h>
#include <stdbool.h>
#include <unistd.h>

struct pollfd pump_wait(const struct pump *pump)
{
    if (pump->is_over)
        return (struct pollfd){.fd = -1};
    return pump->start < pump->end ? (struct pollfd){pump->to_fd, POLLOUT}
                                   : (struct pollfd){pump->from_fd, POLLIN};
}

bool pump_turn(struct pump *pump)
{
    bool is_empty = pump->start == pump->end;

    if (pump->is_over)
        return false;

    ssize_t moved = is_empty
                        ? read(pump->from_fd, pump->buffer, sizeof(pump->buffer))
                        : write(pump->to_fd, pump->buffer + pump->start, pump->end - pump->start);
    if (moved <= 0) {
        pump->is_over = moved == 0 || (errno != EAGAIN && errno != EINTR);
        return pump->is_over;
    }

    if (is_empty) {
        pump->start = 0;
        pump->end = (size_t)moved;
    } else {
        pump->start += (size_t)moved;
    }
    return true;
}
