/* Handles the calls that describe the brokers and their workers, and that drain a worker. */
#include "base/text.h"
#include "broker/api/admin/handlers.h"
#include "broker/core/counters.h"
#include "broker/pool/pool.h"

#define PAGE_SIZE 1000
#define PAGE_BYTES (768 * KIB)

struct roster {
    PbWorkerStatus **workers;
    size_t count;
};

void get_status_handle(struct call *call)
{
    const struct peers *peers = &call->broker->scheduler.pool.peers;
    PbStatus *status = pb_status_new(call->arena);

    status->store = (char *)call->core->coordinator.store_kind;
    ARENA_APPEND(call->arena, status->brokers, status->n_brokers,
                 broker_describe(call->broker, call->arena));
    for (size_t i = 0; i < peers->count; i++)
        ARENA_APPEND(call->arena, status->brokers, status->n_brokers,
                     peers->items[i].status->broker);
    counters_list_samples(&call->core->counters, status, call->arena);
    call_answer(call, status);
}

/* A worker that has just moved is listed by two brokers. The entry of the broker that it is still
 * connected to sorts first. */
static int worker_compare(const void *left, const void *right)
{
    const PbWorkerStatus *first = *(PbWorkerStatus *const *)left;
    const PbWorkerStatus *second = *(PbWorkerStatus *const *)right;
    int order = strcmp(first->worker_id, second->worker_id);

    return order != 0 ? order : strcmp(second->state, first->state);
}

static struct roster worker_list_make(const struct call *call)
{
    const struct peers *peers = &call->broker->scheduler.pool.peers;
    struct roster roster = {0};
    size_t kept = 0;

    pool_describe(&call->broker->scheduler.pool, call->arena, &roster.workers, &roster.count);
    for (size_t i = 0; i < roster.count; i++)
        roster.workers[i]->broker_id = (char *)call->core->coordinator.broker_id;
    for (size_t i = 0; i < peers->count; i++)
        for (size_t j = 0; j < peers->items[i].status->n_workers; j++)
            ARENA_APPEND(call->arena, roster.workers, roster.count,
                         peers->items[i].status->workers[j]);
    if (roster.count > 0)
        qsort(roster.workers, roster.count, sizeof(void *), worker_compare);
    for (size_t i = 0; i < roster.count; i++)
        if (kept == 0 ||
            !text_equal(roster.workers[i]->worker_id, roster.workers[kept - 1]->worker_id))
            roster.workers[kept++] = roster.workers[i];
    roster.count = kept;
    return roster;
}

void list_workers_handle(struct call *call)
{
    const char *after = ((const PbListWorkersRequest *)call->request)->page_token;
    PbListWorkersResponse *page = pb_list_workers_response_new(call->arena);
    struct roster roster = worker_list_make(call);

    size_t bytes = 0;

    for (size_t i = 0; i < roster.count && text_is_empty(page->next_page_token); i++) {
        if (page->n_workers == PAGE_SIZE || bytes > PAGE_BYTES) {
            page->next_page_token = page->workers[page->n_workers - 1]->worker_id;
        } else if (strcmp(roster.workers[i]->worker_id, after) > 0) {
            ARENA_APPEND(call->arena, page->workers, page->n_workers, roster.workers[i]);
            bytes += message_size(roster.workers[i]);
        }
    }
    call_answer(call, page);
}

void drain_worker_handle(struct call *call)
{
    PbDrainWorkerRequest *request = call->request;
    struct roster roster = worker_list_make(call);
    const PbWorkerStatus *found = NULL;
    size_t match_count = 0;

    for (size_t i = 0; i < roster.count; i++) {
        if (text_equal(roster.workers[i]->worker_id, request->worker) ||
            text_equal(roster.workers[i]->name, request->worker)) {
            found = roster.workers[i];
            match_count++;
        }
    }
    if (found == NULL) {
        call_fail(call, ERROR_WORKER_NOT_FOUND, request->worker);
    } else if (match_count > 1) {
        call_fail(call, ERROR_INVALID_VALUE, request->worker, "is the name of several workers",
                  "Give an id from 'sandgate status'");
    } else if (!text_equal(found->broker_id, call->core->coordinator.broker_id)) {
        request->worker = arena_string(call->arena, found->worker_id);
        call->broker->router.forward(call, found->broker_id, drain_worker_handle);
    } else {
        struct worker *worker = pool_find(&call->broker->scheduler.pool, found->worker_id);

        pool_drain(worker);
        call_answer(call, worker_describe(worker, call->arena));
    }
}

const char *drain_worker_summarize(const struct call *call)
{
    return ((const PbDrainWorkerRequest *)call->request)->worker;
}
