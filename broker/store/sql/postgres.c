#include <assert.h>
#include <ctype.h>
#include <endian.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/store/sql/engine.h"
#include "broker/store/sql/pq.h"

#define RECONNECT_PAUSE_MS 200
#define OID_BYTEA 17
#define OID_INT8 20
#define OID_TEXT 25

/* The timeouts stop a frozen broker from blocking the others. Sequential scans are turned off
 * because every query has an index, and a plan that was made while the tables were empty would
 * ignore it. */
#define SESSION_SETTINGS                                                       \
    "SET lock_timeout = '4s'; SET idle_in_transaction_session_timeout = '3s';" \
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;"    \
    "SET plan_cache_mode = force_generic_plan"

struct postgres {
    struct database database;
    struct pq pq;
    char *url;
    PGconn *connection; /* NULL while there is none. */
    int64_t next_try_ms;
    bool is_prepared[STATEMENTS_MAX];
};

static struct postgres *postgres_of(struct database *database)
{
    return (struct postgres *)database;
}

static void problem_set(struct postgres *postgres, const char *text)
{
    char *problem = postgres->database.problem;

    text_copy(problem, sizeof(postgres->database.problem), text);
    problem[strcspn(problem, "\n")] = '\0';
}

static void disconnect(struct postgres *postgres)
{
    if (postgres->connection != NULL)
        postgres->pq.finish(TAKE_POINTER(postgres->connection));
    memset(postgres->is_prepared, 0, sizeof(postgres->is_prepared));
}

/* Whether an SQLSTATE means a temporary failure: a broken connection, a deadlock, a lock timeout, a
 * shutdown, or a server that has become a standby. */
static bool state_may_pass(const char *state)
{
    static const char *const prefixes[] = {"08", "25", "40", "55P03", "57"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (state == NULL || text_starts_with(state, prefixes[i]))
            return true;
    return false;
}

static int result_check(struct postgres *postgres, const PGresult *result)
{
    const struct pq *pq = &postgres->pq;
    ExecStatusType outcome = pq->resultStatus(result);

    if (outcome == PGRES_COMMAND_OK || outcome == PGRES_TUPLES_OK)
        return 0;
    problem_set(postgres, pq->errorMessage(postgres->connection));
    if (!state_may_pass(pq->resultErrorField(result, PG_DIAG_SQLSTATE)))
        return -EIO;
    disconnect(postgres);
    return -ENOTCONN;
}

static int script_run(struct postgres *postgres, const char *sql)
{
    if (postgres->connection == NULL)
        return -ENOTCONN;

    PGresult *result = postgres->pq.exec(postgres->connection, sql);
    int status = result_check(postgres, result);
    postgres->pq.clear(result);
    return status;
}

static int connection_ensure(struct postgres *postgres)
{
    if (postgres->connection != NULL)
        return 0;
    if (clock_steady_ms() < postgres->next_try_ms)
        return -ENOTCONN;
    postgres->connection = pq_connect(&postgres->pq, postgres->url);
    if (postgres->pq.status(postgres->connection) != CONNECTION_OK)
        problem_set(postgres, postgres->pq.errorMessage(postgres->connection));
    else if (script_run(postgres, SESSION_SETTINGS) == 0)
        return 0;
    disconnect(postgres);
    postgres->next_try_ms = clock_steady_ms() + RECONNECT_PAUSE_MS;
    return -ENOTCONN;
}

/* "?N" becomes "$N", and each bare "?" takes the next number. */
static char *sql_translate(const char *sql, struct arena *arena)
{
    char *translated = arena_take(arena, 3 * strlen(sql) + 1);
    char *end = translated;
    int count = 0;

    for (; *sql != '\0'; sql++) {
        *end++ = (char)(*sql == '?' ? '$' : *sql);
        if (*sql == '?' && !isdigit((unsigned char)sql[1]))
            end += sprintf(end, "%d", ++count);
    }
    return translated;
}

static int statement_prepare(struct postgres *postgres, const struct query *query, const char *name)
{
    static const Oid oids[] = {
        [PARAMETER_TEXT] = OID_TEXT, [PARAMETER_BYTES] = OID_BYTEA, [PARAMETER_INTEGER] = OID_INT8};
    AUTO_ARENA struct arena *arena = arena_new();
    Oid types[PARAMETERS_MAX];

    for (int i = 0; i < query->parameter_count; i++)
        types[i] = oids[query->parameters[i].kind];

    PGresult *result =
        postgres->pq.prepare(postgres->connection, name, sql_translate(query->sql, arena),
                             query->parameter_count, types);
    int status = result_check(postgres, result);
    postgres->pq.clear(result);
    postgres->is_prepared[query->slot] = status == 0;
    return status;
}

/* Parameters and results are sent in binary form. */
static int statement_execute(struct postgres *postgres, struct query *query)
{
    uint64_t integers[PARAMETERS_MAX];
    const char *values[PARAMETERS_MAX];
    int lengths[PARAMETERS_MAX];
    int formats[PARAMETERS_MAX];
    char name[16];

    snprintf(name, sizeof(name), "s%zu", query->slot);

    int status = postgres->is_prepared[query->slot] ? 0 : statement_prepare(postgres, query, name);
    if (status < 0)
        return status;
    for (int i = 0; i < query->parameter_count; i++) {
        const struct parameter *value = &query->parameters[i];
        bool is_integer = value->kind == PARAMETER_INTEGER;

        integers[i] = htobe64((uint64_t)value->integer);
        values[i] = is_integer ? (const char *)&integers[i] : (const char *)value->bytes.data;
        lengths[i] = (int)(is_integer ? sizeof(*integers) : value->bytes.len);
        formats[i] = 1;
    }
    query->cursor = postgres->pq.execPrepared(postgres->connection, name, query->parameter_count,
                                              values, lengths, formats, 1);
    return result_check(postgres, query->cursor);
}

static int step(struct query *query)
{
    struct postgres *postgres = postgres_of(query->database);
    int status = 0;

    if (query->cursor != NULL)
        query->row++;
    else
        status = postgres->connection != NULL ? statement_execute(postgres, query) : -ENOTCONN;
    return status < 0 ? status : query->row < postgres->pq.ntuples(query->cursor);
}

static void finish(struct query *query)
{
    postgres_of(query->database)->pq.clear(query->cursor);
}

static Bytes bytes_read(const struct query *query, int column, bool is_text)
{
    const struct pq *pq = &postgres_of(query->database)->pq;

    if (query->cursor == NULL || pq->getisnull(query->cursor, query->row, column))
        return bytes_of(NULL, 0);
    return bytes_of(pq->getvalue(query->cursor, query->row, column),
                    (size_t)pq->getlength(query->cursor, query->row, column));
}

static int64_t integer_read(const struct query *query, int column)
{
    Bytes bytes = bytes_read(query, column, false);
    uint64_t value = 0;

    assert(bytes.len == 0 || bytes.len == sizeof(value));
    if (bytes.len > 0)
        memcpy(&value, bytes.data, sizeof(value));
    return (int64_t)be64toh(value);
}

static size_t changes_count(const struct query *query)
{
    return strtoul(postgres_of(query->database)->pq.cmdTuples(query->cursor), NULL, 10);
}

/* Every commit is durable, because losing one in a failover could make a job run twice. */
static int begin(struct database *database, bool durable)
{
    struct postgres *postgres = postgres_of(database);

    /* If the connection broke while it was idle, a new one is made. */
    if (script_run(postgres, "BEGIN") == 0)
        return 0;

    int status = connection_ensure(postgres);
    return status < 0 ? status : script_run(postgres, "BEGIN");
}

static int commit(struct database *database)
{
    return script_run(postgres_of(database), "COMMIT");
}

static void rollback(struct database *database)
{
    script_run(postgres_of(database), "ROLLBACK");
}

static void postgres_close(struct database *database)
{
    struct postgres *postgres = postgres_of(database);

    disconnect(postgres);
    free(postgres->url);
    free(postgres);
}

static int version_read(struct database *database, int64_t *ret_version)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT coalesce(max(version), 0) FROM sandgate_format");

    int status = query_fetch(&query);
    if (status == 0)
        *ret_version = query_integer(&query);
    return status < 0 ? status : database_version_check(database, *ret_version);
}

