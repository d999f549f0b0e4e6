#include "broker/job/accounts.h"
#include "tests/unit/unit.h"

/* Against a plain list of every start. */
static void a_start_counts_for_a_minute_and_at_most_a_second_more(void)
{
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct accounts *accounts = accounts_new(loop);
    struct account *account = account_open(accounts, "owner");
    int64_t starts_ms[400];
    int64_t now_ms = 1000000;
    unsigned seed = 5;

    for (size_t count = 0; count < COUNT_OF(starts_ms); count++) {
        uint64_t fewest = 0;
        uint64_t most = 0;

        now_ms += unit_random(&seed, count % 50 == 0 ? 200000 : 4000);
        for (size_t i = 0; i < count; i++) {
            fewest += now_ms - starts_ms[i] <= 60000;
            most += now_ms - starts_ms[i] < 61000;
        }

        struct quota_usage usage = accounts_usage(accounts, "owner", now_ms);
        CHECK(usage.started_this_minute >= fewest && usage.started_this_minute <= most, "%zu",
              count);
        if (usage.started_this_minute > 0) {
            now_ms += usage.next_expiry_ms;
            CHECK(accounts_usage(accounts, "owner", now_ms).started_this_minute <
                      usage.started_this_minute,
                  "waiting as told made no room at %zu", count);
        }
        account_count_start(account, now_ms);
        starts_ms[count] = now_ms;
    }
    CU_ASSERT_EQUAL(accounts_usage(accounts, "other", now_ms).started_this_minute, 0);
    accounts_free(accounts);
}

CU_TestInfo accounts_tests[] = {
    TEST(a_start_counts_for_a_minute_and_at_most_a_second_more),
    CU_TEST_INFO_NULL,
};
