/* api_client.h: Sends requests to one chat vendor's API, within its rate limits. A request that is
 * throttled, or meets a fault that may pass, is sent again later. Each interaction has at most one
 * here at a time, which bounds them. */
#pragma once
#include <jansson.h>

#include "proto/web/http.h"

struct bridge;
struct api_client;
struct vendor;

/* Vendors count these apart. */
enum rate_class {
    RATE_CLASS_OTHER,
    RATE_CLASS_POST,
    RATE_CLASS_EDIT,
    RATE_CLASS_COUNT
};

#define RATE_LIMIT_COUNT_MAX 50

/* At most `count` requests in any `window_ms`. A zeroed one is no limit. */
struct rate_limit {
    size_t count;
    int64_t window_ms;
};

/* `answer` is NULL if there was none, or its status was not 2xx. `tree` is its JSON, or NULL. */
typedef void delivered_fn(void *context, const struct http_answer *answer, const json_t *tree);

struct api_client *api_client_new(struct bridge *bridge, const struct vendor *vendor);

/* After the bridge's `http`. Nothing is called back. */
void api_client_free(struct api_client *api_client);

/* Uses the request's URL, verb, type, body, bearer and bound, which must last until the
 * callback. */
void api_client_send(struct api_client *api_client, enum rate_class rate_class,
                     struct http_request request, delivered_fn *on_done, void *context);

/* Whether the rate class is free now, and will have room left for what matters more. */
bool api_client_has_slack(const struct api_client *api_client, enum rate_class rate_class);
