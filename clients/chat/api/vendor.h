/* vendor.h: Defines the interface that the adapter for each chat vendor implements. The rest of the
 * bridge is the same for every vendor. */
#pragma once
#include "clients/chat/api/api_task.h"
#include "clients/chat/api/inbound.h"

/* This says how a vendor exchanges an app's secret for a short-lived access token. */
struct access_token_form {
    struct http_request (*request)(const struct tenant *tenant, struct arena *arena);
    const char *token_path;
    const char *seconds_path;
    const char *header; /* NULL means Authorization. */
};

/* A function that takes a task ends it with api_task_finish, and may do so before it returns. */
struct vendor {
    const char *name;
    struct rate_limits rate_limits;
    struct access_token_form access_token;
    size_t text_bytes_max; /* This limits the length of the text from `render`. */
    bool can_edit;
    bool has_binary_frames;
    /* A word that stands alone after a fence always names a language, as in Markdown. */
    bool has_markdown_fences;

    int (*configure)(struct tenant *tenant, const void *section, const struct tenant_setup *setup,
                     struct error *error);
    /* Says how a request went, by its answer's JSON. Unless it went well, this may replace the text
     * of the problem. */
    enum api_outcome (*classify)(const json_t *answer, struct arena *arena, const char **problem);
    /* Tries the credentials, and learns who the bot is. */
    void (*sign_in)(struct api_task *task);
    /* Is refused if the app lacks a permission, with a `problem` that says what to add. */
    void (*check_permissions)(struct api_task *task);

    /* Verifies and parses a webhook. It returns a negative errno if that is forged or too old. */
    int (*receive_webhook)(struct inbound *inbound);
    /* Gives a WebSocket's URL as the task's `handle`. */
    void (*locate)(struct api_task *task);
    void (*receive_frame)(struct inbound *inbound);
    /* Makes the message to send at the tenant's `ping_interval_ms`. It may be NULL. */
    Bytes (*ping)(const struct tenant *tenant, struct arena *arena);

    /* Fills `is_guest` for the event's sender. It may be NULL. */
    void (*identify)(struct api_task *task);
    /* Downloads the attachment with that `handle` into `file`. */
    void (*fetch)(struct api_task *task);

    /* Formats a reply, and escapes anything in it that could mention someone or end the code
     * block. */
    char *(*render)(const struct reply *reply, struct arena *arena);
    /* Posts the `reply`, and gives its `message_id` if it can be edited. If it `may_exist`, this
     * avoids a second message with the same `marker` where it can, and sets `has_existed` if the
     * message may have older content. */
    void (*post)(struct api_task *task);
    /* Gives the message with that `message_id` the content of `reply`. */
    void (*edit)(struct api_task *task);
    /* `upload` sends the `file` and gives its `handle`. `share` then posts it, as `post` would. */
    void (*upload)(struct api_task *task);
    void (*share)(struct api_task *task);
};
