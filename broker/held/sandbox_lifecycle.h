/* sandbox_lifecycle.h: Stops and releases held sandboxes on request, when they expire, or when
 * their owner loses a right. */
#pragma once

#include "broker/held/sandbox_record.h"
#include "broker/pool/worker.h"

/* Starts the sweep for idle and old ones. */
void sandbox_lifecycle_start(struct broker *broker);

/* Writes what has only been noted in memory. */
void sandbox_lifecycle_flush(struct broker *broker);

/* Counts the sandbox against the worker's caps, as running there. */
void sandbox_lifecycle_count_running(struct sandbox_record *held, struct worker *worker,
                                     uint32_t memory_mib);

/* Cancels its jobs, and has its worker end its processes. */
void sandbox_lifecycle_stop(struct sandbox_record *held);

/* The same, and its files go too. The caller saves it. */
void sandbox_lifecycle_release(struct sandbox_record *held);

/* A sandbox has come into this broker's keeping, or has gone into another's with its jobs. */
void sandbox_lifecycle_receive(struct broker *broker, const char *id, Bytes record);
void sandbox_lifecycle_give_up(struct sandbox_record *held);

/* Calls recheck_sandbox within a second. */
void sandbox_lifecycle_recheck_later(struct sandbox_record *held);

/* A worker has registered, and may have missed orders; or it has gone. */
void sandbox_lifecycle_worker_arrived(struct broker *broker, struct worker *worker,
                                      const PbShelf *sandbox_store);
void sandbox_lifecycle_worker_left(struct broker *broker, const struct worker *worker);
