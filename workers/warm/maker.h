/* maker.h: Makes one snapshot, with two ordinary runs. The first starts Python, and its standard
 * output is the snapshot. The second is a trial, which must restore that. */
#pragma once
#include "base/loop.h"
#include "base/string_list.h"
#include "workers/isolation/run.h"
#include "workers/warm/snapshot.h"

#define SNAPSHOT_MIB_MAX 256

struct warm_maker;

/* Says how the back end starts a run. */
struct warm_backend {
    struct event_base *loop;
    int (*start)(void *context, struct run *run);
    void *context;
};

/* The handler owns the snapshot, and may free the maker. If there is no snapshot, `reason` says
 * why. It is NULL if the run exited with WARM_EXIT_UNSUITABLE. */
typedef void warm_made_fn(void *context, struct warm_snapshot *snapshot, const char *reason);

/* Copies its arguments, and starts once the loop runs again. */
struct warm_maker *warm_maker_new(const struct warm_backend *backend,
                                  const PbWarmSettings *settings, const struct string_list *imports,
                                  warm_made_fn *on_made, void *context);

/* Call this from the handler, or once the back end has dropped its runs. Accepts NULL. */
void warm_maker_free(struct warm_maker *maker);
