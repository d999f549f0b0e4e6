/* reaper.h: Waits for a child process to end without blocking the event loop. */
#pragma once
#include <sys/types.h>

#include "base/loop.h"

/* Reaps the child once it has ended, and kills it if that takes longer than `timeout_ms`. */
void reaper_adopt(struct event_base *loop, pid_t pid, int timeout_ms);
