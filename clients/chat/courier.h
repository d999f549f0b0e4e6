/* courier.h: requests to one vendor, within its rates. One that is throttled, or meets a fault that
 * may pass, is sent again later. Each talk has at most one here at a time, which bounds them. */
#pragma once
#include <jansson.h>

#include "proto/web/http.h"

struct bridge;
struct courier;
struct vendor;

/* Vendors count these apart. */
enum lane {
    LANE_OTHER,
    LANE_POST,
    LANE_EDIT,
    LANE_COUNT
};

#define PACE_COUNT_MAX 50

/* At most `count` requests in any `window_ms`. A zeroed one is no limit. */
struct pace {
    size_t count;
    int64_t window_ms;
};

/* `answer` is NULL if there was none, or its status was not 2xx. `tree` is its JSON, or NULL. */
typedef void delivered_fn(void *context, const struct http_answer *answer, const json_t *tree);

struct courier *courier_new(struct bridge *bridge, const struct vendor *vendor);

/* After the bridge's `http`. Nothing is called back. */
void courier_free(struct courier *courier);

/* Uses the request's URL, verb, type, body, bearer and bound, which must last until the callback.
 */
void courier_send(struct courier *courier, enum lane lane, struct http_request request,
                  delivered_fn *on_done, void *context);

/* Whether the lane is free now, and will have room left for what matters more. */
bool courier_has_slack(const struct courier *courier, enum lane lane);