/* A lock makes brokers that start at the same time migrate one after another. */
static int schema_migrate(struct postgres *postgres)
{
    int64_t version = 0;

    int status = script_run(
        postgres, "BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1397186932);"
                  "CREATE TABLE IF NOT EXISTS sandgate_format (version BIGINT NOT NULL)");
    if (status == 0)
        status = version_read(&postgres->database, &version);
    for (; status == 0 && version < migration_count; version++) {
        AUTO_FREE char *script = string_format("%s INSERT INTO sandgate_format VALUES (%d)",
                                               migrations[version].postgres, (int)version + 1);

        status = script_run(postgres, script);
    }
    return status < 0 ? status : commit(&postgres->database);
}

/* The URL is checked here first, because libpq's error would quote the bad part, which may be the
 * password. */
static bool url_is_readable(const struct pq *pq, const char *url)
{
    PQconninfoOption *options = pq->conninfoParse(url, NULL);

    pq->conninfoFree(options);
    return options != NULL;
}

int postgres_open(const char *url, struct database **ret_database)
{
    static const struct engine engine = {true,         postgres_close, begin,  commit,
                                         rollback,     step,           finish, bytes_read,
                                         integer_read, changes_count};
    struct postgres *postgres = memory_new(sizeof(*postgres));

    postgres->database.engine = &engine;
    postgres->url = string_copy(url);
    *ret_database = &postgres->database;
    if (!pq_load(&postgres->pq))
        problem_set(postgres, "the package libpq5 is not installed");
    else if (!url_is_readable(&postgres->pq, url))
        problem_set(postgres, "its URL is not like postgresql://USER@HOST/DATABASE");
    else if (connection_ensure(postgres) == 0)
        return schema_migrate(postgres);
    return -EIO;
}
