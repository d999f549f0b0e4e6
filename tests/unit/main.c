/* unit-tests [--list | SUITE/TEST]: runs every test, lists them, or runs one. */
#include "tests/unit/unit.h"

#include <CUnit/Basic.h>
#include <stdarg.h>
#include <stdio.h>

static const struct suite {
    const char *name;
    const CU_TestInfo *tests;
} suites[] = {
#define X(name) {#name, name##_tests},
    SUITE_LIST(X)
#undef X
};

void unit_check(bool holds, const char *file, unsigned line, const char *format, ...)
{
    char about[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(about, sizeof(about), format, arguments);
    va_end(arguments);
    CU_assertImplementation(holds, line, about, file, "", CU_FALSE);
}

uint32_t unit_random(unsigned *seed, uint32_t bound)
{
    return (uint32_t)rand_r(seed) % bound;
}

static void suite_offer(const struct suite *suite, const char *wanted)
{
    AUTO_ARENA struct arena *arena = arena_new();
    CU_pSuite registered = CU_add_suite(suite->name, NULL, NULL);

    for (const CU_TestInfo *test = suite->tests; test->pName != NULL; test++) {
        const char *name = arena_format(arena, "%s/%s", suite->name, test->pName);

        if (wanted == NULL || text_equal(wanted, name))
            CU_add_test(registered, test->pName, test->pTestFunc);
        else if (text_equal(wanted, "--list"))
            puts(name);
    }
}

int main(int argc, char **argv)
{
    bool passed = true;

    CU_initialize_registry();
    FOR_EACH_ROW (suite, suites)
        suite_offer(suite, argv[1]);

    if (argc == 1 || !text_equal(argv[1], "--list")) {
        CU_basic_run_tests();
        passed = CU_get_number_of_asserts() > 0 && CU_get_number_of_failure_records() == 0;
    }
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
