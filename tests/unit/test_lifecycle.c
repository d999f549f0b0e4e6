/* Each test has the real scheduler, gate and store, and plays the parts of callers and workers. */
#include "authz/config/load.h"
#include "authz/needs.h"
#include "broker/scheduler/leases.h"
#include "proto/model/result.h"
#include "tests/unit/unit.h"

struct rig {
    struct event_base *loop;
    struct arena *arena;
    struct core core;
    struct scheduler scheduler;
    const struct grant *grant;
    struct job *jobs[4];
    size_t job_count;
};

static void on_worker_lost(void *context, const struct worker *worker)
{
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    ((struct rig *)context)->grant = decision->grant;
}

static void rig_init(struct rig *rig)
{
    struct database *database = NULL;
    struct policy *policy = NULL;
    struct error error;

    *rig = (struct rig){loop_new(), arena_new()};
    CU_ASSERT_FATAL(policy_load(NULL, &policy, &error) == 0);
    core_init(&rig->core, rig->loop, &(struct broker_settings){.is_private = true}, policy);
    CU_ASSERT_FATAL(database_open(":memory:", true, &database, &error) == 0);
    CU_ASSERT_FATAL(store_new(rig->loop, database, &rig->core.store) == 0);
    scheduler_init(&rig->scheduler, &rig->core);
    rig->scheduler.placement.on_worker_lost = on_worker_lost;
}

static void rig_done(struct rig *rig)
{
    store_drain(rig->core.store);
    while (rig->job_count > 0)
        job_release(rig->jobs[--rig->job_count]);
    scheduler_done(&rig->scheduler);
    core_done(&rig->core);
    arena_free(rig->arena);
    loop_free(rig->loop);
}

static int row_insert(struct database *database, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return database_job_insert(database, context, arena, &(struct job_row){0});
}

static void on_inserted(void *context, int status)
{
    CU_ASSERT_EQUAL(status, 0);
}

static struct job *job_admit(struct rig *rig, uint32_t retries)
{
    PbJobMetadata *metadata = pb_job_metadata_new(rig->arena);
    PbJob *request = pb_job_new(rig->arena);

    request->shell = "true";
    metadata->principal = pb_principal_new(rig->arena);
    metadata->principal->name = metadata->principal->role = ROLE_OWNER;
    metadata->needs = needs_of(request, rig->core.authority.policy, rig->arena);
    metadata->retries_left = retries;
    authority_decide(&rig->core.authority,
                     &(struct authz_request){metadata->principal, PERMISSION_JOB_START,
                                             .needs = metadata->needs},
                     rig->arena, on_decided, rig);

    struct job *job =
        job_new(&rig->core, arena_format(rig->arena, "j_%zu", rig->job_count), metadata);
    job->grant = rig->grant;
    lifecycle_begin(&rig->scheduler, job);

    struct job_row row = job_to_row(job, rig->arena);
    row.payload = message_pack(rig->arena, request);
    store_submit(rig->core.store, &(struct store_operation){row_insert, on_inserted, &row});
    store_drain(rig->core.store);
    lifecycle_admitted(job, row.payload);
    return rig->jobs[rig->job_count++] = job;
}

/* The worker has one slot, and says that it has no jobs. */
static struct worker *worker_register(struct rig *rig, uint64_t connection)
{
    PbRegisterRequest *request = pb_register_request_new(rig->arena);

    request->worker_id = arena_format(rig->arena, "w_%u", (unsigned)connection);
    request->slots = 1;

    struct worker *worker = leases_register(
        &rig->scheduler, request, &(struct worker_identity){ENVIRONMENT_DEFAULT, "", connection});
    lifecycle_dispatch(&rig->scheduler);
    return worker;
}

static void job_succeed(struct rig *rig, struct job *job)
{
    PbResult *result = pb_result_new(rig->arena);

    result->verdict = VERDICT_OK;
    lifecycle_finish(job, result);
}

static void a_worker_hears_of_a_job_only_once_its_lease_is_stored(void)
{
    struct rig rig;

    rig_init(&rig);
    struct job *job = job_admit(&rig, 0);
    CU_ASSERT_EQUAL(job->phase, PHASE_QUEUED);

    struct worker *worker = worker_register(&rig, 1);
    CU_ASSERT(job->phase == PHASE_LEASING && worker->outbox_count == 0);
    store_drain(rig.core.store);
    CU_ASSERT_FATAL(job->phase == PHASE_RUNNING && worker->outbox_count == 1);

    const PbOrder *order = worker_collect(worker, rig.arena)->orders[0];
    const PbJob *sent = message_unpack(rig.arena, PB_JOB, order->start->job);
    CU_ASSERT_PTR_EQUAL(lease_find(&rig.scheduler, order->hold), job);
    CU_ASSERT_STRING_EQUAL(sent->shell, "true");
    rig_done(&rig);
}

