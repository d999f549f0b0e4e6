#include "clients/chat/api/api_task.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/chat/api/vendor.h"

#define TIMEOUT_MS 30000
#define THROTTLES_MAX 8
#define PAUSE_MS_MAX 900000
#define TOKEN_MARGIN_MS 180000
#define PROBLEM_BYTES_MAX 200
#define HTTP_TOO_MANY 429

struct api_client {
    struct tenant *tenant;
    struct http *http;
    struct rate_limiter *limiter;
    struct event *timer;
    TAILQ_HEAD(, api_task) tasks; /* The oldest is first, and gets the first turn. */
    char access_token[1024];
    int64_t token_until_ms;
};

static const char *channel_of(const struct api_task *task)
{
    return task->event != NULL ? task->event->channel : "";
}

static void task_free(struct api_task *task)
{
    TAILQ_REMOVE(&task->tenant->api_client->tasks, task, link);
    arena_free(task->arena);
}

static void task_queue(struct api_task *task)
{
    task->phase = API_TASK_WAITING;
    timer_start(task->tenant->api_client->timer, 0);
}

static enum api_outcome answer_classify(struct api_task *task, const struct http_answer *answer,
                                        const json_t *tree)
{
    enum api_outcome outcome = API_OK;
    const char *problem = answer->failure;

    if (answer->failure == NULL && answer->status / 100 != 2)
        problem = arena_format(task->arena, "HTTP status %ld", answer->status);
    if (answer->status == HTTP_TOO_MANY)
        outcome = API_THROTTLED;
    else if (answer->failure != NULL || answer->status >= 500)
        outcome = API_UNAVAILABLE;
    else if (json_is_object(tree))
        outcome = task->tenant->vendor->classify(tree, task->arena, &problem);
    if (outcome == API_OK && answer->status / 100 != 2)
        outcome = API_REFUSED;
    task->problem = text_shorten(task->arena, text_or_empty(problem), PROBLEM_BYTES_MAX);
    return outcome;
}

/* A vendor that says how long to wait means the whole app. */
static void task_postpone(struct api_task *task, int64_t retry_after_ms)
{
    struct rate_limiter *limiter = task->tenant->api_client->limiter;
    enum rate_class rate_class = task->is_renewing ? RATE_CLASS_OTHER : task->request.rate_class;

    if (retry_after_ms > 0)
        rate_limiter_pause(limiter, rate_class, NULL, MIN(retry_after_ms, PAUSE_MS_MAX));
    else
        rate_limiter_pause(limiter, rate_class, channel_of(task),
                           (int64_t)(SECOND_MS / 2) << task->throttle_count);
    task_queue(task);
}

static void token_keep(struct api_task *task, const json_t *tree)
{
    struct api_client *client = task->tenant->api_client;
    const struct access_token_form *form = &task->tenant->vendor->access_token;
    int64_t lifetime_ms = json_count_at(tree, form->seconds_path, INT32_MAX) * SECOND_MS;

    text_copy_printable(client->access_token, sizeof(client->access_token),
                        json_text_at(tree, form->token_path));
    client->token_until_ms = clock_steady_ms() + lifetime_ms - TOKEN_MARGIN_MS;
    task->has_renewed = true;
    task_queue(task);
}

static void on_http_answer(void *context, const struct http_answer *http)
{
    struct api_task *task = context;
    bool is_file = task->request.is_download && !task->is_renewing && http->status / 100 == 2;
    AUTO_JSON json_t *tree = is_file ? NULL : json_from_bytes(http->body);
    struct api_answer answer = {answer_classify(task, http, tree), http, tree};

    task->phase = API_TASK_IDLE;
    if (task->is_abandoned) {
        task_free(task);
    } else if (answer.outcome == API_THROTTLED && ++task->throttle_count < THROTTLES_MAX) {
        task_postpone(task, http->retry_after_ms);
    } else if (task->is_renewing && answer.outcome == API_OK) {
        token_keep(task, tree);
    } else if (answer.outcome == API_TOKEN_ENDED && task->request.token != API_TOKEN_NONE &&
               !task->has_renewed && !task->is_renewing) {
        task->tenant->api_client->token_until_ms = 0;
        task_queue(task);
    } else {
        /* Bad credentials can be put right, so they must not cost anyone a reply. */
        if (task->is_renewing || answer.outcome > API_UNAVAILABLE)
            answer.outcome = API_UNAVAILABLE;
        task->on_answer(task, &answer);
    }
}

static struct http_request request_complete(const struct api_task *task)
{
    const struct api_client *client = task->tenant->api_client;
    const struct access_token_form *form = &task->tenant->vendor->access_token;
    struct http_request request = task->request.http;

