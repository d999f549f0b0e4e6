/* interaction.h: An interaction handles one person's message, from its arrival to its final reply.
 *
 * Its record is all that outlasts the process. A bridge that takes over repeats the work from the
 * start, which idempotency keys make safe, and posts only what the record does not show as posted.
 */
#pragma once
#include "clients/chat/bridge/broker_call.h"
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/output_buffer.h"

#define INTERACTIONS_MAX 2048

enum reply_step {
    REPLY_STEP_NONE,
    REPLY_STEP_SAVE,
    REPLY_STEP_APPROVAL,
    REPLY_STEP_PROGRESS,
    REPLY_STEP_UPLOAD,
    REPLY_STEP_SHARE,
    REPLY_STEP_ENDING,
};

struct interaction {
    TAILQ_ENTRY(interaction) link;
    struct bridge *bridge;
    struct tenant *tenant;
    struct inbox *inbox;
    struct arena *arena;
    PbChatRecord *record;
    struct chat_command command;
    char *sandbox;
    char *conversation; /* Messages with the same one take turns. */
    bool is_stored;     /* The broker has its record. */
    bool is_resumed;    /* Another bridge may have begun its work. */

    /* These belong to turns.c. */
    bool takes_turn;
    bool has_started;
    bool is_cancelled;
    size_t cancelled_count; /* This counts the interactions that it has cancelled. */

    /* These belong to inbox.c. */
    struct broker_call saving;
    void (*on_saved)(struct interaction *interaction);

    /* These belong to work.c and execution.c. */
    struct broker_call working;
    struct broker_call cancelling;
    struct api_task *work_task;
    struct event *work_timer;
    unsigned retry_count;
    size_t attachments_done;
    bool is_session_denied;
    PbReadRequest *cursor; /* This is NULL until the interaction follows a job. */
    const char *state;
    Bytes fetched;

    /* This is what the work gives to the reply. */
    struct output_buffer buffer;
    struct chat_file *files;
    size_t file_count;
    bool has_ended;

    /* These belong to reply.c. */
    struct event *reply_timer;
    struct api_task *reply_task;
    enum reply_step step;
    bool may_exist;        /* The step has been tried before. */
    bool is_stale;         /* The progress that was last sent is out of date. */
    bool is_unsaved;       /* Something was posted that the stored record does not show. */
    bool is_code_withheld; /* The vendor refused the request for approval with its code. */
    bool is_ending_withheld;
    bool has_told_delay;
    unsigned failure_count;
};

/* Makes an interaction with a copy of the record, and adds it to the bridge. */
struct interaction *interaction_new(struct inbox *inbox, const PbChatRecord *record);
void interaction_free(struct interaction *interaction);

/* Returns the tenant's interaction for the event with that id, or NULL. */
struct interaction *interaction_find(const struct bridge *bridge, const struct tenant *tenant,
                                     const char *id);

/* Reports whether both have the same sender. */
bool interactions_share_sender(const struct interaction *left, const struct interaction *right);

const char *interaction_profile(const struct interaction *interaction);
char *interaction_language(const struct interaction *interaction);
