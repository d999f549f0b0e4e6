#include "clients/chat/bridge/api_client.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "clients/chat/bridge/vendor.h"

#define TIMEOUT_MS 30000
#define TRIES_MAX 8
#define PAUSE_MS_MAX 900000
#define HTTP_TOO_MANY 429

/* Rate windows are longer by this margin, because requests take varying times to reach the vendor,
 * which counts them by its own clock. */
#define WINDOW_MARGIN_MS 100

struct dispatch {
    TAILQ_ENTRY(dispatch) link;
    struct api_client *api_client;
    struct rate_queue *queue;
    struct http_request request;
    delivered_fn *on_done;
    void *context;
    unsigned tries;
};

TAILQ_HEAD(dispatches, dispatch);

/* This queues the requests of one rate class. */
struct rate_queue {
    struct api_client *api_client;
    struct rate_limit rate_limit;
    struct dispatches waiting;
    struct event *timer;
    int64_t sent_ms[RATE_LIMIT_COUNT_MAX];
    size_t sent_count;
    int64_t paused_until_ms;
};

struct api_client {
    struct bridge *bridge;
    const struct vendor *vendor;
    struct rate_queue queues[RATE_CLASS_COUNT];
    struct dispatches active;
};

/* Returns the time at which fewer than `count` of the queue's requests will be within the rate
 * window. */
static int64_t rate_queue_free_ms(const struct rate_queue *queue, size_t count)
{
    if (queue->rate_limit.count == 0 || queue->sent_count < count)
        return queue->paused_until_ms;
    return MAX(queue->paused_until_ms,
               queue->sent_ms[(queue->sent_count - count) % RATE_LIMIT_COUNT_MAX] +
                   queue->rate_limit.window_ms + WINDOW_MARGIN_MS);
}

bool api_client_has_slack(const struct api_client *api_client, enum rate_class rate_class)
{
    const struct rate_queue *queue = &api_client->queues[rate_class];

    return TAILQ_EMPTY(&queue->waiting) &&
           rate_queue_free_ms(queue, (queue->rate_limit.count + 1) / 2) <= clock_steady_ms();
}

static void on_due(int fd, short what, void *context)
{
    struct rate_queue *queue = context;
    struct dispatch *dispatch;

    while ((dispatch = TAILQ_FIRST(&queue->waiting)) != NULL) {
        int64_t wait_ms = rate_queue_free_ms(queue, queue->rate_limit.count) - clock_steady_ms();

        if (wait_ms > 0) {
            timer_start(queue->timer, wait_ms);
            return;
        }
        queue->sent_ms[queue->sent_count++ % RATE_LIMIT_COUNT_MAX] = clock_steady_ms();
        TAILQ_REMOVE(&queue->waiting, dispatch, link);
        TAILQ_INSERT_TAIL(&queue->api_client->active, dispatch, link);
        http_send(queue->api_client->bridge->http, &dispatch->request);
    }
}

static void dispatch_postpone(struct dispatch *dispatch, int64_t retry_after_ms)
{
    struct rate_queue *queue = dispatch->queue;
    int64_t pause_ms = retry_after_ms > 0 ? MIN(retry_after_ms, PAUSE_MS_MAX)
                                          : (int64_t)(SECOND_MS / 2) << dispatch->tries;

    queue->paused_until_ms = MAX(queue->paused_until_ms, clock_steady_ms() + pause_ms);
    TAILQ_INSERT_HEAD(&queue->waiting, dispatch, link);
    timer_start(queue->timer, 0);
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct dispatch *dispatch = context;
    const struct vendor *vendor = dispatch->api_client->vendor;
    bool is_download = dispatch->request.answer_bytes_max != 0;
    AUTO_JSON json_t *tree = is_download ? NULL : json_from_bytes(answer->body);
    bool is_throttled = answer->status == HTTP_TOO_MANY ||
                        (vendor->is_throttled != NULL && vendor->is_throttled(tree));
    bool may_pass = !is_download && (answer->failure != NULL || answer->status >= 500);

    TAILQ_REMOVE(&dispatch->api_client->active, dispatch, link);
    if ((is_throttled || may_pass) && ++dispatch->tries < TRIES_MAX) {
        dispatch_postpone(dispatch, answer->retry_after_ms);
        return;
    }

    /* The request's URL is not logged, because it may hold a secret. */
    bool has_worked = answer->status / 100 == 2;
    if (!has_worked)
        log_line("A request to %s failed: %s (status %ld).", vendor->name,
                 answer->failure != NULL ? answer->failure : "it was refused", answer->status);
    dispatch->on_done(dispatch->context, has_worked ? answer : NULL, tree);
    free(dispatch);
}

void api_client_send(struct api_client *api_client, enum rate_class rate_class,
                     struct http_request request, delivered_fn *on_done, void *context)
{
    struct dispatch *dispatch = memory_new(sizeof(*dispatch));

    *dispatch = (struct dispatch){.api_client = api_client,
                                  .queue = &api_client->queues[rate_class],
                                  .request = request,
                                  .on_done = on_done,
                                  .context = context};
    dispatch->request.party = api_client->vendor->name;
    dispatch->request.timeout_ms = TIMEOUT_MS;
    dispatch->request.on_answer = on_answer;
    dispatch->request.context = dispatch;
    TAILQ_INSERT_TAIL(&dispatch->queue->waiting, dispatch, link);
    timer_start(dispatch->queue->timer, 0);
}

struct api_client *api_client_new(struct bridge *bridge, const struct vendor *vendor)
{
    struct api_client *api_client = memory_new(sizeof(*api_client));

    api_client->bridge = bridge;
    api_client->vendor = vendor;
    TAILQ_INIT(&api_client->active);
    for (enum rate_class rate_class = 0; rate_class < RATE_CLASS_COUNT; rate_class++) {
        struct rate_queue *queue = &api_client->queues[rate_class];

        *queue = (struct rate_queue){api_client, vendor->rate_limits[rate_class],
                                     .timer = timer_new(bridge->loop, on_due, queue)};
        TAILQ_INIT(&queue->waiting);
    }
    return api_client;
}

void api_client_free(struct api_client *api_client)
{
    struct dispatch *next;

    for (enum rate_class rate_class = 0; rate_class < RATE_CLASS_COUNT; rate_class++) {
        TAILQ_CONCAT(&api_client->active, &api_client->queues[rate_class].waiting, link);
        loop_forget(&api_client->queues[rate_class].timer);
    }
    for (struct dispatch *dispatch = TAILQ_FIRST(&api_client->active); dispatch != NULL;
         dispatch = next) {
        next = TAILQ_NEXT(dispatch, link);
        free(dispatch);
    }
    free(api_client);
}
