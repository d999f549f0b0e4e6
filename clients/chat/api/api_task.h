/* api_task.h: An API task is one thing that an adapter does through its vendor's API, such as
 * posting a message. It makes one request at a time, within the vendor's rate limits. A request
 * that is throttled, or whose access token has ended, is sent again. Any other failure goes to the
 * adapter, because the request may have had its effect. */
#pragma once
#include <sys/queue.h>

#include "clients/chat/api/payload.h"
#include "clients/chat/api/rate_limiter.h"
#include "clients/chat/api/tenant.h"

#define BUTTONS_MAX 3

enum api_outcome {
    API_OK,
    API_REFUSED,     /* Trying again would not help. */
    API_UNAVAILABLE, /* It may work later, and it may have worked this time. */
    /* Only `classify` gives these two. */
    API_THROTTLED,
    API_TOKEN_ENDED,
};

enum api_token {
    API_TOKEN_NONE,
    API_TOKEN_IN_HEADER,
    API_TOKEN_IN_QUERY,
};

struct api_request {
    struct http_request http;
    enum rate_class rate_class;
    enum api_token token; /* This says where the tenant's access token goes. */
    bool is_download;     /* A successful answer is a file, and is not the API's JSON. */
};

/* An answer is valid until the callback returns. */
struct api_answer {
    enum api_outcome outcome;
    const struct http_answer *http;
    const json_t *tree; /* This may be NULL. */
};

/* Pressing a button is like sending its command. */
struct button {
    const char *label;
    const char *command;
};

/* A reply is a message to send, or the new content of a message that was sent. Both texts are plain
 * and untrusted. */
struct reply {
    const char *words;
    const char *block; /* This is output or code, or "" if there is none. */
    bool is_private;
    struct button buttons[BUTTONS_MAX];
    size_t button_count;
};

struct chat_file {
    const char *name;
    Bytes content;
    bool is_picture;
};

struct api_task;
typedef void api_answer_fn(struct api_task *task, const struct api_answer *answer);

/* The task is freed when this returns. */
typedef void api_done_fn(void *context, const struct api_task *task);

/* vendor.h says which members each of an adapter's functions reads and fills. */
struct api_task {
    struct tenant *tenant;
    struct arena *arena;
    const PbChatEvent *event;

    struct reply reply;
    struct chat_file file;
    const char *handle;
    const char *message_id;
    const char *marker; /* These 32 characters are the same each time that one post is tried. */
    bool may_exist;     /* An earlier try may have worked. */
    int64_t since_ms;   /* No try was before this calendar time. */
    bool has_existed;
    bool is_guest;

    enum api_outcome outcome;
    const char *problem; /* This says why the latest request failed, and holds no secret. */
    unsigned step;       /* This belongs to the adapter. */

    /* The members from here belong to api_task.c. */
    TAILQ_ENTRY(api_task) link;
    enum {
        API_TASK_IDLE,
        API_TASK_WAITING,
        API_TASK_ACTIVE
    } phase;
    struct api_request request;
    api_answer_fn *on_answer;
    unsigned throttle_count;
    bool is_renewing;
    bool has_renewed;
    bool is_abandoned;
    api_done_fn *on_done;
    void *context;
    struct api_task **slot;
};

/* The route must outlive the client. */
struct api_client *api_client_new(struct event_base *loop, struct tenant *tenant,
                                  struct http_route route);

/* Frees the client and its tasks, without calling any of them back. Accepts NULL. */
void api_client_free(struct api_client *client);

/* Reports whether a request could be sent now and still leave room for more important ones. */
bool api_client_has_room(struct api_client *client, enum rate_class rate_class,
                         const char *channel);

/* Makes a task with a copy of the event, which may be NULL. If `slot` is not NULL, it holds the
 * task until just before `on_done`, which may be NULL too. */
struct api_task *api_task_new(struct tenant *tenant, const PbChatEvent *event, api_done_fn *on_done,
                              void *context, struct api_task **slot);

/* Drops the task in the slot, if there is one, without calling it back. */
void api_task_abandon(struct api_task **slot);

/* Reports whether the vendor may be acting on a request of the task, which may be NULL. */
bool api_task_is_in_flight(const struct api_task *task);

/* Queues the task's next request, whose parts must last as long as the task. */
void api_task_send(struct api_task *task, struct api_request request, api_answer_fn *on_answer);

/* api_task_conclude ends the task with an answer's outcome, and can be a request's callback. */
void api_task_finish(struct api_task *task, enum api_outcome outcome);
void api_task_conclude(struct api_task *task, const struct api_answer *answer);

/* Ends the task as refused, for a reason of the adapter's own. */
void api_task_refuse(struct api_task *task, const char *problem);

/* Downloads a file of up to FILE_BYTES_MAX into the task's `file`, and ends the task. */
#define FILE_BYTES_MAX ((size_t)7 << 20)
void api_task_download(struct api_task *task, struct api_request request);
