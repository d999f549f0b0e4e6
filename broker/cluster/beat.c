/* The beat: one errand that renews this broker's lease and collects whatever has come for it. It
 * runs on a timer, and again whenever another broker nudges. */
#include <sys/param.h>

#include "base/clock.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/review.h"
#include "broker/store/engine.h"

#define BEAT_MS_MAX 250
#define BEATS_IN_A_LEASE 4
#define EXPIRY_INTERVAL_MS 10000
#define TOKENS_WAIT_MS 5000

/* After the store has been away, all leases have run out. Each broker gets this long to renew. */
#define SETTLING_MS 1000

/* The store's thread has all of this until the beat is reported. */
struct beat {
    struct arena *arena;
    struct cluster *cluster;
    int64_t sent_ms;
    int64_t lease_ms; /* 0 if this beat only collects. */
    Bytes bulletin;
    bool takes_orphans;
    bool expires;
    bool compares;
    int64_t token_revision;
    struct watch_list watched;

    struct findings {
        bool had_lapsed;
        struct bulletin_row *peers;
        size_t peer_count;
        struct keyring *tokens;
        int64_t token_revision;
        struct holdings holdings;
        struct arrivals arrivals;
        struct job_row *changed;
        size_t changed_count;
        Bytes *hops;
        size_t hop_count;
    } found;
};

/* Shorter than a worker's, so that waiting jobs have a new keeper before their callers give up. */
static int64_t lease_ms_of(const struct cluster *cluster)
{
    return MAX((int64_t)cluster->broker->authority.policy->bounds.lease_ms / 3, SECOND_MS);
}

static int64_t interval_ms_of(const struct cluster *cluster)
{
    uint64_t reconnect_ms = cluster->broker->authority.policy->bounds.reconnect_ms;

    return (int64_t)MAX(MIN(reconnect_ms / BEATS_IN_A_LEASE, BEAT_MS_MAX), 10);
}

bool cluster_is_sound(const struct cluster *cluster)
{
    return cluster == NULL || clock_steady_ms() < cluster->renewed_ms + lease_ms_of(cluster);
}

static int standing_work(struct database *database, struct beat *beat)
{
    const char *id = beat->cluster->id;
    struct findings *found = &beat->found;

    int status =
        database_broker_renew(database, id, beat->lease_ms, beat->bulletin, &found->had_lapsed);
    if (status == 0)
        status =
            database_brokers_list(database, id, beat->arena, &found->peers, &found->peer_count);
    if (status == 0 && beat->takes_orphans && !found->had_lapsed)
        status = database_orphans_take(database, id);
    if (status == 0 && beat->expires)
        status = database_shared_expire(database);
    return status;
}

static int beat_work(struct database *database, void *context)
{
    struct beat *beat = context;
    struct findings *found = &beat->found;
    const char *id = beat->cluster->id;

    keyring_free(found->tokens);
    *found = (struct findings){.tokens = keyring_new(), .token_revision = beat->token_revision};

    int status = beat->lease_ms > 0 ? standing_work(database, beat) : 0;
    /* Hops come first, so that whatever their senders did before them is seen below. */
    if (status == 0)
        status = database_hops_take(database, id, beat->arena, &found->hops, &found->hop_count);
    if (status == 0)
        status = database_tokens_load(database, found->tokens, &found->token_revision);
    if (status == 0)
        status = database_arrivals_take(database, id, beat->arena, &found->arrivals);
    if (status == 0 && beat->compares)
        status = database_holdings_list(database, id, beat->arena, &found->holdings);
    if (status == 0 && beat->watched.ids.count > 0)
        status = database_jobs_changed(database, &beat->watched, beat->arena, &found->changed,
                                       &found->changed_count);
    return status;
}

static void tokens_merge(struct cluster *cluster, const struct findings *found)
{
    struct broker *broker = cluster->broker;

    if (found->token_revision == cluster->token_revision)
        return;
    for (size_t i = 0; i < keyring_count(found->tokens); i++)
        keyring_put(broker->authority.keyring, keyring_at(found->tokens, i));
    cluster->token_revision = found->token_revision;
    cluster->has_news = cluster->is_wanted = true;
    review_tokens(broker->review);
}

static void standing_note(struct cluster *cluster, const struct beat *beat)
{
    if (beat->found.had_lapsed) {
        cluster->steady_since_ms = clock_steady_ms();
        cluster->is_in_doubt = true;
    }
    cluster->renewed_ms = beat->sent_ms;
    bulletins_read(cluster, beat->found.peers, beat->found.peer_count);
}

