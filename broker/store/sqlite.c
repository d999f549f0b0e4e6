#include "broker/store/sqlite.h"

#include <assert.h>
#include <stdio.h>

#include "base/text.h"

#define STATEMENTS_MAX 48
#define BUSY_PATIENCE_MS 5000
/* "SGat", so that a file of another program's is not mistaken for ours. */
#define APPLICATION_ID 0x53476174

/* Entry N takes a store from version N to N + 1. Once released, an entry never changes. */
static const char *const migrations[] = {
    "CREATE TABLE jobs ("
    "  number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL,"
    "  key TEXT, digest TEXT, state TEXT NOT NULL, attempt INTEGER NOT NULL,"
    "  worker_id TEXT, worker_is_embedded INTEGER NOT NULL,"
    "  created_ms INTEGER NOT NULL, finished_ms INTEGER, is_spooled INTEGER NOT NULL DEFAULT 0,"
    "  ticket BLOB NOT NULL, result BLOB, stdout BLOB, stderr BLOB, fetched BLOB, payload BLOB);"
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key) WHERE key IS NOT NULL;"
    "CREATE INDEX jobs_by_owner ON jobs (owner);"
    "CREATE INDEX jobs_by_end ON jobs (finished_ms);"
    "CREATE TABLE tokens ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, environment TEXT NOT NULL,"
    "  secret_hash TEXT NOT NULL UNIQUE, request_hash TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL, is_revoked INTEGER NOT NULL);"
    "CREATE TABLE sandboxes (id TEXT PRIMARY KEY, record BLOB NOT NULL);"
    "CREATE TABLE uploads ("
    "  owner TEXT NOT NULL, key TEXT NOT NULL, path TEXT NOT NULL, at_ms INTEGER NOT NULL,"
    "  charge INTEGER NOT NULL, content BLOB, PRIMARY KEY (owner, key, path));"
    "CREATE INDEX uploads_by_age ON uploads (at_ms);"
    "CREATE TABLE audit ("
    "  number INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, principal TEXT NOT NULL,"
    "  role TEXT NOT NULL, method TEXT NOT NULL, job_id TEXT NOT NULL, summary TEXT NOT NULL,"
    "  outcome TEXT NOT NULL, code TEXT NOT NULL, rule TEXT NOT NULL, policy TEXT NOT NULL,"
    "  user TEXT NOT NULL, channel TEXT NOT NULL, user_role TEXT NOT NULL, count INTEGER NOT "
    "NULL);",
};

struct database {
    sqlite3 *connection;
    bool is_disposable;
    bool is_flushing;
    char problem[256];
    struct prepared {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[STATEMENTS_MAX];
};

static int problem_note(struct database *database)
{
    text_copy(database->problem, sizeof(database->problem), sqlite3_errmsg(database->connection));
    return -EIO;
}

const char *database_problem(const struct database *database)
{
    return database->problem;
}

struct query query_start(struct database *database, const char *sql)
{
    struct prepared *prepared = database->prepared;

    while (prepared->sql != NULL && prepared->sql != sql)
        prepared++;
    assert(prepared < database->prepared + STATEMENTS_MAX - 1);
    prepared->sql = sql;
    if (prepared->statement == NULL)
        sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                           &prepared->statement, NULL);
    return (struct query){.database = database, .statement = prepared->statement};
}

void query_done(struct query *query)
{
    sqlite3_reset(query->statement);
}

void query_bind_text(struct query *query, const char *text)
{
    sqlite3_bind_text(query->statement, ++query->parameter, text, -1, SQLITE_STATIC);
}

void query_bind_bytes(struct query *query, Bytes bytes)
{
    sqlite3_bind_blob64(query->statement, ++query->parameter, bytes.data, bytes.len, SQLITE_STATIC);
}

void query_bind_integer(struct query *query, int64_t value)
{
    sqlite3_bind_int64(query->statement, ++query->parameter, value);
}

int query_step(struct query *query)
{
    int outcome = query->statement != NULL ? sqlite3_step(query->statement) : SQLITE_ERROR;

    query->column = 0;
    if (outcome == SQLITE_ROW || outcome == SQLITE_DONE)
        return outcome == SQLITE_ROW;
    return problem_note(query->database);
}

