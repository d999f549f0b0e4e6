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
    };

    FOR_EACH_ROW (row, rows)
        CHECK(comparison_passes(row->way, row->tolerance,
                                bytes_of(row->actual, strlen(row->actual)),
                                bytes_of(row->expected, strlen(row->expected))) == row->passes,
              "row %td", row - rows);
}

CU_TestInfo judging_tests[] = {
    TEST(comparisons),
    CU_TEST_INFO_NULL,
};
