#include "base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"

#define DIGITS "0123456789"
#define DIGITS_MAX 15
#define QUANTITY_MAX 1e15

struct unit {
    uint64_t factor;
    const char *names[5]; /* The first name is the one that Sandgate prints. */
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hour", "hours"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "", "sec", "second", "seconds"}},
    {1, {"ms"}},
};

static const struct unit size_units[] = {
    {1ULL << 40, {"TiB", "T", "TB", "Ti"}},
    {1ULL << 30, {"GiB", "G", "GB", "Gi"}},
    {1ULL << 20, {"MiB", "M", "MB", "Mi"}},
    {1ULL << 10, {"KiB", "K", "KB", "Ki"}},
    {1, {"B"}},
};

/* This holds a decimal number as digits / scale, so that 1.1s is exactly 1100 ms in any locale. */
struct decimal {
    double digits;
    double scale;
    const char *rest;
};

static int decimal_parse(const char *text, struct decimal *ret_decimal)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;

    if (whole + fraction == 0)
        return -EINVAL;
    if (whole + fraction > DIGITS_MAX)
        return -ERANGE;

    struct decimal decimal = {.scale = 1, .rest = text + whole + (fraction > 0) + fraction};
    for (const char *digit = text; digit < decimal.rest; digit++)
        if (*digit != '.')
            decimal.digits = decimal.digits * 10 + (*digit - '0');
    for (size_t i = 0; i < fraction; i++)
        decimal.scale *= 10;
    *ret_decimal = decimal;
    return 0;
}

static const struct unit *unit_find(const struct unit *units, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j] != NULL; j++)
            if (strcasecmp(units[i].names[j], name) == 0)
                return &units[i];
    return NULL;
}

static int quantity_parse(const char *text, const struct unit *units, size_t count,
                          uint64_t *ret_quantity)
{
    struct decimal decimal;
    int status = decimal_parse(text, &decimal);
    if (status < 0)
        return status;

    const struct unit *unit = unit_find(units, count, decimal.rest + (*decimal.rest == ' '));
    if (unit == NULL && (decimal.digits != 0 || *decimal.rest != '\0'))
        return -EINVAL;

    double exact = unit != NULL ? decimal.digits * (double)unit->factor / decimal.scale : 0;
    if (exact > QUANTITY_MAX)
        return -ERANGE;
    *ret_quantity = (uint64_t)exact + ((double)(uint64_t)exact < exact);
    return 0;
}

static char *quantity_format(uint64_t quantity, const struct unit *unit, char *text)
{
    while (unit->factor > 1 && (quantity == 0 || quantity % unit->factor != 0))
        unit++;
    snprintf(text, UNITS_TEXT_SIZE, "%" PRIu64 "%s", quantity / unit->factor, unit->names[0]);
    return text;
}

int units_parse_number(const char *text, double *ret_number)
{
    struct decimal decimal;
    int status = decimal_parse(text, &decimal);

    if (status < 0)
        return status;
    if (*decimal.rest != '\0')
        return -EINVAL;
    *ret_number = decimal.digits / decimal.scale;
    return 0;
}

int units_parse_count(const char *text, uint32_t *ret_count)
{
    double number = 0;
    int status = strchr(text, '.') == NULL ? units_parse_number(text, &number) : -EINVAL;

    if (status < 0)
        return status;
    if (number > UINT32_MAX)
        return -ERANGE;
    *ret_count = (uint32_t)number;
    return 0;
}

int units_parse_cpus(const char *text, double *ret_cpus)
{
    struct decimal decimal;

    if (decimal_parse(text, &decimal) < 0 || strcmp(decimal.rest, "m") != 0)
        return units_parse_number(text, ret_cpus);
    *ret_cpus = decimal.digits / decimal.scale / 1000;
    return 0;
}

/* When there are several parts, each needs its unit, because "1h30" could be misread. */
int units_parse_duration(const char *text, uint64_t *ret_ms)
{
    uint64_t total_ms = 0;
    const char *at = text;

    do {
        size_t number = strspn(at, DIGITS ".");
        size_t length = number + strcspn(at + number, DIGITS ".");
        bool is_last = at[length] == '\0';
        char part[UNITS_TEXT_SIZE] = "";
        uint64_t ms = 0;

        if (length >= sizeof(part))
            return -EINVAL;
        memcpy(part, at, length - (!is_last && at[length - 1] == ' '));
        if (strlen(part) == number && (at > text || !is_last))
            return -EINVAL;

        int status = quantity_parse(part, duration_units, COUNT_OF(duration_units), &ms);
        total_ms += ms;
        if (status < 0 || (double)total_ms > QUANTITY_MAX)
            return status < 0 ? status : -ERANGE;
        at += length;
    } while (*at != '\0');
    *ret_ms = total_ms;
    return 0;
}

int units_parse_size(const char *text, uint64_t *ret_bytes)
{
    return quantity_parse(text, size_units, COUNT_OF(size_units), ret_bytes);
}

char *units_format_duration(uint64_t ms, char text[UNITS_TEXT_SIZE])
{
    return quantity_format(ms, duration_units, text);
}

char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE])
{
    return quantity_format(bytes, size_units, text);
}