static void findings_apply(struct cluster *cluster, const struct beat *beat)
{
    const struct findings *found = &beat->found;

    if (beat->lease_ms > 0)
        standing_note(cluster, beat);
    tokens_merge(cluster, found);
    custody_receive(cluster, &found->arrivals);
    if (beat->compares)
        custody_compare(cluster, &found->holdings);
    for (size_t i = 0; i < found->changed_count; i++)
        mirror_update(cluster, &found->changed[i], false);
    for (size_t i = 0; i < found->hop_count; i++)
        hop_receive(cluster, found->hops[i]);
    cluster->is_wanted |= found->arrivals.has_more || found->hop_count == HOPS_AT_ONCE;
    if (beat->lease_ms == 0)
        return;

    lifecycle_dispatch(cluster->broker);
    balance_backlogs(cluster);
    mirrors_sweep(cluster, false);
    calls_wake(&cluster->awaiting_tokens);
}

static void on_beaten(void *context, int status)
{
    struct beat *beat = context;
    struct cluster *cluster = beat->cluster;

    if (status < 0)
        cluster->is_in_doubt = true;
    else if (!cluster->broker->is_closing)
        findings_apply(cluster, beat);
    if (!cluster->broker->is_closing)
        hops_sweep(cluster, false);
    cluster->is_beating = false;
    if (cluster->timer != NULL && !cluster->broker->is_closing) {
        int64_t due_ms = status < 0
                             ? interval_ms_of(cluster)
                             : cluster->renewed_ms + interval_ms_of(cluster) - clock_steady_ms();

        timer_start(cluster->timer, status == 0 && cluster->is_wanted ? 0 : MAX(due_ms, 0));
    }
    keyring_free(beat->found.tokens);
    arena_free(beat->arena);
}

static void standing_prepare(struct cluster *cluster, struct beat *beat)
{
    beat->lease_ms = lease_ms_of(cluster);
    beat->bulletin = bulletin_write(cluster, beat->arena);
    beat->takes_orphans =
        cluster_is_sound(cluster) && beat->sent_ms >= cluster->steady_since_ms + SETTLING_MS;
    beat->expires = beat->sent_ms / EXPIRY_INTERVAL_MS != cluster->renewed_ms / EXPIRY_INTERVAL_MS;
}

static void on_timer(int fd, short what, void *context)
{
    struct cluster *cluster = context;
    struct arena *arena = arena_new();
    struct beat *beat = arena_take(arena, sizeof(*beat));
    bool has_news = TAKE(cluster->has_news, false);

    *beat = (struct beat){
        .arena = arena,
        .cluster = cluster,
        .sent_ms = clock_steady_ms(),
        .compares = TAKE(cluster->is_in_doubt, false),
        .token_revision = cluster->token_revision,
        .watched = mirrors_list(cluster, arena),
    };
    if (has_news || beat->sent_ms >= cluster->renewed_ms + interval_ms_of(cluster) ||
        !TAILQ_EMPTY(&cluster->awaiting_tokens))
        standing_prepare(cluster, beat);
    cluster->is_beating = true;
    cluster->is_wanted = false;
    store_submit(cluster->broker->store, &(struct errand){beat_work, on_beaten, beat});
    if (has_news)
        store_nudge(cluster->broker->store, cluster->hints);
}

void beat_start(struct cluster *cluster)
{
    cluster->timer = timer_new(cluster->broker->loop, on_timer, cluster);
    cluster->has_news = true;
    on_timer(-1, 0, cluster);
}

void beat_hasten(struct cluster *cluster)
{
    cluster->is_wanted = true;
    if (!cluster->is_beating && cluster->timer != NULL)
        timer_start(cluster->timer, 0);
}

void cluster_announce(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    cluster->has_news = true;
    beat_hasten(cluster);
}

void cluster_doubt(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    cluster->is_in_doubt = true;
    beat_hasten(cluster);
}

void cluster_nudge(struct cluster *cluster)
{
    if (cluster != NULL && cluster->peer_count > 0)
        store_nudge(cluster->broker->store, cluster->hints);
}

static void sharing_await(struct call *call)
{
    struct cluster *cluster = call->broker->cluster;
    bool is_shared = true;

    for (size_t i = 0; cluster != NULL && i < cluster->peer_count; i++)
        is_shared &= (int64_t)cluster->peers[i].bulletin->token_revision >= call->awaited_revision;
    if (is_shared || call->has_timed_out)
        call_answer(call, call->ready_response);
    else
        call_park(call, &cluster->awaiting_tokens, sharing_await, TOKENS_WAIT_MS);
}

void cluster_answer_when_shared(struct call *call, const void *response, int64_t token_revision)
{
    struct cluster *cluster = call->broker->cluster;

    if (cluster == NULL) {
        call_answer(call, response);
        return;
    }
    /* It has been decided and done. The change that it made must not send it to the gate again. */
    call->stage = NULL;
    call->ready_response = response;
    call->awaited_revision = token_revision;
    call_park(call, &cluster->awaiting_tokens, sharing_await, TOKENS_WAIT_MS);
    cluster_announce(cluster);
}
