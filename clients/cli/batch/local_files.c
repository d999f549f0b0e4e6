#include "clients/cli/batch/local_files.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/base64.h"
#include "proto/codec/digest.h"
#include "proto/codec/text_file.h"
#include "proto/model/comparison.h"
#include "proto/model/job.h"
#include "proto/model/stream.h"

#define INLINE_BYTES_MAX (64 * MIB)

struct blob_file {
    const char *path;
    char digest[DIGEST_TEXT_SIZE];
    size_t size;
    bool is_sent;
};

void local_files_done(struct local_files *files)
{
    index_clear(&files->by_path, NULL);
    index_clear(&files->by_digest, NULL);
    arena_free(TAKE_POINTER(files->arena));
}

/* Removes the key, and gives its path, or NULL if it has none. */
static int path_take(const struct local_files *files, json_t *object, const char *key,
                     const char *replacement, struct arena *arena, const char **ret_path,
                     struct error *error)
{
    const json_t *value = json_object_get(object, key);
    const json_t *other = json_object_get(object, replacement);

    *ret_path = NULL;
    if (value == NULL)
        return 0;
    /* Without its expected output, a case would pass whatever the program printed. */
    if (json_is_null(value) && (json_is_string(other) || !text_equal(key, "expected_path")))
        return json_object_del(object, key);
    if (json_string_length(value) == 0 || json_is_string(other))
        return error_set(
            error, ERROR_INVALID_VALUE, key,
            arena_format(arena, "is not a path, or is given beside '%s'", replacement),
            "Give a path that starts at the batch file's folder, or leave the key out");
    *ret_path = path_absolute(json_string_value(value), files->folder, arena);
    json_object_del(object, key);
    if (json_is_null(other))
        json_object_del(object, replacement);
    return 0;
}

static int blob_file_obtain(struct local_files *files, const char *path,
                            const struct blob_file **ret_file, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes text;

    if ((*ret_file = index_find(&files->by_path, path)) != NULL)
        return 0;
    if (text_file_read(path, BLOB_BYTES_MAX, arena, &text, error) < 0)
        return -EINVAL;
    if (files->arena == NULL)
        files->arena = arena_new();

    struct blob_file *file = arena_take(files->arena, sizeof(*file));
    file->path = arena_string(files->arena, path);
    file->size = text.len;
    digest_of(text, file->digest);
    index_add(&files->by_path, file->path, file);
    if (index_find(&files->by_digest, file->digest) == NULL)
        index_add(&files->by_digest, file->digest, file);
    *ret_file = file;
    return 0;
}

static int case_resolve(struct local_files *files, json_t *item, struct error *error)
{
    static const char *const keys[][3] = {{"stdin_path", "stdin", "stdin_digest"},
                                          {"expected_path", "expected_stdout", "expected_digest"}};
    AUTO_ARENA struct arena *arena = arena_new();

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct blob_file *file = NULL;
        const char *path = NULL;

        if (path_take(files, item, keys[i][0], keys[i][1], arena, &path, error) < 0 ||
            (path != NULL && blob_file_obtain(files, path, &file, error) < 0))
            return -EINVAL;
        if (file != NULL && i == 1 && file->size > EXPECTED_BYTES_MAX)
            return error_set(error, ERROR_TOO_LARGE, path, "64MiB",
                             "Have the program print a digest");
        if (file != NULL)
            json_object_set_new(item, keys[i][2], json_string(file->digest));
    }
    return 0;
}

static int code_resolve(const struct local_files *files, json_t *object, const char *key,
                        struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = NULL;
    Bytes text;

    if (path_take(files, object, arena_format(arena, "%s_path", key), key, arena, &path, error) <
            0 ||
        (path != NULL && text_file_read(path, INLINE_BYTES_MAX, arena, &text, error) < 0))
        return -EINVAL;
    if (path == NULL)
        return 0;
    if (!text_is_valid(text.data, text.len))
        return error_set(error, ERROR_INVALID_VALUE, path, "is not UTF-8 text",
                         "Save it as UTF-8, or give a job's own code in 'code_bytes'");
    json_object_set_new(object, key, json_string((char *)text.data));
    return 0;
}

static int contents_resolve(const struct local_files *files, const json_t *list,
                            struct error *error)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        AUTO_ARENA struct arena *arena = arena_new();
        json_t *file = json_array_get(list, i);
        const char *path = NULL;
        char *content = NULL;
        size_t size = 0;

        if (path_take(files, file, "content_path", "content", arena, &path, error) < 0)
            return -EINVAL;
        if (path == NULL)
            continue;

        int status = file_read(AT_FDCWD, path, arena, INLINE_BYTES_MAX, &content, &size);
        if (status < 0)
            return error_set_file(error, "read", path, status);
        json_object_set_new(file, "content_bytes",
                            json_string_nocheck(base64_encode(arena, bytes_of(content, size))));
    }
    return 0;
}

static int program_resolve(const struct local_files *files, json_t *program, struct error *error)
{
    if (code_resolve(files, program, "code", error) < 0)
        return -EINVAL;
    return contents_resolve(files, json_object_get(program, "files"), error);
}

int local_files_resolve(struct local_files *files, json_t *job, struct error *error)
{
    const json_t *cases = json_object_get(job, "cases");

    for (size_t i = 0; i < json_array_size(cases); i++)
        if (case_resolve(files, json_array_get(cases, i), error) < 0)
            return -EINVAL;
    if (program_resolve(files, job, error) < 0 ||
        code_resolve(files, job, "test_code", error) < 0 ||
        contents_resolve(files, json_object_get(job, "test_files"), error) < 0 ||
        program_resolve(files, json_object_get(job, "checker"), error) < 0)
        return -EINVAL;
    return program_resolve(files, json_object_get(job, "interactor"), error);
}

static int blob_send(const struct blob_file *file, struct connection *connection,
                     PbOnBehalfOf *person, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbPutBlobRequest *request = pb_put_blob_request_new(arena);
    PbWriteResponse *response = NULL;
    Bytes text = {0};

    request->digest = (char *)file->digest;
    request->size = (uint32_t)file->size;
    request->on_behalf_of = person;
    while (channel_call_wait(connection->channel, CALL_PUT_BLOB, request, arena, &response,
                             error) == 0) {
        if (response->closed)
            return 0;
        if (text.data == NULL &&
            text_file_read(file->path, BLOB_BYTES_MAX, arena, &text, error) < 0)
            return -EINVAL;
        if (text.len != file->size || response->next_offset >= text.len)
            return error_set(error, ERROR_INVALID_VALUE, file->path,
                             "changed while it was being sent",
                             "Run the job again when nothing is writing to it");
        request->offset = response->next_offset;
        request->data = bytes_of(text.data + request->offset,
                                 MIN(text.len - request->offset, 3 * CHUNK_BYTES_MAX));
    }
    return -EREMOTEIO;
}

int local_files_send(struct local_files *files, struct connection *connection, const PbJob *job,
                     struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list digests = job_blobs(job, arena);

    for (size_t i = 0; i < digests.count; i++) {
        struct blob_file *file = index_find(&files->by_digest, digests.items[i]);

        if (file == NULL || file->is_sent)
            continue;
        if (blob_send(file, connection, job->on_behalf_of, error) < 0)
            return -EINVAL;
        file->is_sent = job->on_behalf_of == NULL;
    }
    return 0;
}
