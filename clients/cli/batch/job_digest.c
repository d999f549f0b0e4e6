#include "clients/cli/batch/job_digest.h"

#include "base/text.h"
#include "proto/codec/digest.h"

void profile_digests_done(struct profile_digests *digests)
{
    index_clear(&digests->by_name, NULL);
    arena_free(TAKE_POINTER(digests->arena));
}

int profile_digests_get(struct profile_digests *digests, struct connection *connection,
                        const char *profile, const char **ret_digest, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAuthorizeRequest *request = pb_authorize_request_new(arena);
    PbAuthorizeResponse *response = NULL;

    request->resource = "profile";
    request->target = text_is_empty(profile) ? "default" : (char *)profile;
    *ret_digest = index_find(&digests->by_name, request->target);
    if (*ret_digest != NULL)
        return 0;

    if (channel_call_wait(connection->channel, CALL_AUTHORIZE, request, arena, &response, error) <
        0) {
        /* The profile's name is invalid. The job itself will be refused with that error. */
        *ret_digest = "";
        return error_is(error, ERROR_INVALID_VALUE) || error_is(error, ERROR_TOO_LARGE) ? 0
                                                                                        : -EINVAL;
    }

    if (digests->arena == NULL)
        digests->arena = arena_new();
    char *digest = arena_string(digests->arena, response->profile_digest);
    index_add(&digests->by_name, arena_string(digests->arena, request->target), digest);
    *ret_digest = digest;
    return 0;
}

/* Orders map entries by key. All protobuf-c maps from string to string have the same entry layout,
 * so this cast is safe. */
static int key_compare(const void *left, const void *right)
{
    return strcmp((*(PbJobEnvEntry *const *)left)->key, (*(PbJobEnvEntry *const *)right)->key);
}

static void *map_sort(const void *entries, size_t count, struct arena *arena)
{
    void *sorted = arena_copy(arena, entries, count * sizeof(void *));

    qsort(sorted, count, sizeof(void *), key_compare);
    return sorted;
}

/* Hashes the job's wire encoding. That leaves out empty fields, so adding a field to the schema
 * changes no digest. */
char *job_digest(const PbJob *job, const char *context, struct arena *arena)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    char own[DIGEST_TEXT_SIZE];
    PbJob work = *job;

    work.env = (PbJobEnvEntry **)map_sort((void *)job->env, job->n_env, scratch);
    work.labels = (PbJobLabelsEntry **)map_sort((void *)job->labels, job->n_labels, scratch);
    work.priority = "";
    work.retries = 0;
    work.attached = false;
    work.wait_ms = 0;
    work.max_bytes = 0;

    const char *whole =
        arena_format(scratch, "%s %s", digest_of(message_pack(scratch, &work), own), context);
    return digest_of(bytes_of(whole, strlen(whole)), arena_take(arena, DIGEST_TEXT_SIZE));
}