static void a_result_frees_the_slot_and_shows_once_it_is_stored(void)
{
    struct rig rig;

    rig_init(&rig);
    worker_register(&rig, 1);
    struct job *first = job_admit(&rig, 0);
    struct job *second = job_admit(&rig, 0);
    CU_ASSERT(first->phase == PHASE_RUNNING && second->phase == PHASE_QUEUED);
    CU_ASSERT_EQUAL(rig.scheduler.registry.waiting_jobs, 1);

    job_succeed(&rig, first);
    CU_ASSERT_STRING_EQUAL(job_state(first), STATE_RUNNING);
    CU_ASSERT_EQUAL(second->phase, PHASE_LEASING);
    store_drain(rig.core.store);
    CU_ASSERT_STRING_EQUAL(job_state(first), STATE_FINISHED);
    CU_ASSERT_PTR_NULL(registry_find(&rig.scheduler.registry, first->id));
    CU_ASSERT(second->phase == PHASE_RUNNING && rig.scheduler.registry.waiting_jobs == 0);
    rig_done(&rig);
}

static void each_lost_worker_costs_a_retry(void)
{
    struct rig rig;

    rig_init(&rig);
    worker_register(&rig, 1);
    struct job *job = job_admit(&rig, 1);
    leases_hang_up(&rig.scheduler, 1, true);
    CU_ASSERT_EQUAL(job->phase, PHASE_QUEUED);

    worker_register(&rig, 2);
    store_drain(rig.core.store);
    leases_hang_up(&rig.scheduler, 2, true);
    store_drain(rig.core.store);
    CU_ASSERT_FATAL(job->phase == PHASE_FINISHED);
    CU_ASSERT_STRING_EQUAL(job->result->verdict, VERDICT_LOST);
    CU_ASSERT_EQUAL(job->result->attempts, 2);
    rig_done(&rig);
}

static void a_job_that_never_reached_its_worker_runs_again_for_free(void)
{
    struct rig rig;

    rig_init(&rig);
    worker_register(&rig, 1);
    struct job *job = job_admit(&rig, 0);
    worker_register(&rig, 1);
    store_drain(rig.core.store);
    CU_ASSERT_FATAL(job->phase == PHASE_RUNNING && job->attempt == 2);

    job_succeed(&rig, job);
    CU_ASSERT_EQUAL(job->result->attempts, 1);
    rig_done(&rig);
}

static void a_job_cancelled_while_it_is_being_leased_never_starts(void)
{
    struct rig rig;

    rig_init(&rig);
    struct job *job = job_admit(&rig, 0);
    const struct worker *worker = worker_register(&rig, 1);
    lifecycle_stop(job, NULL);
    store_drain(rig.core.store);
    CU_ASSERT_FATAL(job->phase == PHASE_FINISHED);
    CU_ASSERT_STRING_EQUAL(job->result->verdict, VERDICT_CANCELLED);
    CU_ASSERT(worker->outbox_count == 0 && worker->job_count == 0 && job->result->attempts == 0);
    rig_done(&rig);
}

static void a_phase_is_never_skipped_or_undone(void)
{
    static const enum phase illegal[][2] = {
        {PHASE_QUEUED, PHASE_RUNNING},     {PHASE_RUNNING, PHASE_FINISHED},
        {PHASE_RUNNING, PHASE_QUEUED},     {PHASE_RUNNING, PHASE_LEASING},
        {PHASE_FINISHING, PHASE_RUNNING},  {PHASE_FINISHING, PHASE_BLOCKED},
        {PHASE_FINISHED, PHASE_FINISHING}, {PHASE_BLOCKED, PHASE_ADMITTING},
    };

    FOR_EACH_ROW (row, illegal)
        CHECK(!phase_may_follow((*row)[1], (*row)[0]), "%d to %d", (*row)[0], (*row)[1]);
}

CU_TestInfo lifecycle_tests[] = {
    TEST(a_worker_hears_of_a_job_only_once_its_lease_is_stored),
    TEST(a_result_frees_the_slot_and_shows_once_it_is_stored),
    TEST(each_lost_worker_costs_a_retry),
    TEST(a_job_that_never_reached_its_worker_runs_again_for_free),
    TEST(a_job_cancelled_while_it_is_being_leased_never_starts),
    TEST(a_phase_is_never_skipped_or_undone),
    CU_TEST_INFO_NULL,
};
