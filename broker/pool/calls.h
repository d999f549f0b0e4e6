/* calls.h: Declares the handlers of the Workers service. */
#pragma once
#include "broker/call.h"

/* registration.c */
void register_handle(struct call *call);
void lease_handle(struct call *call);
void heartbeat_handle(struct call *call);

/* The registered worker of that id, if the caller is that worker; else NULL. */
struct worker *caller_as_worker(const struct call *call, const char *worker_id);

/* job_io.c */
void pull_handle(struct call *call);
void append_handle(struct call *call);
void finish_handle(struct call *call);

/* The job, if the hold is its latest lease and its result is not stored yet; else NULL. */
struct job *hold_find(const struct broker *broker, const PbHold *hold);

/* Under the 30 s after which a client calls the broker silent. */
#define WORKER_POLL_MS 20000
