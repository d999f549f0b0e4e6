/* Messages between brokers. They travel as rows, so brokers need neither each other's addresses nor
 * a secret: whoever can write to the store is a broker already. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/store/engine.h"

/* Longer than any call waits at its far end. */
#define ANSWER_WAIT_MS (CALL_WAIT_MAX_MS + 5 * SECOND_MS)

struct sending {
    struct arena *arena;
    const char *recipient;
    Bytes packed;
};

/* A call of ours that is at another broker. It lives in the call's arena. */
struct forwarded_call_wait {
    TAILQ_ENTRY(forwarded_call_wait) link;
    struct call *call;
    const char *number;
    const char *recipient;
    int64_t until_ms;
    forwarded_call_done_fn *on_done;
    void *context;
};

/* Another broker's call that is here. */
struct forwarded_call_visitor {
    struct cluster *cluster;
    char sender[IDENTIFIER_SIZE];
    char number[IDENTIFIER_SIZE];
};

static int sending_work(struct database *database, void *context)
{
    const struct sending *sending = context;

    return database_forwarded_call_send(database, sending->recipient, sending->packed);
}

/* One that is lost is made up for by its caller's deadline. */
static void on_sent(void *context, int status)
{
    arena_free(((struct sending *)context)->arena);
}

void forwarded_call_send(struct cluster *cluster, const char *recipient, PbForwardedCall *forwarded)
{
    struct arena *arena = arena_new();
    struct sending *sending = arena_take(arena, sizeof(*sending));

    forwarded->sender = cluster->id;
    *sending =
        (struct sending){arena, arena_string(arena, recipient), message_pack(arena, forwarded)};
    store_submit(cluster->broker->store, &(struct store_operation){sending_work, on_sent, sending});
    store_nudge(cluster->broker->store, cluster->notifier);
}

void forwarded_call_make(struct call *call, const char *recipient, forwarded_call_done_fn *on_done,
                         void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct cluster *cluster = call->broker->cluster;
    struct forwarded_call_wait *wait = arena_take(call->arena, sizeof(*wait));
    PbForwardedCall *forwarded = pb_forwarded_call_new(arena);

    *wait = (struct forwarded_call_wait){
        .call = call,
        .number = arena_format(call->arena, "%llu",
                               (unsigned long long)++cluster->latest_forwarded_number),
        .recipient = arena_string(call->arena, recipient),
        .until_ms = clock_steady_ms() + ANSWER_WAIT_MS,
        .on_done = on_done,
        .context = context,
    };
    index_add(&cluster->forwarded_calls_by_number, wait->number, wait);
    TAILQ_INSERT_TAIL(&cluster->forwarded_calls, wait, link);

    forwarded->number = (char *)wait->number;
    forwarded->content_case = PB_FORWARDED_CALL_CONTENT_CALL;
    forwarded->call = pb_forwarded_request_new(arena);
    forwarded->call->method = (char *)call_type_of(call->id)->name;
    forwarded->call->principal = call->principal;
    forwarded->call->request = message_pack(arena, call->request);
    forwarded_call_send(cluster, recipient, forwarded);
}

static void wait_end(struct cluster *cluster, struct forwarded_call_wait *wait,
                     const PbForwardedCallAnswer *answer)
{
    index_remove(&cluster->forwarded_calls_by_number, wait->number);
    TAILQ_REMOVE(&cluster->forwarded_calls, wait, link);
    wait->on_done(wait->call, answer, wait->context);
}

void forwarded_calls_sweep(struct cluster *cluster, bool all)
{
    struct forwarded_call_wait *next;

    if (all) {
        index_clear(&cluster->forwarded_calls_by_number, NULL);
        return;
    }
    for (struct forwarded_call_wait *wait = TAILQ_FIRST(&cluster->forwarded_calls); wait != NULL;
         wait = next) {
        next = TAILQ_NEXT(wait, link);
        if (clock_steady_ms() > wait->until_ms || peer_find(cluster, wait->recipient) == NULL)
            wait_end(cluster, wait, NULL);
    }
}

static void visit_answer(struct forwarded_call_visitor *visit, PbForwardedCallAnswer *answer)
{
    PbForwardedCall forwarded;

    protobuf_c_message_init(PB_FORWARDED_CALL, &forwarded);
    forwarded.number = visit->number;
    forwarded.content_case = PB_FORWARDED_CALL_CONTENT_ANSWER;
    forwarded.answer = answer;
    forwarded_call_send(visit->cluster, visit->sender, &forwarded);
}

static void on_answer(void *visit, const void *response, const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(arena);

    answer->outcome_case = error != NULL ? PB_FORWARDED_CALL_ANSWER_OUTCOME_ERROR
                                         : PB_FORWARDED_CALL_ANSWER_OUTCOME_RESPONSE;
    if (error != NULL)
        answer->error = error_to_message(error, arena);
    else
        answer->response = message_pack(arena, response);
    visit_answer(visit, answer);
}

void forwarded_call_turn_back(struct call *call)
{
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(call->arena);

    answer->outcome_case = PB_FORWARDED_CALL_ANSWER_OUTCOME_HAS_MOVED;
    answer->has_moved = true;
    visit_answer(call->origin.context, answer);
    call_free(call);
}

void forwarded_call_name_job(struct call *call)
{
    PbForwardedCallAnswer *answer = pb_forwarded_call_answer_new(call->arena);

    answer->outcome_case = PB_FORWARDED_CALL_ANSWER_OUTCOME_JOB_ID;
    answer->job_id = call->job->id;
    visit_answer(call->origin.context, answer);
    attachment_await(call->job);
    call_free(call);
}

static void call_receive(struct cluster *cluster, const PbForwardedCall *forwarded)
{
    struct forwarded_call_visitor visit = {cluster};
    struct origin origin = {
        .answer = on_answer,
        .context = &visit,
        .context_size = sizeof(visit),
        .is_forwarded = true,
        .body_bytes_max = SIZE_MAX,
    };

    text_copy(visit.sender, sizeof(visit.sender), forwarded->sender);
    text_copy(visit.number, sizeof(visit.number), forwarded->number);
    call_begin(cluster->broker, &origin,
               &(struct credentials){.vouched = forwarded->call->principal},
               forwarded->call->method, forwarded->call->request);
}

void forwarded_call_receive(struct cluster *cluster, Bytes packed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbForwardedCall *forwarded = message_unpack(arena, PB_FORWARDED_CALL, packed);

    if (forwarded == NULL || forwarded->content_case == 0) {
        cluster_doubt(cluster);
    } else if (forwarded->content_case == PB_FORWARDED_CALL_CONTENT_CALL) {
        call_receive(cluster, forwarded);
    } else if (forwarded->content_case == PB_FORWARDED_CALL_CONTENT_ANSWER) {
        struct forwarded_call_wait *wait =
            index_find(&cluster->forwarded_calls_by_number, forwarded->number);

        if (wait != NULL)
            wait_end(cluster, wait, forwarded->answer);
    } else {
        struct job *job = registry_find(cluster->broker, forwarded->forsaken_id);

        if (job != NULL)
            lifecycle_stop(job, NULL);
    }
}
