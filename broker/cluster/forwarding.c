/* Sends and receives the messages between brokers. They travel as rows in the store, so brokers
 * need neither each other's addresses nor a secret. Whoever can write to the store is trusted. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/rpc/dispatch.h"

/* This is longer than any call waits at the other broker. */
#define ANSWER_WAIT_MS (CALL_WAIT_MAX_MS + 5 * SECOND_MS)

struct sending {
    struct arena *arena;
    const char *recipient;
    Bytes packed;
};

/* One of our calls that is at another broker. It lives in the call's arena. */
struct sent_call {
    TAILQ_ENTRY(sent_call) link;
    struct call *call;
    const char *number;
    const char *recipient;
    int64_t until_ms;
    forwarded_fn *on_done;
};

/* Says where to send the answer to a call that another broker forwarded. */
struct return_address {
    struct cluster *cluster;
    char sender[IDENTIFIER_SIZE];
    char number[IDENTIFIER_SIZE];
};

static int sending_work(struct database *database, void *context)
{
    const struct sending *sending = context;

    return database_forwarded_call_send(database, sending->recipient, sending->packed);
}

/* If the message was lost, the call that waits for it runs out of time. */
static void on_sent(void *context, int status)
{
    arena_free(((struct sending *)context)->arena);
}

static void message_send(struct cluster *cluster, const char *recipient, PbForwardedCall *message)
{
    struct arena *arena = arena_new();
    struct sending *sending = arena_take(arena, sizeof(*sending));

    message->sender = cluster->id;
    *sending =
        (struct sending){arena, arena_string(arena, recipient), message_pack(arena, message)};
    store_submit(cluster->core->store, &(struct store_operation){sending_work, on_sent, sending});
    store_notify(cluster->core->store, cluster->notifier);
}

void forwarding_send_call(struct call *call, const char *recipient, forwarded_fn *on_done)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct cluster *cluster = cluster_of(call);
    struct sent_call *sent = arena_take(call->arena, sizeof(*sent));
    PbForwardedCall *message = pb_forwarded_call_new(arena);

    *sent = (struct sent_call){
        .call = call,
        .number =
            arena_format(call->arena, "%llu", (unsigned long long)++cluster->latest_call_number),
        .recipient = arena_string(call->arena, recipient),
        .until_ms = clock_steady_ms() + ANSWER_WAIT_MS,
        .on_done = on_done,
    };
    index_add(&cluster->sent_calls_by_number, sent->number, sent);
    TAILQ_INSERT_TAIL(&cluster->sent_calls, sent, link);

    message->number = (char *)sent->number;
    message->content_case = PB_FORWARDED_CALL_CONTENT_CALL;
    message->call = pb_forwarded_request_new(arena);
    message->call->method = (char *)call_type_of(call->id)->name;
    message->call->principal = call->principal;
    message->call->request = message_pack(arena, call->request);
    message_send(cluster, recipient, message);
}

void forwarding_send_abandoned(struct cluster *cluster, const char *job_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct remote_job *remote = remote_job_find(cluster, job_id);
    PbForwardedCall *message = pb_forwarded_call_new(arena);

    message->content_case = PB_FORWARDED_CALL_CONTENT_ABANDONED_ID;
    message->abandoned_id = (char *)job_id;
    if (remote != NULL)
        message_send(cluster, remote->job->owner_broker, message);
}

static void sent_call_end(struct cluster *cluster, struct sent_call *sent,
                          const PbForwardedCallAnswer *answer)
{
    index_remove(&cluster->sent_calls_by_number, sent->number);
    TAILQ_REMOVE(&cluster->sent_calls, sent, link);
    sent->on_done(sent->call, answer);
}

void forwarding_sweep(struct cluster *cluster)
{
    struct sent_call *next;

    for (struct sent_call *sent = TAILQ_FIRST(&cluster->sent_calls); sent != NULL; sent = next) {
        next = TAILQ_NEXT(sent, link);
        if (clock_steady_ms() > sent->until_ms ||
            peers_find(cluster->peers, sent->recipient) == NULL)
            sent_call_end(cluster, sent, NULL);
    }
}

static void answer_send(struct return_address *address, PbForwardedCallAnswer *answer)
{
    PbForwardedCall message;

    protobuf_c_message_init(PB_FORWARDED_CALL, &message);
    message.number = address->number;
    message.content_case = PB_FORWARDED_CALL_CONTENT_ANSWER;
    message.answer = answer;
    message_send(address->cluster, address->sender, &message);
}

static void on_answer(void *address, const void *response, const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(arena);

    answer->outcome_case = error != NULL ? PB_FORWARDED_CALL_ANSWER_OUTCOME_ERROR
                                         : PB_FORWARDED_CALL_ANSWER_OUTCOME_RESPONSE;
    if (error != NULL)
        answer->error = error_to_message(error, arena);
    else
        answer->response = message_pack(arena, response);
    answer_send(address, answer);
}

static void on_job_id(void *address, const char *job_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(arena);

    answer->outcome_case = PB_FORWARDED_CALL_ANSWER_OUTCOME_JOB_ID;
    answer->job_id = (char *)job_id;
    answer_send(address, answer);
}

void forwarding_redirect(struct call *call)
{
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(call->arena);

    answer->outcome_case = PB_FORWARDED_CALL_ANSWER_OUTCOME_HAS_MOVED;
    answer->has_moved = true;
    answer_send(call->origin.context, answer);
    call_free(call);
}

static void call_receive(struct cluster *cluster, const PbForwardedCall *message)
{
    struct return_address address = {cluster};
    struct origin origin = {
        .answer = on_answer,
        .answer_job_id = on_job_id,
        .context = &address,
        .context_size = sizeof(address),
        .body_bytes_max = SIZE_MAX,
    };

    text_copy(address.sender, sizeof(address.sender), message->sender);
    text_copy(address.number, sizeof(address.number), message->number);
    call_begin(cluster->broker, &origin,
               &(struct credentials){.forwarded_principal = message->call->principal},
               message->call->method, message->call->request);
}

void forwarding_receive(struct cluster *cluster, Bytes packed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbForwardedCall *message = message_unpack(arena, PB_FORWARDED_CALL, packed);

    if (message == NULL || message->content_case == 0) {
        heartbeat_mark_in_doubt(cluster);
    } else if (message->content_case == PB_FORWARDED_CALL_CONTENT_CALL) {
        call_receive(cluster, message);
    } else if (message->content_case == PB_FORWARDED_CALL_CONTENT_ANSWER) {
        struct sent_call *sent = index_find(&cluster->sent_calls_by_number, message->number);

        if (sent != NULL)
            sent_call_end(cluster, sent, message->answer);
    } else {
        struct job *job = registry_find(&cluster->scheduler->registry, message->abandoned_id);

        if (job != NULL)
            lifecycle_stop(job, NULL);
    }
}
