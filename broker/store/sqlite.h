/* sqlite.h: prepared statements, for the files that implement database.h on SQLite. */
#pragma once
#include <sqlite3.h>

#include "broker/store/database.h"

/* A statement in use. Parameters are bound, and columns read, from left to right. */
struct query {
    struct database *database;
    sqlite3_stmt *statement; /* NULL if it could not be prepared; stepping then fails. */
    int parameter;
    int column;
};

/* `sql` must be a constant: each is prepared once. */
struct query query_start(struct database *database, const char *sql);
void query_done(struct query *query);
#define AUTO_QUERY __attribute__((cleanup(query_done)))

/* Values are not copied. A NULL text is SQL's NULL. */
void query_bind_text(struct query *query, const char *text);
void query_bind_bytes(struct query *query, Bytes bytes);
void query_bind_integer(struct query *query, int64_t value);

/* Returns 1 with a row, 0 at the end, or -EIO. */
int query_step(struct query *query);

/* The same for a statement that must give a row: 0, -ENOENT or -EIO. */
int query_fetch(struct query *query);

/* Values last until the next step. SQL's NULL reads as empty. */
const char *query_text(struct query *query);
Bytes query_bytes(struct query *query);
int64_t query_integer(struct query *query);

/* How many rows the last statement changed. */
size_t query_changes(const struct query *query);
