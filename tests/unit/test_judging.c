#include <string.h>

#include "proto/message.h"
#include "proto/model/comparison.h"
#include "tests/unit/unit.h"

static void comparisons(void)
{
    static const struct {
        const char *way;
        double tolerance;
        const char *actual;
        const char *expected;
        bool passes;
        double absolute_tolerance;
        bool ignores_case;
    } rows[] = {
        {"exact", 0, "a\n", "a", false},
        {"", 0, "a \t\r\nb\n\n\n", "a\nb", true},
        {"lines", 0, "", " \n", true},
        {"lines", 0, " a", "a", false},
        {"lines", 0, "a  b", "a b", false},
        {"lines", 0, "a\n\nb", "a\nb", false},
        {"lines", 0, "a", "a\nb", false},
        {"lines", 0, "1.0", "1", false},
        {"lines", 0.1, "x 1.1\n", "x 1", true},
        {"lines", 0.1, "1\n2", "1 2", false},
        {"tokens", 0, " a\n\n b", "a b\n", true},
        {"tokens", 0, "ab", "a b", false},
        {"tokens", 0, "a b", "a", false},
        {"tokens", 1e-6, "1000000.9 -0.0000009", "1e6 0", true},
        {"tokens", 1e-6, "1000002", "1e6", false},
        {"tokens", 1, "nan", "0", false},
        {"tokens", 1, "0x0", "0", false},
        {"tokens", 1, "1e999", "2e999", false},
        {"tokens", 1, "-", "0", false},
        {"tokens", 1, "", "0", false},
        {"tokens", 1e-6, "1000000008", "1000000007", false},
        {"tokens", 1e-6, "1000000007.0", "1000000007", true},
        {"tokens", 1e-6, "1000000008.0", "1000000007.0", true},
        {"tokens", 1e-6, "12345678901234567890124", "12345678901234567890123", false},
        {"tokens", 0, "99.9", "100.0", false, 0.01},
        {"tokens", 0, "99.99", "100.0", true, 0.01},
        {"tokens", 0, "1000001", "1e6", false, 0.01},
        {"lines", 0, "YES", "Yes", false},
        {"lines", 0, "YES", "Yes", true, 0, true},
        {"exact", 0, "YES\n", "yes\n", true, 0, true},
        {"tokens", 0, "YES", "no", false, 0, true},
    };

    AUTO_ARENA struct arena *arena = arena_new();
    PbJob *job = pb_job_new(arena);

    FOR_EACH_ROW (row, rows) {
        job->compare = (char *)row->way;
        job->float_tolerance = row->tolerance;
        job->absolute_tolerance = row->absolute_tolerance;
        job->ignore_case = row->ignores_case;

        const char *difference = comparison_find_difference(job, bytes_of_text(row->actual),
                                                            bytes_of_text(row->expected), arena);
        CHECK((difference == NULL) == row->passes, "row %td", row - rows);
    }
}

static void first_differences(void)
{
    static const struct {
        char *way;
        const char *actual;
        const char *expected;
        const char *message;
    } rows[] = {
        {"lines", "1\n2 4\n", "1\n2 3\n", "Line 2: expected \"2 3\", but got \"2 4\"."},
        {"lines", "1\n", "1\n2\n", "Line 2: expected \"2\", but got the end of the output."},
        {"lines", "1\n2\n", "1\n", "Line 2: expected the end of the output, but got \"2\"."},
        {"lines", "", "1\n", "Line 1: expected \"1\", but got the end of the output."},
        {"tokens", "a\n\nb\x01", "a b", "Line 3: expected \"a b\", but got \"b\\?\"."},
        {"exact", "a\r\n", "a\n", "Line 1: expected \"a\\n\", but got \"a\\r\"."},
    };
    AUTO_ARENA struct arena *arena = arena_new();
    PbJob *job = pb_job_new(arena);

    FOR_EACH_ROW (row, rows) {
        job->compare = row->way;

        const char *message = comparison_find_difference(job, bytes_of_text(row->actual),
                                                         bytes_of_text(row->expected), arena);
        CHECK(message != NULL && strcmp(message, row->message) == 0, "%s", message);
    }
}

CU_TestInfo judging_tests[] = {
    TEST(comparisons),
    TEST(first_differences),
    CU_TEST_INFO_NULL,
};
