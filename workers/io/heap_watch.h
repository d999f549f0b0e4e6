/* heap_watch.h: Notices when a runtime reports on standard error that its heap is full.
 *
 * Java and Node keep their heap below the memory limit that they see. When it fills up they exit by
 * themselves, so the kernel never learns that the job ran out of memory. */
#pragma once
#include "proto/message.h"

#define HEAP_MESSAGE_BYTES_MAX 80

/* A zeroed one has seen nothing. */
struct heap_watch {
    char tail[HEAP_MESSAGE_BYTES_MAX]; /* The latest bytes, since a message may arrive in parts. */
    bool is_exhausted;
};

void heap_watch_add(struct heap_watch *watch, Bytes output);
