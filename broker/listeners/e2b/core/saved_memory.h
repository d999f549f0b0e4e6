/* saved_memory.h: Keeps the processes of a snapshot that was taken under gVisor.
 *
 * An image has only files. So the snapshot also has a fork of its sandbox, which never runs and
 * which the SDKs cannot see. A sandbox that is made from the snapshot is a fork of that fork. */
#pragma once
#include "broker/listeners/e2b/core/request.h"

/* Returns the key of that fork. `name` is the name of the snapshot's image. */
char *e2b_memory_key(const char *name, struct arena *arena);

/* Forks the request's sandbox for the snapshot request->image. `next` runs after a refusal too. */
void e2b_memory_save(struct e2b_request *request, const char *name, e2b_step_fn *next);

/* `next` runs whether or not there was a fork to release. */
void e2b_memory_release(struct e2b_request *request, const char *name, e2b_step_fn *next);

/* Looks for the fork. `next` then calls the second function, which gives it if it belongs to
 * request->image, and not to an earlier image of that name. Otherwise it gives NULL. */
void e2b_memory_find(struct e2b_request *request, const char *name, e2b_step_fn *next);
const PbSandbox *e2b_memory_found(const struct e2b_request *request);
