/* table.h: Prints listings in columns that are as wide as their contents. Cells are made
 * printable. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

#define TABLE_COLUMNS_MAX 10

/* To initialize a table, set the arena and leave the rest zeroed. The first row is the heading. */
struct table {
    struct arena *arena;
    bool keeps_long_cells; /* Set this if the user will approve or copy what the table shows. */
    char ***rows;
    size_t count;
    size_t widths[TABLE_COLUMNS_MAX];
};

/* table_add(table, cell...) copies its cells. An empty one is shown as "-". */
#define table_add(table, ...) table_add_cells((table), (const char *const[]){__VA_ARGS__, NULL})
void table_add_cells(struct table *table, const char *const *cells);

void table_print(const struct table *table);

/* Returns an RFC 3339 time without its fraction of a second. */
char *table_time(const char *time, struct arena *arena);
