/* interaction.h: An interaction handles one person's message, from its acknowledgement to its last
 * reply. interaction.c makes its calls to the broker, and reply.c keeps its reply up to date. */
#pragma once
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/output_buffer.h"
#include "clients/chat/bridge/vendor.h"

#define INTERACTIONS_MAX 256
#define INTERACTIONS_OF_ONE_MAX 8

struct interaction {
    TAILQ_ENTRY(interaction) link;
    struct tenant *tenant;
    struct arena *arena;
    struct chat_event event;
    struct chat_command command;
    PbOnBehalfOf *person;
    char *sandbox;
    size_t attachments_done;

    struct channel_call *call;
    struct event *retry_timer;
    unsigned retry_count;
    bool is_cancelled;
    size_t cancelled_count; /* This counts the jobs of other interactions that it has cancelled. */
    PbReadRequest *cursor;  /* This is NULL until the interaction has a job. */
    const char *state;
    struct output_buffer buffer;

    /* The members from here belong to reply.c. */
    struct event *timer;
    /* The adapter may use this too. It is NULL unless something is being sent. */
    struct arena *sending_arena;
    bool is_stale; /* The reply that was last sent is out of date. */
    bool has_told_approval;
    bool is_sending_approval;
    bool has_told_running;
    bool wants_file;
    struct reply *ending; /* This is the final reply, or NULL until it is known. */
    bool has_sent_ending;

    /* The members from here belong to the adapter. */
    const char *message_id; /* This is the id of the reply, once there is one to edit. */
    bool cannot_edit;
    const void *pending;
};

/* Starts an interaction. It takes ownership of the arena that holds the event. */
void interaction_begin(struct tenant *tenant, const struct chat_event *event, struct arena *arena);
void interaction_free(struct interaction *interaction);

/* An adapter calls these when it has finished `identify`, `fetch` (with NULL if that failed) and
 * sending. */
void interaction_identified(struct interaction *interaction, bool is_known, bool is_guest);
void interaction_fetched(struct interaction *interaction, const Bytes *content);
void interaction_sent(struct interaction *interaction);

/* Marks the reply as out of date, so that it is sent again when the vendor's rate limits allow.
 * This and the functions below are defined in reply.c. */
void reply_update(struct interaction *interaction);

/* Each of these sends the final reply, and then frees the interaction. */
void reply_end(struct interaction *interaction, const char *words, bool is_private);
void reply_end_with_error(struct interaction *interaction, const struct error *error);
void reply_end_with_result(struct interaction *interaction, const PbResult *result);
