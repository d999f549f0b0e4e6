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
    size_t cancelled_count; /* Of other interactions' jobs. */
    PbReadRequest *cursor;  /* NULL until it has a job. */
    const char *state;
    struct output_buffer buffer;

    /* reply.c's. */
    struct event *timer;
    struct arena *sending_arena; /* For the adapter too. NULL unless something is being sent. */
    bool is_stale;               /* There is more to tell than has been sent. */
    bool has_told_approval;
    bool is_sending_approval;
    bool has_told_running;
    bool wants_file;
    struct reply *ending; /* NULL until it is known. */
    bool has_sent_ending;

    /* The adapter's. */
    const char *message_id; /* Of its reply, once there is one to edit. */
    bool cannot_edit;
    const void *pending;
};

/* Takes the arena, in which the event lives. */
void interaction_begin(struct tenant *tenant, const struct chat_event *event, struct arena *arena);
void interaction_free(struct interaction *interaction);

/* For adapters: the ends of `identify`, of `fetch` (with NULL if it failed), and of sending. */
void interaction_identified(struct interaction *interaction, bool is_known, bool is_guest);
void interaction_fetched(struct interaction *interaction, const Bytes *content);
void interaction_sent(struct interaction *interaction);

/* reply.c. The job has news, which is told when the vendor's rates allow. */
void reply_update(struct interaction *interaction);

/* Each sends the last reply, and then frees the interaction. */
void reply_end(struct interaction *interaction, const char *words, bool is_private);
void reply_end_with_error(struct interaction *interaction, const struct error *error);
void reply_end_with_result(struct interaction *interaction, const PbResult *result);
