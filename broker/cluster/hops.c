/* Messages between brokers. They travel as rows, so brokers need neither each other's addresses nor
 * a secret: whoever can write to the store is a broker already. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/jobs/tether.h"
#include "broker/store/engine.h"

/* Longer than any call waits at its far end. */
#define ANSWER_WAIT_MS (CALL_WAIT_MAX_MS + 5 * SECOND_MS)

struct sending {
    struct arena *arena;
    const char *recipient;
    Bytes packed;
};

/* A call of ours that is at another broker. It lives in the call's arena. */
struct hop_wait {
    TAILQ_ENTRY(hop_wait) link;
    struct call *call;
    const char *number;
    const char *recipient;
    int64_t until_ms;
    hop_done_fn *on_done;
    void *context;
};

/* Another broker's call that is here. */
struct hop_visit {
    struct cluster *cluster;
    char sender[IDENTIFIER_SIZE];
    char number[IDENTIFIER_SIZE];
};

static int sending_work(struct database *database, void *context)
{
    const struct sending *sending = context;

    return database_hop_send(database, sending->recipient, sending->packed);
}

/* One that is lost is made up for by its caller's deadline. */
static void on_sent(void *context, int status)
{
    arena_free(((struct sending *)context)->arena);
}

void hop_send(struct cluster *cluster, const char *recipient, PbHop *hop)
{
    struct arena *arena = arena_new();
    struct sending *sending = arena_take(arena, sizeof(*sending));

    hop->sender = cluster->id;
    *sending = (struct sending){arena, arena_string(arena, recipient), message_pack(arena, hop)};
    store_submit(cluster->broker->store, &(struct errand){sending_work, on_sent, sending});
    store_nudge(cluster->broker->store, cluster->hints);
}

void hop_call(struct call *call, const char *recipient, hop_done_fn *on_done, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct cluster *cluster = call->broker->cluster;
    struct hop_wait *wait = arena_take(call->arena, sizeof(*wait));
    PbHop *hop = pb_hop_new(arena);

    *wait = (struct hop_wait){
        .call = call,
        .number =
            arena_format(call->arena, "%llu", (unsigned long long)++cluster->latest_hop_number),
        .recipient = arena_string(call->arena, recipient),
        .until_ms = clock_steady_ms() + ANSWER_WAIT_MS,
        .on_done = on_done,
        .context = context,
    };
    index_add(&cluster->hops_by_number, wait->number, wait);
    TAILQ_INSERT_TAIL(&cluster->hops, wait, link);

    hop->number = (char *)wait->number;
    hop->content_case = PB_HOP_CONTENT_CALL;
    hop->call = pb_hop_call_new(arena);
    hop->call->method = (char *)call_type_of(call->id)->name;
    hop->call->principal = call->principal;
    hop->call->request = message_pack(arena, call->request);
    hop_send(cluster, recipient, hop);
}

static void wait_end(struct cluster *cluster, struct hop_wait *wait, const PbHopAnswer *answer)
{
    index_remove(&cluster->hops_by_number, wait->number);
    TAILQ_REMOVE(&cluster->hops, wait, link);
    wait->on_done(wait->call, answer, wait->context);
}

void hops_sweep(struct cluster *cluster, bool all)
{
    struct hop_wait *next;

    if (all) {
        index_clear(&cluster->hops_by_number, NULL);
        return;
    }
    for (struct hop_wait *wait = TAILQ_FIRST(&cluster->hops); wait != NULL; wait = next) {
        next = TAILQ_NEXT(wait, link);
        if (clock_steady_ms() > wait->until_ms || peer_find(cluster, wait->recipient) == NULL)
            wait_end(cluster, wait, NULL);
    }
}

static void visit_answer(struct hop_visit *visit, PbHopAnswer *answer)
{
    PbHop hop;

    protobuf_c_message_init(PB_HOP, &hop);
    hop.number = visit->number;
    hop.content_case = PB_HOP_CONTENT_ANSWER;
    hop.answer = answer;
    hop_send(visit->cluster, visit->sender, &hop);
}

static void on_answer(void *visit, const void *response, const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbHopAnswer *answer = pb_hop_answer_new(arena);

    answer->outcome_case =
        error != NULL ? PB_HOP_ANSWER_OUTCOME_ERROR : PB_HOP_ANSWER_OUTCOME_RESPONSE;
    if (error != NULL)
        answer->error = error_to_message(error, arena);
    else
        answer->response = message_pack(arena, response);
    visit_answer(visit, answer);
}

void hop_turn_back(struct call *call)
{
    PbHopAnswer *answer = pb_hop_answer_new(call->arena);

    answer->outcome_case = PB_HOP_ANSWER_OUTCOME_HAS_MOVED;
    answer->has_moved = true;
    visit_answer(call->origin.context, answer);
    call_free(call);
}

void hop_name_job(struct call *call)
{
    PbHopAnswer *answer = pb_hop_answer_new(call->arena);

    answer->outcome_case = PB_HOP_ANSWER_OUTCOME_JOB_ID;
    answer->job_id = call->job->id;
    visit_answer(call->origin.context, answer);
    tether_await(call->job);
    call_free(call);
}

static void call_receive(struct cluster *cluster, const PbHop *hop)
{
    struct hop_visit visit = {cluster};
    struct origin origin = {
        .answer = on_answer,
        .context = &visit,
        .context_size = sizeof(visit),
        .is_hop = true,
        .body_bytes_max = SIZE_MAX,
    };

    text_copy(visit.sender, sizeof(visit.sender), hop->sender);
    text_copy(visit.number, sizeof(visit.number), hop->number);
    call_begin(cluster->broker, &origin, &(struct credentials){.vouched = hop->call->principal},
               hop->call->method, hop->call->request);
}

void hop_receive(struct cluster *cluster, Bytes packed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbHop *hop = message_unpack(arena, PB_HOP, packed);

    if (hop == NULL || hop->content_case == 0) {
        cluster_doubt(cluster);
    } else if (hop->content_case == PB_HOP_CONTENT_CALL) {
        call_receive(cluster, hop);
    } else if (hop->content_case == PB_HOP_CONTENT_ANSWER) {
        struct hop_wait *wait = index_find(&cluster->hops_by_number, hop->number);

        if (wait != NULL)
            wait_end(cluster, wait, hop->answer);
    } else {
        struct job *job = registry_find(cluster->broker, hop->forsaken_id);

        if (job != NULL)
            lifecycle_stop(job, NULL);
    }
}
