#include <string.h>

#include "proto/codec/json.h"
#include "proto/codec/wire.h"
#include "proto/error.h"
#include "proto/message.h"
#include "proto/schema.h"
#include "tests/unit/unit.h"

#define DEPTH_MAX 16

static const char sample[] =
    "{\"id\": \"\\u4e2d\", \"argv\": [\"a\", \"\"], \"stdin_bytes\": \"/w==\", \"retries\": 3,"
    " \"env\": {\"A\": \"1\", \"B\": \"\"}, \"limits\": {\"wallMs\": 5, \"cpus\": 0.5},"
    " \"files\": [{\"path\": \"p\", \"content\": \"c\"}]}";

static PbJob *sample_job(struct arena *arena)
{
    PbJob *job = NULL;
    struct error error;

    CU_ASSERT_FATAL(json_decode(arena, PB_JOB, sample, strlen(sample), &job, &error) == 0);
    return job;
}

static bool type_is_shallow(const MessageType *type, int depth)
{
    for (unsigned i = 0; depth < DEPTH_MAX && i < type->n_fields; i++)
        if (type->fields[i].type == PROTOBUF_C_TYPE_MESSAGE &&
            !type_is_shallow(type->fields[i].descriptor, depth + 1))
            return false;
    return depth < DEPTH_MAX;
}

/* protobuf-c has no limit on recursion. */
static void no_type_contains_itself(void)
{
    const MessageType *const types[] = PB_ALL_MESSAGES;

    FOR_EACH_ROW (type, types)
        CHECK(type_is_shallow(*type, 0), "%s", (*type)->name);
}

static void every_field_has_a_type_that_the_mappers_know(void)
{
    const MessageType *const types[] = PB_ALL_MESSAGES;
    unsigned known = 1U << PROTOBUF_C_TYPE_INT32 | 1U << PROTOBUF_C_TYPE_UINT32 |
                     1U << PROTOBUF_C_TYPE_UINT64 | 1U << PROTOBUF_C_TYPE_DOUBLE |
                     1U << PROTOBUF_C_TYPE_BOOL | 1U << PROTOBUF_C_TYPE_STRING |
                     1U << PROTOBUF_C_TYPE_BYTES | 1U << PROTOBUF_C_TYPE_MESSAGE;

    FOR_EACH_ROW (type, types)
        for (unsigned i = 0; i < (*type)->n_fields; i++)
            CHECK(known >> (*type)->fields[i].type & 1, "%s", (*type)->fields[i].name);
}

/* Whatever is accepted means one thing: it is the same after a trip through JSON. */
static void damaged_messages_are_refused_or_unambiguous(void)
{
    unsigned seed = 3;
    int accepted = 0;

    for (int round = 0; round < 5000; round++) {
        AUTO_ARENA struct arena *arena = arena_new();
        Bytes packed = message_pack(arena, sample_job(arena));
        PbJob *job = NULL;
        PbJob *again = NULL;
        struct error error;

        packed.data[unit_random(&seed, (uint32_t)packed.len)] = (uint8_t)unit_random(&seed, 256);
        packed.len -= unit_random(&seed, 2);
        if (wire_decode(arena, PB_JOB, packed, WIRE_REQUEST, &job, &error) < 0)
            continue;

        AUTO_FREE char *json = json_encode(job);
        int status = json_decode(arena, PB_JOB, json, strlen(json), &again, &error);
        AUTO_FREE char *json_again = json_encode(status == 0 ? again : pb_job_new(arena));
        CHECK(text_equal(json, json_again), "%s", json);
        accepted++;
    }
    CHECK(accepted > 100 && accepted < 4900, "%d accepted", accepted);
}

static void a_reply_may_have_fields_that_a_request_may_not(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes newer = bytes_of("\xf8\x06\x01", 3);
    PbResult *result = NULL;
    struct error error;

    CU_ASSERT(wire_decode(arena, PB_RESULT, newer, WIRE_REPLY, &result, &error) == 0);
    CU_ASSERT(wire_decode(arena, PB_RESULT, newer, WIRE_REQUEST, &result, &error) < 0);
}

static void bad_json_is_refused_by_name(void)
{
    static const struct {
        const char *json;
        const char *code;
        const char *target;
    } rows[] = {
        {"{\"limits\": {\"wal_ms\": 1}}", "request.unknown_field", "limits.wal_ms"},
        {"{\"limits\": {\"wall_ms\": -1}}", "request.invalid", "limits.wall_ms"},
        {"{\"limits\": {\"wall_ms\": 1.5}}", "request.invalid", "limits.wall_ms"},
        {"{\"limits\": {\"wall_ms\": 4294967296}}", "request.invalid", "limits.wall_ms"},
        {"{\"wait_ms\": 1, \"waitMs\": 2}", "request.duplicate_key", "waitMs"},
        {"{\"argv\": [\"a\", 1]}", "request.invalid", "argv[1]"},
        {"{\"argv\": \"a\"}", "request.invalid", "argv"},
        {"{\"env\": {\"A\": \"\\u0000\"}}", "request.invalid", "env.A"},
        {"{\"stdin_bytes\": \"!\"}", "request.invalid", "stdin_bytes"},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct error error = {0};
        PbJob *job = NULL;

        json_decode(arena, PB_JOB, row->json, strlen(row->json), &job, &error);
        CHECK(text_equal(error.code, row->code) && text_equal(error.target, row->target),
              "%s gave %s at %s", row->json, error.code, error.target);
    }
}

static void a_long_value_never_pushes_out_the_cure(void)
{
    char value[2000] = "";
    struct error error;

    memset(value, 'x', sizeof(value) - 1);
    for (enum error_kind kind = 0; kind < ERROR_KIND_COUNT; kind++) {
        error_set(&error, kind, value, value, value, value, value, value);
        CHECK(strlen(error.message) + 1 < sizeof(error.message) &&
                  strlen(error.resolution) + 1 < sizeof(error.resolution),
              "%s", error.code);
    }
}

CU_TestInfo schema_tests[] = {
    TEST(no_type_contains_itself),
    TEST(every_field_has_a_type_that_the_mappers_know),
    TEST(damaged_messages_are_refused_or_unambiguous),
    TEST(a_reply_may_have_fields_that_a_request_may_not),
    TEST(bad_json_is_refused_by_name),
    TEST(a_long_value_never_pushes_out_the_cure),
    CU_TEST_INFO_NULL,
};