    if (task->is_renewing)
        return form->request(task->tenant, task->arena);
    if (task->request.token == API_TOKEN_IN_HEADER) {
        request.bearer = client->access_token;
        request.bearer_header = form->header;
    } else if (task->request.token == API_TOKEN_IN_QUERY) {
        request.url = arena_format(task->arena, "%s?access_token=%s", request.url,
                                   url_escape(client->access_token, task->arena));
    }
    return request;
}

/* Returns 0 if the request was sent, and otherwise the milliseconds to wait. */
static int64_t task_try(struct api_client *client, struct api_task *task)
{
    task->is_renewing = task->request.token != API_TOKEN_NONE && !task->has_renewed &&
                        clock_steady_ms() >= client->token_until_ms;

    int64_t wait_ms = rate_limiter_take(
        client->limiter, task->is_renewing ? RATE_CLASS_OTHER : task->request.rate_class,
        channel_of(task));
    if (wait_ms > 0)
        return wait_ms;

    struct http_request request = request_complete(task);
    request.party = client->tenant->vendor->name;
    request.timeout_ms = TIMEOUT_MS;
    request.on_answer = on_http_answer;
    request.context = task;
    task->phase = API_TASK_ACTIVE;
    http_send(client->http, &request);
    return 0;
}

static void on_due(int fd, short what, void *context)
{
    struct api_client *client = context;
    struct api_task *task;
    int64_t next_ms = INT64_MAX;

    TAILQ_FOREACH (task, &client->tasks, link) {
        int64_t wait_ms = task->phase == API_TASK_WAITING ? task_try(client, task) : 0;

        if (wait_ms > 0)
            next_ms = MIN(next_ms, wait_ms);
    }
    if (next_ms != INT64_MAX)
        timer_start(client->timer, next_ms);
}

struct api_client *api_client_new(struct event_base *loop, struct tenant *tenant,
                                  struct http_route route)
{
    struct api_client *client = memory_new(sizeof(*client));

    client->tenant = tenant;
    client->http = http_new(loop);
    client->limiter = rate_limiter_new(&tenant->vendor->rate_limits);
    client->timer = timer_new(loop, on_due, client);
    TAILQ_INIT(&client->tasks);
    http_set_route(client->http, route);
    return client;
}

void api_client_free(struct api_client *client)
{
    if (client == NULL)
        return;
    http_free(client->http);
    while (!TAILQ_EMPTY(&client->tasks))
        task_free(TAILQ_FIRST(&client->tasks));
    rate_limiter_free(client->limiter);
    loop_forget(&client->timer);
    free(client);
}

bool api_client_has_room(struct api_client *client, enum rate_class rate_class, const char *channel)
{
    return rate_limiter_has_room(client->limiter, rate_class, channel);
}

struct api_task *api_task_new(struct tenant *tenant, const PbChatEvent *event, api_done_fn *on_done,
                              void *context, struct api_task **slot)
{
    struct arena *arena = arena_new();
    struct api_task *task = arena_take(arena, sizeof(*task));

    *task = (struct api_task){
        tenant,           arena,         message_copy(arena, event), .handle = "",
        .message_id = "", .problem = "", .on_done = on_done,         .context = context,
        .slot = slot};
    TAILQ_INSERT_TAIL(&tenant->api_client->tasks, task, link);
    if (slot != NULL)
        *slot = task;
    return task;
}

void api_task_abandon(struct api_task **slot)
{
    struct api_task *task = TAKE_POINTER(*slot);

    if (task != NULL && task->phase == API_TASK_ACTIVE)
        task->is_abandoned = true;
    else if (task != NULL)
        task_free(task);
}

bool api_task_is_in_flight(const struct api_task *task)
{
    return task != NULL && task->phase == API_TASK_ACTIVE;
}

void api_task_send(struct api_task *task, struct api_request request, api_answer_fn *on_answer)
{
    task->request = request;
    task->on_answer = on_answer;
    task->throttle_count = 0;
    task->has_renewed = false;
    task_queue(task);
}

void api_task_finish(struct api_task *task, enum api_outcome outcome)
{
    task->outcome = outcome;
    if (task->slot != NULL)
        *task->slot = NULL;
    if (task->on_done != NULL)
        task->on_done(task->context, task);
    task_free(task);
}

void api_task_conclude(struct api_task *task, const struct api_answer *answer)
{
    api_task_finish(task, answer->outcome);
}

void api_task_refuse(struct api_task *task, const char *problem)
{
    task->problem = problem;
    api_task_finish(task, API_REFUSED);
}

static void on_downloaded(struct api_task *task, const struct api_answer *answer)
{
    task->file.content = answer->http->body;
    api_task_conclude(task, answer);
}

void api_task_download(struct api_task *task, struct api_request request)
{
    request.is_download = true;
    request.http.answer_bytes_max = FILE_BYTES_MAX;
    api_task_send(task, request, on_downloaded);
}
