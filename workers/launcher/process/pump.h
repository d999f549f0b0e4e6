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
    bool is_over; /* The source has ended and all its bytes are written, or the sink has closed. */
    size_t start;
    size_t end;
    char buffer[PUMP_BYTES];
};

/* Returns what to poll for before the next pump_turn. */
struct pollfd pump_wait(const struct pump *pump);

/* Copies what it can, and returns whether it made progress. */
bool pump_turn(struct pump *pump);
