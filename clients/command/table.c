#include "clients/command/table.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define CELL_BYTES_MAX 100
#define GAP 2

static size_t character_count(const char *text)
{
    size_t count = 0;

    for (; *text != '\0'; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_add_cells(struct table *table, const char *const *cells)
{
    char **row = arena_take(table->arena, (TABLE_COLUMNS_MAX + 1) * sizeof(*row));

    for (size_t i = 0; cells[i] != NULL; i++) {
        assert(i < TABLE_COLUMNS_MAX);
        row[i] = text_shorten(table->arena, cells[i][0] != '\0' ? cells[i] : "-",
                              table->keeps_long_cells ? PATH_MAX : CELL_BYTES_MAX);
        table->widths[i] = MAX(table->widths[i], character_count(row[i]));
    }
    ARENA_APPEND(table->arena, table->rows, table->count, row);
}

void table_print(const struct table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        char **row = table->rows[i];
        size_t column = 0;

        for (; row[column + 1] != NULL; column++)
            printf("%s%*s", row[column],
                   (int)(table->widths[column] - character_count(row[column]) + GAP), "");
        puts(row[column]);
    }
}

char *table_time(const char *time, struct arena *arena)
{
    return arena_format(arena, "%.*s%s", (int)strcspn(time, ".Z"), time, *time != '\0' ? "Z" : "");
}
