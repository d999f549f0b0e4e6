/* vendor.h: Defines the interface that the adapter for each chat vendor implements. All else is the
 * same for every vendor. */
#pragma once
#include <event2/keyvalq_struct.h>

#include "base/memory.h"
#include "clients/chat/bridge/api_client.h"
#include "clients/chat/bridge/bridge.h"
#include "proto/codec/json.h"

#define ATTACHMENTS_MAX 10
#define ATTACHMENT_BYTES_MAX (7 * MIB)

/* Between two characters, it keeps them from being read together, and shows as nothing. */
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

struct attachment {
    const char *name;
    const char *handle; /* What the adapter fetches it by. */
};

/* What someone sent. No text is NULL. */
struct chat_event {
    const char *id;
    const char *user;
    const char *channel;
    const char *text; /* With the vendor's markup undone. */
    struct attachment attachments[ATTACHMENTS_MAX];
    size_t attachment_count; /* As many as there were; only the first are above. */

    const char *group; /* The sender's workspace or organization. */

    /* The adapter's own. */
    const char *thread;
    const char *reply_url;
};

/* One request from the vendor, and what to answer it with. */
struct webhook_request {
    struct tenant *tenant;
    struct arena *arena;
    const struct evkeyvalq *headers;
    Bytes body; /* A NUL follows it. */

    char *answer;            /* JSON; NULL for an empty answer. */
    struct chat_event event; /* With an empty id if there is nothing to do. */
};

/* A message to send, or the new content of the interaction's message. Both texts are plain and
 * untrusted. */
struct reply {
    const char *words;
    const char *block; /* Output or code; "" if there is none. */
    bool is_private;
};

struct interaction;

/* Functions that take an interaction end by calling what interaction.h names. */
struct vendor {
    const char *name;
    struct rate_limit rate_limits[RATE_CLASS_COUNT];
    size_t text_bytes_max; /* Of what `render` gives. */
    bool can_edit;

    int (*configure)(struct tenant *tenant, const void *section, struct error *error);
    /* Negative if the request is not the vendor's, or not fresh. */
    int (*receive)(struct webhook_request *webhook);
    bool (*is_throttled)(const json_t *answer); /* Besides HTTP 429. May be NULL. */

    /* With nothing left in it that could mention anyone or end its block. */
    char *(*render)(const struct reply *reply, struct arena *arena);
    void (*identify)(struct interaction *interaction); /* May be NULL. */
    void (*fetch)(struct interaction *interaction, const struct attachment *attachment);
    void (*send)(struct interaction *interaction, const char *text, bool is_private);
    void (*send_file)(struct interaction *interaction, const char *name,
                      Bytes content); /* May be NULL. */
};

/* webhook_request.c: for adapters. */

/* "" if it was not sent. */
const char *webhook_request_header(const struct webhook_request *webhook, const char *name);

/* Whether a time in decimal, in units of that many milliseconds, is within the window of now. */
bool time_is_fresh(const char *text, int64_t unit_ms, int64_t window_ms);

/* In constant time. */
bool signatures_match(const char *given, const char *expected);

Bytes hmac_sha256(const char *secret, Bytes prefix, Bytes content, struct arena *arena);

/* The caller owns the tree. NULL if the bytes are not JSON. */
json_t *json_from_bytes(Bytes bytes);

/* The text at a path like "event.user"; "" if there is none. It lasts as long as the tree. */
const char *json_text_at(const json_t *tree, const char *path);
json_t *json_at(const json_t *tree, const char *path);

/* The same, copied to the webhook request's arena. */
char *webhook_request_text(const struct webhook_request *webhook, const json_t *tree,
                           const char *path);

void webhook_request_add_attachment(struct webhook_request *webhook, const char *name,
                                    const char *handle);

/* Takes the tree. */
char *json_to_text(json_t *tree, struct arena *arena);

/* `pairs` is what to find and what to put, in turn, and ends with NULL. It is one pass. */
char *text_replace(const char *text, const char *const *pairs, struct arena *arena);

/* For a URL's path or query, or a form. */
char *url_escape(const char *text, struct arena *arena);
