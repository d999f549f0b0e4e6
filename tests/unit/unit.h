/* unit.h: what the CUnit tests share. */
#pragma once

#include "base/arena.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <CUnit/CUnit.h>
#include <stdint.h>

/* Each suite is a table of tests that ends with CU_TEST_INFO_NULL. The build defines another list
 * for the suites that have programs of their own. */
#ifndef SUITE_LIST
#define SUITE_LIST(X) \
    X(accounts) X(base) X(chat) X(config) X(gate) X(host) X(judging) X(methods) X(network) X(schema)
#endif

#define X(name) extern CU_TestInfo name##_tests[];
SUITE_LIST(X)
#undef X

#define TEST(function)      \
    {                       \
#function, function \
    }

#define FOR_EACH_ROW(row, table) \
    for (__typeof__ (&(table)[0])(row) = (table); (row) < (table) + COUNT_OF(table); (row)++)

/* Asserts, and says with a format which row of a table it was about. */
#define CHECK(condition, ...) unit_check((condition), __FILE__, __LINE__, __VA_ARGS__)
void unit_check(bool holds, const char *file, unsigned line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* A seeded number below `bound`. */
uint32_t unit_random(unsigned *seed, uint32_t bound);
