#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "tests/unit/unit.h"

#define REFUSED UINT64_MAX

static void quantities_are_read_as_people_type_them(void)
{
    static const struct {
        int (*parse)(const char *text, uint64_t *ret_value);
        const char *text;
        uint64_t value;
    } rows[] = {
        {units_parse_duration, "90s", 90000},
        {units_parse_duration, "1.5m", 90000},
        {units_parse_duration, "250ms", 250},
        {units_parse_duration, "2 h", 7200000},
        {units_parse_duration, "2", 2000},
        {units_parse_duration, "1.1s", 1100},
        {units_parse_duration, "0.1ms", 1},
        {units_parse_duration, "1m 30s", 90000},
        {units_parse_duration, "1m30", REFUSED},
        {units_parse_duration, "1 30s", REFUSED},
        {units_parse_duration, "1.2.3s", REFUSED},
        {units_parse_duration, "", REFUSED},
        {units_parse_duration, "-1s", REFUSED},
        {units_parse_duration, "1e3", REFUSED},
        {units_parse_duration, "nan", REFUSED},
        {units_parse_duration, "1s ago", REFUSED},
        {units_parse_duration, "99999999999999999999999d", REFUSED},
        {units_parse_size, "512M", 512 * MIB},
        {units_parse_size, "512MB", 512 * MIB},
        {units_parse_size, "2 GiB", 2 * GIB},
        {units_parse_size, "1.5k", 1536},
        {units_parse_size, "256", REFUSED},
        {units_parse_size, "M", REFUSED},
        {units_parse_size, "0x10M", REFUSED},
    };

    FOR_EACH_ROW (row, rows) {
        uint64_t value = REFUSED;
        bool is_refused = row->parse(row->text, &value) < 0;

        CHECK(value == row->value && is_refused == (value == REFUSED), "'%s'", row->text);
    }
}

static void formatted_quantities_read_back(void)
{
    char text[UNITS_TEXT_SIZE];
    unsigned seed = 1;

    for (int round = 0; round < 2000; round++) {
        uint64_t value = (uint64_t)unit_random(&seed, 100000) << unit_random(&seed, 24);
        uint64_t read = 0;

        units_parse_size(units_format_size(value, text), &read);
        CHECK(read == value, "%s", text);
        units_parse_duration(units_format_duration(value, text), &read);
        CHECK(read == value, "%s", text);
    }
}

static void only_well_formed_utf8_is_text(void)
{
    static const char *const texts[] = {"", "plain", "\xc3\xa9", "\xe4\xb8\xad",
                                        "\xf4\x8f\xbf\xbf"};
    static const char *const others[] = {"\xff",         "\xc0\x80",     "\xe4\xb8",
                                         "\xed\xa0\x80", "\xe0\x80\x80", "\xf4\x90\x80\x80"};

    FOR_EACH_ROW (text, texts)
        CHECK(text_is_valid(*text, strlen(*text)), "text %td", text - texts);
    FOR_EACH_ROW (other, others)
        CHECK(!text_is_valid(*other, strlen(*other)), "other %td", other - others);
    CU_ASSERT_FALSE(text_is_valid("a\0b", 3));
}

static void any_bytes_become_text_that_fits(void)
{
    unsigned seed = 2;

    for (int round = 0; round < 2000; round++) {
        AUTO_ARENA struct arena *arena = arena_new();
        uint8_t bytes[24];
        char line[9];

        FOR_EACH_ROW (byte, bytes)
            *byte = (uint8_t)unit_random(&seed, 256);

        const char *text = text_from_bytes(arena, bytes, sizeof(bytes));
        text_copy_printable(line, sizeof(line), text);
        CHECK(text_is_valid(text, strlen(text)) && text_is_valid(line, strlen(line)) &&
                  strpbrk(line, "\n\r\033") == NULL,
              "round %d", round);
    }
}

static void times_need_their_zone(void)
{
    static const struct {
        const char *text;
        int64_t ms;
    } rows[] = {
        {"1970-01-02", 86400000},
        {"1970-01-01T00:00:01.25Z", 1250},
        {"1970-01-01T02:00:00+01:00", 3600000},
        {"1970-01-01T00:00:00", -1},
        {"1970-13-01", -1},
        {"01/02/1970", -1},
        {"", -1},
    };

    FOR_EACH_ROW (row, rows) {
        int64_t ms = -1;

        clock_parse(row->text, &ms);
        CHECK(ms == row->ms, "%s", row->text);
    }
}

CU_TestInfo base_tests[] = {
    TEST(times_need_their_zone),           TEST(quantities_are_read_as_people_type_them),
    TEST(formatted_quantities_read_back),  TEST(only_well_formed_utf8_is_text),
    TEST(any_bytes_become_text_that_fits), CU_TEST_INFO_NULL,
};
