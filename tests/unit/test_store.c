/* Each test has a real SQLite database in memory, behind the store's thread. */
#include "broker/store/store.h"
#include "broker/store/tables/jobs.h"
#include "tests/unit/unit.h"

struct rig {
    struct event_base *loop;
    struct arena *arena;
    struct store *store;
    char reported[16]; /* The first letters of the ids, in the order of the reports. */
};

/* One operation on one job's row. */
struct step {
    struct rig *rig;
    struct job_row row;
    struct job_row found;
    int answer; /* What the table's function returned. */
    int status; /* What the store reported. */
};

static void rig_init(struct rig *rig)
{
    struct database *database = NULL;
    struct error error;

    *rig = (struct rig){loop_new(), arena_new()};
    CU_ASSERT_FATAL(database_open(":memory:", true, &database, &error) == 0);
    CU_ASSERT_FATAL(store_new(rig->loop, database, &rig->store) == 0);
}

static void rig_done(struct rig *rig)
{
    store_free(rig->store);
    arena_free(rig->arena);
    loop_free(rig->loop);
}

static void on_done(void *context, int status)
{
    struct step *step = context;

    step->status = status;
    step->rig->reported[strlen(step->rig->reported)] = step->row.id[0];
}

static int insert(struct database *database, void *context)
{
    struct step *step = context;

    step->answer = database_job_insert(database, &step->row, step->rig->arena, &step->found);
    return 0;
}

static int insert_and_fail(struct database *database, void *context)
{
    insert(database, context);
    return -EIO;
}

static int update(struct database *database, void *context)
{
    struct step *step = context;

    step->answer = database_job_update(database, &step->row);
    return 0;
}

static int load(struct database *database, void *context)
{
    struct step *step = context;

    step->answer = database_job_load(database, step->row.id, step->rig->arena, &step->found);
    return 0;
}

/* The store's thread gets the step only when the store is drained, so the caller may change it. */
static struct step *step_submit(struct rig *rig, int (*work)(struct database *, void *),
                                const char *id)
{
    struct step *step = arena_take(rig->arena, sizeof(*step));

    step->rig = rig;
    step->row = (struct job_row){id,
                                 "owner",
                                 .state = "queued",
                                 .owner_broker = "",
                                 .metadata = bytes_of("m", 1),
                                 .payload = bytes_of("p", 1)};
    store_submit(rig->store, &(struct store_operation){work, on_done, step});
    return step;
}

static void a_failed_operation_is_undone_and_fails_no_other(void)
{
    struct rig rig;

    rig_init(&rig);
    const struct step *before = step_submit(&rig, insert, "a");
    const struct step *bad = step_submit(&rig, insert_and_fail, "b");
    const struct step *after = step_submit(&rig, insert, "c");
    store_drain(rig.store);
    CU_ASSERT_STRING_EQUAL(rig.reported, "abc");
    CU_ASSERT(before->status == 0 && bad->status == -EIO && after->status == 0);

    const struct step *loads[] = {step_submit(&rig, load, "a"), step_submit(&rig, load, "b"),
                                  step_submit(&rig, load, "c")};
    store_drain(rig.store);
    CU_ASSERT(loads[0]->answer == 0 && loads[1]->answer == -ENOENT && loads[2]->answer == 0);
    rig_done(&rig);
}

static void a_key_belongs_to_its_owners_first_job(void)
{
    struct rig rig;

    rig_init(&rig);
    struct step *steps[] = {step_submit(&rig, insert, "a"), step_submit(&rig, insert, "b"),
                            step_submit(&rig, insert, "c")};
    FOR_EACH_ROW (step, steps) {
        (*step)->row.key = "key";
        (*step)->row.digest = (*step)->row.id;
    }
    steps[2]->row.owner = "another";
    store_drain(rig.store);
    CU_ASSERT(steps[0]->answer == 0 && steps[2]->answer == 0);
    CU_ASSERT_FATAL(steps[1]->answer == -EEXIST);
    CU_ASSERT_STRING_EQUAL(steps[1]->found.id, "a");
    CU_ASSERT_STRING_EQUAL(steps[1]->found.digest, "a");
    rig_done(&rig);
}

static void a_write_under_another_term_changes_nothing(void)
{
    struct rig rig;

    rig_init(&rig);
    step_submit(&rig, insert, "a");
    struct step *current = step_submit(&rig, update, "a");
    struct step *stale = step_submit(&rig, update, "a");
    const struct step *loaded = step_submit(&rig, load, "a");
    current->row.attempt = 1;
    stale->row.attempt = 2;
    stale->row.term = 7;
    store_drain(rig.store);
    CU_ASSERT(current->answer == 0 && stale->answer == -ESTALE);
    CU_ASSERT_EQUAL(loaded->found.attempt, 1);
    rig_done(&rig);
}

CU_TestInfo store_tests[] = {
    TEST(a_failed_operation_is_undone_and_fails_no_other),
    TEST(a_key_belongs_to_its_owners_first_job),
    TEST(a_write_under_another_term_changes_nothing),
    CU_TEST_INFO_NULL,
};
