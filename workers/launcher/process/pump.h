/* pump.h: Copies from one non-blocking descriptor to another, a little at each call. It owns
 * neither. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#define PUMP_BYTES 32768

/* Start it with the descriptors set and the rest zeroed. */
struct pump {
    int from_fd;
    int to_fd;
    bool is_over; /* The source has ended and all has been written, or the sink has closed. */
    size_t start;
    size_t end;
    char buffer[PUMP_BYTES];
};

/* What to wait for before the next turn. */
struct pollfd pump_wait(const struct pump *pump);

/* Returns whether it got anywhere. */
bool pump_turn(struct pump *pump);
