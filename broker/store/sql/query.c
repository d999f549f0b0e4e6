/* Implements the parts of database.h and query.h that are the same for both engines, and passes the
 * rest to the engine. */
#include "broker/store/sql/query.h"

#include <assert.h>
#include <sys/param.h>

#include "authz/policy/policy.h"
#include "base/text.h"
#include "broker/store/sql/engine.h"

int database_open(const char *place, bool disposable, struct database **ret_database,
                  struct error *error)
{
    struct database *database = NULL;
    bool is_url = store_is_url(place);

    if ((is_url ? postgres_open(place, &database) : sqlite_open(place, disposable, &database)) <
        0) {
        /* The error never shows a URL, because that may hold a password. */
        error_set(error, is_url ? ERROR_STORE_UNREACHABLE : ERROR_STORE_UNUSABLE,
                  is_url ? "PostgreSQL" : place, database->problem);
        database_close(database);
        return -EIO;
    }
    *ret_database = database;
    return 0;
}

void database_close(struct database *database)
{
    if (database != NULL)
        database->engine->close(database);
}

bool database_is_shared(const struct database *database)
{
    return database->engine->is_shared;
}

const char *database_problem(const struct database *database)
{
    return database->problem;
}

int database_begin(struct database *database, bool durable)
{
    return database->engine->begin(database, durable);
}

int database_commit(struct database *database)
{
    return database->engine->commit(database);
}

void database_rollback(struct database *database)
{
    database->engine->rollback(database);
}

struct query query_start(struct database *database, const char *sql)
{
    size_t slot = 0;

    while (database->statements[slot] != NULL && database->statements[slot] != sql)
        slot++;
    assert(slot < STATEMENTS_MAX - 1);
    database->statements[slot] = sql;
    return (struct query){.database = database, .sql = sql, .slot = slot};
}

void query_done(struct query *query)
{
    if (query->cursor != NULL)
        query->database->engine->finish(query);
}

static void parameter_add(struct query *query, struct parameter parameter)
{
    assert(query->parameter_count < PARAMETERS_MAX);
    query->parameters[query->parameter_count++] = parameter;
}

void query_bind_text(struct query *query, const char *text)
{
    parameter_add(
        query, (struct parameter){PARAMETER_TEXT, bytes_of(text, text != NULL ? strlen(text) : 0)});
}

void query_bind_bytes(struct query *query, Bytes bytes)
{
    parameter_add(query, (struct parameter){PARAMETER_BYTES, bytes});
}

void query_bind_integer(struct query *query, int64_t value)
{
    parameter_add(query, (struct parameter){PARAMETER_INTEGER, .integer = value});
}

int query_step(struct query *query)
{
    query->column = 0;
    return query->database->engine->step(query);
}

int query_fetch(struct query *query)
{
    int rows = query_step(query);

    return rows == 0 ? -ENOENT : MIN(rows, 0);
}

int query_change(struct query *query)
{
    int status = query_step(query);

    return status == 0 && query_changes(query) == 0 ? -ESTALE : status;
}

const char *query_text(struct query *query)
{
    return text_or_empty(
        (const char *)query->database->engine->bytes(query, query->column++, true).data);
}

Bytes query_bytes(struct query *query)
{
    return query->database->engine->bytes(query, query->column++, false);
}

int64_t query_integer(struct query *query)
{
    return query->database->engine->integer(query, query->column++);
}

size_t query_changes(const struct query *query)
{
    return query->database->engine->changes(query);
}
