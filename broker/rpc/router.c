#include "broker/rpc/router.h"

#include "broker/rpc/call.h"
#include "broker/rpc/call_job.h"
#include "broker/rpc/dispatch.h"

struct lookup {
    const char *id;
    void (*next)(struct call *call);
    struct job_row row;
    bool is_found;
};

static void route(struct call *call)
{
    call_continue(call, &call->method->stage);
}

static int row_load(struct database *database, struct call *call)
{
    struct lookup *lookup = call->state;
    int status = database_job_load(database, lookup->id, call->arena, &lookup->row);

    lookup->is_found = status == 0;
    return status == -ENOENT ? 0 : status;
}

static void on_loaded(struct call *call)
{
    const struct lookup *lookup = call->state;
    struct job *admitted = registry_find(&call->broker->scheduler.registry, lookup->id);

    if (lookup->is_found)
        call->job =
            admitted != NULL ? job_retain(admitted) : job_from_row(call->core, &lookup->row);
    if (lookup->is_found && call->job == NULL)
        call_fail_store(call);
    else
        call_enter_job(call, lookup->id, lookup->next);
}

static void job_find(struct call *call, const char *id, void (*next)(struct call *call))
{
    CALL_SET_STATE(call, struct lookup, id, next);
    call_read_store(call, row_load, on_loaded);
}

static void forward(struct call *call, const char *broker_id, void (*again)(struct call *call))
{
    call_fail(call, ERROR_KEEPER_AWAY, "broker");
}

static void take_over(struct call *call, const struct worker_identity *identity,
                      void (*next)(struct call *call))
{
    next(call);
}

static bool has_taken_over(const struct worker *worker)
{
    return true;
}

static void tokens_publish(struct call *call, int64_t revision)
{
    call_answer(call, call->response);
}

static void hang_up(void *context, uint64_t connection)
{
}

const struct router local_router = {route,          job_find,       forward, take_over,
                                    has_taken_over, tokens_publish, hang_up};
