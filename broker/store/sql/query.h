/* query.h: Runs prepared statements on either engine, for the files that implement database.h.
 * Parameters are written as in SQLite: "?" or "?N". */
#pragma once
#include "broker/store/sql/database.h"

#define PARAMETERS_MAX 20

struct parameter {
    enum {
        PARAMETER_TEXT,
        PARAMETER_BYTES,
        PARAMETER_INTEGER
    } kind;
    Bytes bytes; /* Its `data` is NULL for SQL's NULL. */
    int64_t integer;
};

/* A statement in use. Parameters are bound, and columns read, from left to right. */
struct query {
    struct database *database;
    const char *sql;
    size_t slot; /* Identifies `sql` among the prepared statements. It is below STATEMENTS_MAX. */
    struct parameter parameters[PARAMETERS_MAX];
    int parameter_count;
    void *cursor; /* Belongs to the engine. NULL until the first step. */
    int row;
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

/* Returns 1 with a row, 0 at the end, or a negative errno. */
int query_step(struct query *query);

/* Steps a statement that must give a row. Returns 0, or -ENOENT if there is none, or another
 * errno. */
int query_fetch(struct query *query);

/* Steps a statement that must change a row. Returns -ESTALE if it changed none. */
int query_change(struct query *query);

/* Values last until the next step. SQL's NULL reads as empty. */
const char *query_text(struct query *query);
Bytes query_bytes(struct query *query);
int64_t query_integer(struct query *query);

/* How many rows the statement changed. */
size_t query_changes(const struct query *query);
