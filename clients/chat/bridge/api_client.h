/* api_client.h: Sends requests to one chat vendor's API, within its rate limits. A request that is
 * throttled or meets a temporary failure is sent again later. Each interaction has at most one
 * request here at a time, which bounds the queues. */
#pragma once
#include <jansson.h>

#include "proto/web/http.h"

struct bridge;
struct api_client;
struct vendor;

/* Vendors have a separate rate limit for each of these classes of request. */
enum rate_class {
    RATE_CLASS_OTHER,
    RATE_CLASS_POST,
    RATE_CLASS_EDIT,
    RATE_CLASS_COUNT
};

#define RATE_LIMIT_COUNT_MAX 50

/* A rate limit allows at most `count` requests in any `window_ms`. A zeroed one means no limit. */
struct rate_limit {
    size_t count;
    int64_t window_ms;
};

/* Receives the outcome of a request. `answer` is NULL if there was none or its status was not 2xx.
 * `tree` is the answer's JSON, or NULL. */
typedef void delivered_fn(void *context, const struct http_answer *answer, const json_t *tree);

struct api_client *api_client_new(struct bridge *bridge, const struct vendor *vendor);

/* Frees the client without calling any request back. Call this after the bridge's `http` has been
 * freed. */
void api_client_free(struct api_client *api_client);

/* Queues a request. Its URL, verb, type, body and bearer token must stay valid until the
 * callback. */
void api_client_send(struct api_client *api_client, enum rate_class rate_class,
                     struct http_request request, delivered_fn *on_done, void *context);

/* Reports whether a request could be sent now and still leave room for more important ones. */
bool api_client_has_slack(const struct api_client *api_client, enum rate_class rate_class);
