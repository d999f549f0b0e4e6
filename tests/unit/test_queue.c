/* A job is written as a letter for its owner and a digit. A capital letter makes it a batch job. */
#include <ctype.h>

#include "broker/job/job.h"
#include "broker/job/queue.h"
#include "tests/unit/unit.h"

static struct job *job_push(struct queue *queue, const char *name, struct arena *arena)
{
    struct job *job = arena_take(arena, sizeof(*job));

    memcpy(job->id, name, 2);
    job->owner = arena_format(arena, "%c", tolower(name[0]));
    job->metadata = pb_job_metadata_new(arena);
    job->metadata->batch = isupper(name[0]);
    job->was_dequeued = name[2] == '!';
    queue_push(queue, job);
    return job;
}

static bool is_not_of_x(const struct job *job)
{
    return job->owner[0] != 'x';
}

static char *queue_empty(struct queue *queue, struct arena *arena)
{
    char *order = "";

    for (struct job *job; (job = queue_pop(queue, is_not_of_x)) != NULL;)
        order = arena_format(arena, "%s%s%s", order, *order != '\0' ? " " : "", job->id);
    return order;
}

static void jobs_leave_in_a_fair_order(void)
{
    static const struct {
        const char *pushed;
        const char *popped;
        size_t left;
    } rows[] = {
        {"a1 a2 a3", "a1 a2 a3"},
        {"a1 a2 a3 b1 b2 c1", "a1 b1 c1 a2 b2 a3"},
        {"A1 A2 b1 a3", "b1 a3 A1 A2"},
        {"B1 B2 a0 a1 a2 a3 a4 a5 a6 a7 a8 a9", "a0 a1 a2 a3 a4 a5 a6 a7 B1 a8 a9 B2"},
        /* A job that has been leased before goes ahead of its owner's others. */
        {"a1 a2 a3!", "a3 a1 a2"},
        /* The owner x is at its quota, and holds up nobody else. */
        {"x1 a1 X2 B1", "a1 B1", 2},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct queue *queue = queue_new();
        char *rest = arena_string(arena, row->pushed);

        while (rest != NULL)
            job_push(queue, strsep(&rest, " "), arena);

        const char *popped = queue_empty(queue, arena);
        CHECK(text_equal(popped, row->popped), "%s gave %s", row->pushed, popped);
        CHECK(queue_length(queue) == row->left, "%s", row->pushed);
        queue_free(queue);
    }
}

static void a_removed_job_leaves_the_others_in_order(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct queue *queue = queue_new();
    struct job *first = job_push(queue, "a1", arena);
    struct job *only = job_push(queue, "b1", arena);

    job_push(queue, "a2", arena);
    job_push(queue, "c1", arena);
    queue_remove(queue, first);
    queue_remove(queue, only);
    CU_ASSERT_EQUAL(queue_length(queue), 2);
    CU_ASSERT_STRING_EQUAL(queue_empty(queue, arena), "a2 c1");
    CU_ASSERT(queue_is_empty(queue));
    queue_free(queue);
}

CU_TestInfo queue_tests[] = {
    TEST(jobs_leave_in_a_fair_order),
    TEST(a_removed_job_leaves_the_others_in_order),
    CU_TEST_INFO_NULL,
};
