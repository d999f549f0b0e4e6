/* upkeep.h: stopping and releasing held sandboxes, on request or when their time or right is up. */
#pragma once

#include "broker/held/tenancy.h"
#include "broker/pool/worker.h"

/* Starts the sweep for idle and old ones. */
void upkeep_start(struct broker *broker);

/* Writes what has only been noted in memory. */
void upkeep_flush(struct broker *broker);

/* Counts the sandbox against the worker's caps, as running there. */
void upkeep_count_running(struct tenancy *tenancy, struct worker *worker, uint32_t memory_mib);

/* Cancels its jobs, and has its worker end its processes. */
void upkeep_stop(struct tenancy *tenancy);

/* The same, and its files go too. The caller saves it. */
void upkeep_release(struct tenancy *tenancy);

/* A sandbox has come into this broker's keeping, or has gone into another's with its jobs. */
void upkeep_receive(struct broker *broker, const char *id, Bytes record);
void upkeep_surrender(struct tenancy *tenancy);

/* Calls recheck_sandbox within a second. */
void upkeep_recheck_later(struct tenancy *tenancy);

/* A worker has registered, and may have missed orders; or it has gone. */
void upkeep_worker_arrived(struct broker *broker, struct worker *worker, const PbShelf *shelf);
void upkeep_worker_left(struct broker *broker, const struct worker *worker);
