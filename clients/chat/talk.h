/* talk.h: one person's message, from its acknowledgement to its last reply.
 * talk.c makes its calls to the broker, and telling.c keeps its reply up to date. */
#pragma once
#include "clients/chat/scroll.h"
#include "clients/chat/vendor.h"
#include "clients/chat/wish.h"

#define TALKS_MAX 256
#define TALKS_OF_ONE_MAX 8

struct talk {
    TAILQ_ENTRY(talk) link;
    struct tenant *tenant;
    struct arena *arena;
    struct chat_event event;
    struct wish wish;
    PbOnBehalfOf *person;
    char *sandbox;
    size_t attachments_done;

    struct channel_call *call;
    struct event *retry_timer;
    unsigned retry_count;
    bool is_cancelled;
    size_t cancelled_count; /* Of other talks' jobs. */
    PbReadRequest *cursor;  /* NULL until it has a job. */
    const char *state;
    struct scroll scroll;

    /* telling.c's. */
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
void talk_begin(struct tenant *tenant, const struct chat_event *event, struct arena *arena);
void talk_free(struct talk *talk);

/* For adapters: the ends of `identify`, of `fetch` (with NULL if it failed), and of sending. */
void talk_identified(struct talk *talk, bool is_known, bool is_guest);
void talk_fetched(struct talk *talk, const Bytes *content);
void talk_sent(struct talk *talk);

/* telling.c. The job has news, which is told when the vendor's rates allow. */
void telling_update(struct talk *talk);

/* Each sends the last reply, and then frees the talk. */
void telling_end(struct talk *talk, const char *words, bool is_private);
void telling_end_with_error(struct talk *talk, const struct error *error);
void telling_end_with_result(struct talk *talk, const PbResult *result);
