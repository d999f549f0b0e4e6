#include <errno.h>
#include <string.h>

#include "authz/policy/rights.h"
#include "base/cgroup_path.h"
#include "proto/link/address.h"
#include "tests/unit/unit.h"
#include "workers/linux/diagnosis.h"
#include "workers/profile/layout.h"
#include "workers/warm/imports.h"

static void our_cgroup_is_found_in_each_layout(void)
{
    static const char mounts[] =
        "30 25 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 25 0:28 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
    static const struct {
        const char *controller;
        const char *memberships;
        const char *path;
    } rows[] = {
        {NULL, "0::/\n", "/sys/fs/cgroup/unified"},
        {NULL, "3:memory:/box\n0::/a/b:c\n", "/sys/fs/cgroup/unified/a/b:c"},
        {"cpu", "4:cpuset:/no\n2:cpu,cpuacct:/a\n", "/sys/fs/cgroup/cpu,cpuacct/a"},
        {"memory", "3:memory:/box/a\n", "/sys/fs/cgroup/memory/a"},
        {"memory", "3:memory:/boxes\n", ""},
        {"pids", "5:pids:/\n", ""},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        const char *path = cgroup_path_find(row->controller, arena_string(arena, row->memberships),
                                            arena_string(arena, mounts), arena);

        CHECK(text_equal(text_or_empty(path), row->path), "%s", row->memberships);
    }
}

static void only_loopback_addresses_count_as_loopback(void)
{
    static const char *const near[] = {"tcp://127.0.0.1:1", "tcp://127.9.9.9:1", "tcp://[::1]:1",
                                       "tcp://localhost:1"};
    static const char *const far[] = {
        "tcp://0.0.0.0:1", "tcp://:1", "tcp://*:1", "tcp://[::]:1", "tcp://127.0.0.1.example.com:1",
        "tcp://10.0.0.1:1"};

    FOR_EACH_ROW (url, near)
        CHECK(address_is_loopback(*url), "%s", *url);
    FOR_EACH_ROW (url, far)
        CHECK(!address_is_loopback(*url), "%s", *url);
}

static void a_failed_step_gets_its_cure(void)
{
    static const struct {
        struct failure failure;
        const char *cure;
    } rows[] = {
        {{"make a user namespace", "", ENOSPC}, "user.max_user_namespaces"},
        {{"make a socket", "", EMFILE}, "open files"},
        {{"mount the root", "", EIO}, "Linux 5.15"},
    };

    FOR_EACH_ROW (row, rows) {
        struct error error;

        diagnosis_explain(&row->failure, &error);
        CHECK(strstr(error.resolution, row->cure) && strstr(error.message, row->failure.step), "%s",
              error.resolution);
    }
}

static void read_write_is_refused_without_landlock(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct roots roots = {arena};
    struct error error = {0};

    roots_add(&roots, "share", "/usr/share", rights_of_access("read_write"));
    CU_ASSERT(layout_complete(pb_layout_new(arena), &roots, true, &error) == 0);
    CU_ASSERT(layout_complete(pb_layout_new(arena), &roots, false, &error) < 0);
    CU_ASSERT_STRING_EQUAL(error.code, "sandbox.access_unenforceable");
}

static void only_the_imports_that_begin_a_program_are_found(void)
{
    static const char *const rows[][2] = {
        {"import a.b as c, d; import a.b\r\nimport e", "a.b d e"},
        {"# Why.\n'''import no\\''''\nimport os, a  # import no\n", "a"},
        {"from a import (b as c, # )\n D, e,\n)\nfrom f import *\nimport g", "a a:b a:e f g"},
        {"import a\nx = 1\nimport b", "a"},
        {"import a, own.part, b", "a"},
        {"from . import a\nimport b", ""},
        {"try: import a\nexcept: pass", ""},
        {"important = 1", ""},
        {"\"\"\"unfinished\nimport a\\", ""},
        {"import a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "a b c d e f g h i j k l m n o p"},
    };
    const struct string_list own_names = {(char *[]){"own"}, 1};

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct string_list found = imports_find(bytes_of_text((*row)[0]), &own_names, arena);

        CHECK(text_equal(string_list_join(&found, " ", arena), (*row)[1]), "%s", (*row)[0]);
    }
}

CU_TestInfo host_tests[] = {
    TEST(only_the_imports_that_begin_a_program_are_found),
    TEST(read_write_is_refused_without_landlock),
    TEST(our_cgroup_is_found_in_each_layout),
    TEST(only_loopback_addresses_count_as_loopback),
    TEST(a_failed_step_gets_its_cure),
    CU_TEST_INFO_NULL,
};
