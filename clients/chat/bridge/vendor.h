/* vendor.h: Defines the interface that the adapter for each chat vendor implements. The rest of the
 * bridge is the same for every vendor. */
#pragma once
#include <event2/keyvalq_struct.h>

#include "base/memory.h"
#include "clients/chat/bridge/api_client.h"
#include "clients/chat/bridge/bridge.h"
#include "proto/codec/json.h"

#define ATTACHMENTS_MAX 10
#define ATTACHMENT_BYTES_MAX (7 * MIB)

/* This invisible character breaks up a sequence that the chat would otherwise read as markup. */
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

struct attachment {
    const char *name;
    const char *handle; /* The adapter downloads the attachment by this handle. */
};

/* A chat event is a message that someone sent. None of its strings is NULL. */
struct chat_event {
    const char *id;
    const char *user;
    const char *channel;
    const char *text; /* This is the text with the vendor's markup removed. */
    struct attachment attachments[ATTACHMENTS_MAX];
    /* This counts all attachments, even those that do not fit in the array above. */
    size_t attachment_count;

    const char *group; /* This is the sender's workspace or organization. */

    /* The members from here belong to the adapter. */
    const char *thread;
    const char *reply_url;
};

/* This holds one webhook request from the vendor, and the answer to it. */
struct webhook_request {
    struct tenant *tenant;
    struct arena *arena;
    const struct evkeyvalq *headers;
    Bytes body; /* A NUL follows the body. */

    char *answer;            /* This is JSON, or NULL for an empty answer. */
    struct chat_event event; /* Its id is empty if there is nothing to do. */
};

/* A reply is a message to send, or the new content of a message that was sent. Both texts are plain
 * and untrusted. */
struct reply {
    const char *words;
    const char *block; /* This is output or code, or "" if there is none. */
    bool is_private;
};

struct interaction;

/* A function that takes an interaction reports its outcome through a function in interaction.h. */
struct vendor {
    const char *name;
    struct rate_limit rate_limits[RATE_CLASS_COUNT];
    size_t text_bytes_max; /* This limits the length of the text from `render`. */
    bool can_edit;

    int (*configure)(struct tenant *tenant, const void *section, struct error *error);
    /* Verifies and parses a request. It returns a negative errno if the request is forged or too
     * old. */
    int (*receive)(struct webhook_request *webhook);
    /* Detects throttling that is not reported as HTTP 429. It may be NULL. */
    bool (*is_throttled)(const json_t *answer);

    /* Formats a reply, and escapes anything in it that could mention someone or end the code
     * block. */
    char *(*render)(const struct reply *reply, struct arena *arena);
    void (*identify)(struct interaction *interaction); /* This may be NULL. */
    void (*fetch)(struct interaction *interaction, const struct attachment *attachment);
    void (*send)(struct interaction *interaction, const char *text, bool is_private);
    void (*send_file)(struct interaction *interaction, const char *name,
                      Bytes content); /* This may be NULL. */
};

/* The functions from here are helpers for adapters, and are defined in webhook_request.c. */

/* Returns the header's value, or "" if it was not sent. */
const char *webhook_request_header(const struct webhook_request *webhook, const char *name);

/* Reports whether a decimal timestamp, in units of `unit_ms`, is within `window_ms` of now. */
bool time_is_fresh(const char *text, int64_t unit_ms, int64_t window_ms);

/* Compares two signatures in constant time. */
bool signatures_match(const char *given, const char *expected);

Bytes hmac_sha256(const char *secret, Bytes prefix, Bytes content, struct arena *arena);

/* Parses JSON into a tree that the caller owns. Returns NULL if the bytes are not JSON. */
json_t *json_from_bytes(Bytes bytes);

/* json_text_at returns the string at a path such as "event.user", or "" if there is none. The
 * string belongs to the tree. */
const char *json_text_at(const json_t *tree, const char *path);
json_t *json_at(const json_t *tree, const char *path);

/* Returns the string at a path, copied into the webhook request's arena. */
char *webhook_request_text(const struct webhook_request *webhook, const json_t *tree,
                           const char *path);

void webhook_request_add_attachment(struct webhook_request *webhook, const char *name,
                                    const char *handle);

/* Encodes a tree as text, and frees the tree. */
char *json_to_text(json_t *tree, struct arena *arena);

/* Replaces substrings in a single pass. `pairs` alternates between a string to find and its
 * replacement, and ends with NULL. */
char *text_replace(const char *text, const char *const *pairs, struct arena *arena);

/* Percent-encodes text for a URL's path or query, or for a form. */
char *url_escape(const char *text, struct arena *arena);
