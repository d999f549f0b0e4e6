#include "authz/host/record_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/json.h"
#include "proto/codec/text_file.h"
#include "proto/options/locations.h"

#define FILE_BYTES_MAX (16 * MIB)

/* The messages of all record files have this layout. */
struct contents {
    ProtobufCMessage base;
    uint32_t version;
    size_t count;
    void **records;
};

_Static_assert(sizeof(struct contents) == sizeof(PbConfirmations) &&
                   sizeof(struct contents) == sizeof(PbExecutables) &&
                   sizeof(struct contents) == sizeof(PbImages),
               "a store has a version and its records");

void record_file_done(struct record_file *record_file)
{
    arena_free(record_file->arena);
    *record_file = (struct record_file){record_file->type, record_file->state_path};
}

static const char *key_of(const struct record_file *record_file, const void *record)
{
    return *(char **)message_member(record, record_file->type->key_field);
}

static void *record_find(const struct record_file *record_file, void *const *records, size_t count,
                         const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(key_of(record_file, records[i]), key))
            return records[i];
    return NULL;
}

void *record_file_find(const struct record_file *record_file, const char *key)
{
    return record_find(record_file, record_file->records, record_file->count, key);
}

static int refuse(const struct record_file *record_file, const char *reason, struct error *error)
{
    return error_set(error, ERROR_HOST_STORE_UNUSABLE, record_file->type->file_name, reason);
}

static int contents_validate(const struct record_file *record_file, const struct contents *contents,
                             struct arena *arena, struct error *error)
{
    for (size_t i = 0; i < contents->count; i++) {
        const char *key = key_of(record_file, contents->records[i]);
        const char *fault = record_file->type->record_fault(contents->records[i]);

        if (record_find(record_file, contents->records, i, key) != NULL)
            fault = "repeats an earlier one";
        if (fault != NULL)
            return refuse(record_file,
                          arena_format(arena, "records[%zu] ('%.64s') %s.", i, key, fault), error);
    }
    return 0;
}

static int contents_read(struct record_file *record_file, int fd, struct error *error)
{
    AUTO_JSON json_t *tree = NULL;
    struct contents *contents = NULL;
    Bytes text;

    if (text_file_read_fd(fd, record_file->type->file_name, FILE_BYTES_MAX, record_file->arena,
                          &text, error) < 0 ||
        json_parse((char *)text.data, text.len, &tree, error) < 0)
        return refuse(record_file, error->message, error);
    /* The version is checked first, because another version may have a different layout. */
    json_int_t version = json_integer_value(json_object_get(tree, "version"));
    if (version < 1 || version > record_file->type->version)
        return refuse(record_file, "its format is not a version that this Sandgate reads.", error);
    if (json_to_message(record_file->arena, record_file->type->message, tree, JSON_DIALECT_JSON,
                        &contents, error) < 0)
        return refuse(record_file, error->message, error);
    if (contents_validate(record_file, contents, record_file->arena, error) < 0)
        return -EINVAL;

    record_file->records = contents->records;
    record_file->count = contents->count;
    return 0;
}

int record_file_refresh(struct record_file *record_file, struct error *error)
{
    AUTO_FREE char *path =
        string_format("%s/host/%s", record_file->state_path, record_file->type->file_name);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;

    int status = errno_status(fd < 0 ? fd : fstat(fd, &facts));
    if (status == 0 && file_is_unchanged(&record_file->facts, &facts))
        return 0;

    record_file_done(record_file);
    if (status < 0)
        return status == -ENOENT ? 0 : refuse(record_file, strerror(-status), error);
    if (facts.st_uid != geteuid() || (facts.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        return refuse(record_file, "it is not private to this user; its mode must be 600.", error);

    record_file->arena = arena_new();
    status = contents_read(record_file, fd, error);
    if (status == 0)
        file_remember(&record_file->facts, &facts);
    return status;
}

static int lock_take(const char *folder, const char *state_path, int *ret_fd, struct error *error)
{
    int status = locations_state_make(state_path);
    if (status == 0)
        status = folder_make(AT_FDCWD, folder, S_IRWXU);
    if (status < 0)
        return error_set_file(error, "create", folder, status);

    *ret_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    status = errno_status(*ret_fd < 0 ? *ret_fd : TEMP_FAILURE_RETRY(flock(*ret_fd, LOCK_EX)));
    return status < 0 ? error_set_file(error, "lock", folder, status) : 0;
}

static int contents_write(const struct record_file *record_file, const struct contents *contents,
                          const char *path, struct error *error)
{
    AUTO_JSON json_t *tree = json_from_message(contents);
    AUTO_FREE char *text = memory_require(json_dumps(tree, JSON_INDENT(2)));
    size_t length = strlen(text);

    text[length++] = '\n';
    int status =
        length > FILE_BYTES_MAX ? -EFBIG : file_replace(path, S_IRUSR | S_IWUSR, text, length);
    return status < 0 ? error_set_file(error, "write", path, status) : 0;
}

int record_file_change(struct record_file *record_file, void *const *records, size_t count,
                       const char *removed_key, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int lock_fd = -1;
    const char *folder = path_join(record_file->state_path, "host", arena);
    struct contents *contents = message_new(arena, record_file->type->message);

    if (lock_take(folder, record_file->state_path, &lock_fd, error) < 0)
        return -EIO;

    AUTO_RECORD_FILE struct record_file present = {record_file->type, record_file->state_path};
    if (record_file_refresh(&present, error) < 0)
        return -EINVAL;

    contents->version = record_file->type->version;
    for (size_t i = 0; i < present.count; i++) {
        const char *key = key_of(record_file, present.records[i]);

        if (record_find(record_file, records, count, key) == NULL &&
            !text_equal(key, text_or_empty(removed_key)))
            ARENA_APPEND(arena, contents->records, contents->count, present.records[i]);
    }
    for (size_t i = 0; i < count; i++)
        ARENA_APPEND(arena, contents->records, contents->count, records[i]);
    if (contents_validate(record_file, contents, arena, error) < 0)
        return -EINVAL;
    return contents_write(record_file, contents,
                          path_join(folder, record_file->type->file_name, arena), error);
}