int query_fetch(struct query *query)
{
    int rows = query_step(query);

    if (rows == 0)
        return -ENOENT;
    return rows < 0 ? rows : 0;
}

const char *query_text(struct query *query)
{
    const char *text = (const char *)sqlite3_column_text(query->statement, query->column++);

    return text != NULL ? text : "";
}

Bytes query_bytes(struct query *query)
{
    const void *data = sqlite3_column_blob(query->statement, query->column);

    return bytes_of(data, (size_t)sqlite3_column_bytes(query->statement, query->column++));
}

int64_t query_integer(struct query *query)
{
    return sqlite3_column_int64(query->statement, query->column++);
}

size_t query_changes(const struct query *query)
{
    return (size_t)sqlite3_changes(query->database->connection);
}

static int script_run(struct database *database, const char *sql)
{
    if (sqlite3_exec(database->connection, sql, NULL, NULL, NULL) != SQLITE_OK)
        return problem_note(database);
    return 0;
}

static int statement_run(struct database *database, const char *sql)
{
    AUTO_QUERY struct query query = query_start(database, sql);

    return query_step(&query) < 0 ? -EIO : 0;
}

int database_begin(struct database *database, bool durable)
{
    if (!database->is_disposable && durable != database->is_flushing) {
        /* A pragma acts when it is prepared, so this one cannot be kept. */
        if (script_run(database,
                       durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL") < 0)
            return -EIO;
        database->is_flushing = durable;
    }
    return statement_run(database, "BEGIN");
}

int database_commit(struct database *database)
{
    return statement_run(database, "COMMIT");
}

void database_rollback(struct database *database)
{
    /* SQLite has often rolled back already, and the first problem is the one worth keeping. */
    if (!sqlite3_get_autocommit(database->connection))
        sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
}

static int version_read(struct database *database, int64_t *ret_version)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
                  " FROM pragma_user_version, pragma_application_id");
    if (query_fetch(&query) < 0)
        return -EIO;

    int64_t version = query_integer(&query);
    bool is_ours = query_integer(&query) == APPLICATION_ID;
    bool is_empty = query_integer(&query) == 0;

    if (!is_ours && !(is_empty && version == 0))
        snprintf(database->problem, sizeof(database->problem), "it is not a Sandgate store");
    else if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        snprintf(database->problem, sizeof(database->problem),
                 "its format is version %lld, and this Sandgate reads up to %zu",
                 (long long)version, COUNT_OF(migrations));
    else
        *ret_version = version;
    return text_is_empty(database->problem) ? 0 : -EIO;
}

static int schema_migrate(struct database *database, int64_t version)
{
    int status = 0;

    for (; status == 0 && version < (int64_t)COUNT_OF(migrations); version++) {
        AUTO_FREE char *script =
            string_format("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                          migrations[version], APPLICATION_ID, (int)version + 1);
        status = script_run(database, script);
    }
    return status;
}

static int database_prepare(struct database *database, const char *path)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int64_t version = 0;

    if (sqlite3_open_v2(path, &database->connection, flags, NULL) != SQLITE_OK)
        return problem_note(database);
    sqlite3_busy_timeout(database->connection, BUSY_PATIENCE_MS);

    /* Before anything is written, so that a file that is not ours is left as it was. */
    int status = version_read(database, &version);
    if (status == 0)
        status = script_run(database, database->is_disposable ? "PRAGMA synchronous = OFF"
                                                              : "PRAGMA synchronous = NORMAL");
    if (status == 0)
        status = script_run(database, "PRAGMA journal_mode = WAL;"
                                      "PRAGMA journal_size_limit = 33554432;"
                                      "PRAGMA wal_autocheckpoint = 4000");
    return status < 0 ? status : schema_migrate(database, version);
}

int database_open(const char *path, bool disposable, struct database **ret_database,
                  struct error *error)
{
    struct database *database = memory_new(sizeof(*database));

    database->is_disposable = disposable;
    if (database_prepare(database, path) < 0) {
        error_set(error, ERROR_STORE_UNUSABLE, path, database->problem);
        database_close(database);
        return -EIO;
    }
    *ret_database = database;
    return 0;
}

void database_close(struct database *database)
{
    if (database == NULL)
        return;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(database->prepared[i].statement);
    sqlite3_close(database->connection);
    free(database);
}
