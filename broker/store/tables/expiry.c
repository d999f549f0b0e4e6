/* Removes finished jobs and their output. */
#include "broker/store/sql/engine.h"
#include "broker/store/sql/query.h"
#include "broker/store/tables/shared.h"

int database_jobs_expire(struct database *database, int64_t before_ms, size_t count_max,
                         job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query =
        query_start(database, "DELETE FROM jobs WHERE number IN"
                              " (SELECT number FROM jobs WHERE finished_ms < ? ORDER BY "
                              "finished_ms LIMIT ?) RETURNING id, is_spooled");
    int rows;

    query_bind_integer(&query, before_ms);
    query_bind_integer(&query, (int64_t)count_max);
    while ((rows = query_step(&query)) > 0) {
        struct job_row row = {.id = query_text(&query)};

        row.is_spooled = query_integer(&query) != 0;
        visit(context, &row);
    }
    return rows;
}

struct holder {
    const char *owner;
    int64_t bytes;
};

/* Lists the owners who have the most output, and gives the total for all owners. */
static int holders_list(struct database *database, size_t count_max, struct arena *arena,
                        struct holder **ret_holders, size_t *ret_count, int64_t *ret_total)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT owner, CAST(sum(output_bytes) AS BIGINT), CAST(sum(sum(output_bytes)) "
                  "OVER () AS BIGINT)"
                  " FROM jobs WHERE output_bytes > 0 GROUP BY owner ORDER BY 2 DESC LIMIT ?");
    int rows;

    query_bind_integer(&query, (int64_t)count_max);
    while ((rows = query_step(&query)) > 0) {
        struct holder holder = {.owner = arena_string(arena, query_text(&query))};

        holder.bytes = query_integer(&query);
        *ret_total = query_integer(&query);
        ARENA_APPEND(arena, *ret_holders, *ret_count, holder);
    }
    return rows;
}

static int oldest_find(struct database *database, const char *owner, struct arena *arena,
                       struct job_row *ret_row, uint64_t *ret_command_bytes)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT id, is_spooled, output_bytes, CAST(length(command) AS BIGINT) FROM jobs"
                  " WHERE owner = ? AND output_bytes > 0 ORDER BY number LIMIT 1");

    query_bind_text(&query, owner);

    int status = query_fetch(&query);
    if (status < 0)
        return status;
    ret_row->id = arena_string(arena, query_text(&query));
    ret_row->is_spooled = query_integer(&query) != 0;
    ret_row->output_bytes = (uint64_t)query_integer(&query);
    *ret_command_bytes = (uint64_t)query_integer(&query);
    return 0;
}

int database_output_remove(struct database *database, const char *id, bool frees_key)
{
    AUTO_QUERY struct query query =
        query_start(database, "UPDATE jobs SET has_expired = 1, output_bytes = 0, is_spooled = 0,"
                              " stdout = NULL, stderr = NULL, fetched = NULL, output_order = NULL,"
                              " command = CASE WHEN length(command) < ? THEN command END,"
                              " key = CASE WHEN ? = 0 THEN key END WHERE id = ?");

    query_bind_integer(&query, COUNTED_BYTES_MIN);
    query_bind_integer(&query, frees_key);
    query_bind_text(&query, id);

    int status = query_step(&query);
    /* The row's attempt is 0, so the chunks of every attempt are removed. */
    return status == 0 && database_is_shared(database)
               ? database_chunks_trim(database, &(struct job_row){.id = id})
               : status;
}

/* Output that is too small to be counted stays, even if its job's command is large. */
static int counted_remove(struct database *database, const struct job_row *row,
                          uint64_t command_bytes)
{
    if (row->is_spooled || command_bytes < COUNTED_BYTES_MIN ||
        row->output_bytes >= command_bytes + COUNTED_BYTES_MIN)
        return database_output_remove(database, row->id, false);

    AUTO_QUERY struct query query =
        query_start(database, "UPDATE jobs SET command = NULL, output_bytes = 0 WHERE id = ?");
    query_bind_text(&query, row->id);
    return query_step(&query);
}

int database_output_expire(struct database *database, uint64_t bytes_max, size_t count_max,
                           job_row_visitor *visit, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct holder *holders = NULL;
    size_t count = 0;
    int64_t total = 0;

    int status = holders_list(database, count_max, arena, &holders, &count, &total);
    while (status == 0 && count > 0 && total > (int64_t)bytes_max && count_max-- > 0) {
        struct holder *largest = holders;
        struct job_row row = {0};
        uint64_t command_bytes = 0;

        for (struct holder *holder = holders; holder < holders + count; holder++)
            if (holder->bytes > largest->bytes)
                largest = holder;
        status = oldest_find(database, largest->owner, arena, &row, &command_bytes);
        if (status == 0)
            status = counted_remove(database, &row, command_bytes);
        if (status == 0)
            visit(context, &row);
        largest->bytes -= (int64_t)row.output_bytes;
        total -= (int64_t)row.output_bytes;
    }
    return status == -ENOENT ? 0 : status;
}
