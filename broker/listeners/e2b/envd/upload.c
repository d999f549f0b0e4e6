/* Handles POST /files. The body is one file, or several in multipart form, and may be in gzip. Each
 * piece of a file is one WriteFile, and no more of the body is read until that has been answered.
 */
#include <ctype.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/text.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/input.h"
#include "broker/listeners/e2b/envd/entry.h"
#include "broker/listeners/e2b/envd/handlers.h"
#include "broker/listeners/e2b/envd/multipart.h"
#include "broker/rpc/dispatch.h"

#define METADATA_HEADER_PREFIX "X-Metadata-"
#define BLOCK_BYTES (64 * KIB)
/* With this number of window bits, zlib expects gzip's header. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct upload {
    PbWriteFileRequest *writing; /* This has the fields that every file shares. */
    char *query_path;
    char *delimiter; /* This is NULL unless the body is in multipart form. */

    bool is_gzip;
    bool is_gzip_complete; /* The compressed data so far could end here. */
    z_stream gzip;
    struct evbuffer *plain; /* This holds the decoded bytes that have not been written. */

    char *path; /* This is NULL between two files. */
    bool has_begun_file;
    bool has_ended_file;
    size_t answer_bytes;
};

static void upload_advance(struct e2b_request *request);

static void upload_release(void *state)
{
    struct upload *upload = state;

    inflateEnd(&upload->gzip);
    client_buffer_free(upload->plain);
    free(upload->path);
}

static int block_inflate(struct upload *upload, struct evbuffer *input)
{
    uint8_t block[BLOCK_BYTES];
    size_t size = MIN(evbuffer_get_length(input), sizeof(block));
    z_stream *gzip = &upload->gzip;

    gzip->next_in = evbuffer_pullup(input, (ssize_t)size);
    gzip->avail_in = (uInt)size;
    gzip->next_out = block;
    gzip->avail_out = sizeof(block);

    int status = inflate(gzip, Z_NO_FLUSH);
    evbuffer_drain(input, size - gzip->avail_in);
    evbuffer_add(upload->plain, block, sizeof(block) - gzip->avail_out);
    upload->is_gzip_complete = status == Z_STREAM_END;
    /* One member of gzip may follow another. */
    return (status == Z_STREAM_END ? inflateReset(gzip) : status) == Z_OK ? 0 : -EINVAL;
}

/* Decodes the input until there are that many plain bytes. Gzip ends with a checksum, so zlib has
 * given all its output by the time that it has taken all its input. */
static int plain_fill(struct e2b_request *request, size_t wanted_bytes, struct error *error)
{
    struct upload *upload = request->state;
    int status = 0;

    if (!upload->is_gzip)
        return evbuffer_add_buffer(upload->plain, request->input);
    while (status == 0 && evbuffer_get_length(request->input) > 0) {
        if (evbuffer_get_length(upload->plain) >= wanted_bytes)
            return 0;
        status = block_inflate(upload, request->input);
    }
    if (status < 0 || (request->is_input_whole && !upload->is_gzip_complete))
        return error_set(error, ERROR_INVALID_VALUE, "body", "is not valid gzip",
                         "Send all of it, or leave out Content-Encoding");
    return 0;
}

static void upload_answer(struct e2b_request *request)
{
    e2b_answer(request, HTTP_STATUS_OK, json_incref(request->result));
}

static void on_written(struct e2b_request *request)
{
    struct upload *upload = request->state;
    const PbFileChange *change = request->response;
    struct error error;

    upload->has_begun_file = !upload->has_ended_file;
    if (upload->has_ended_file) {
        free(TAKE_POINTER(upload->path));
        upload->answer_bytes += message_size(change);
        json_array_append_new(request->result, e2b_upload_json(change->entry));
    }
    if (upload->has_ended_file && upload->delimiter == NULL)
        upload_answer(request);
    else if (call_size_check("", upload->answer_bytes, e2b_message_bytes_max(request), &error) < 0)
        e2b_refuse(request, &error);
    else
        upload_advance(request);
}

/* The metadata goes with a file's last piece, and the answer to that describes the file. */
static void piece_write(struct e2b_request *request, size_t size, bool is_end)
{
    struct upload *upload = request->state;
    PbWriteFileRequest writing = *upload->writing;
    size_t piece_bytes = MIN(size, e2b_piece_bytes(request));

    upload->has_ended_file = is_end && piece_bytes == size;
    writing.path = e2b_path(upload->path);
    writing.append = upload->has_begun_file;
    writing.content_bytes =
        bytes_of(evbuffer_pullup(upload->plain, (ssize_t)piece_bytes), piece_bytes);
    if (!upload->has_ended_file) {
        writing.attribute_prefix = "";
        writing.n_attributes = 0;
    }
    e2b_call(request, CALL_WRITE_FILE, &writing, on_written);
    evbuffer_drain(upload->plain, piece_bytes);
}

static int path_require(const char *path, struct error *error)
{
    if (text_is_empty(path))
        return error_set(error, ERROR_INVALID_VALUE, "path", "is missing", "Give it a value");
    return 0;
}

/* The SDKs percent-encode a quote or a control character in a part's name, but not a percent sign.
 * So such a name could stand for either of two paths. */
static int part_name_check(const char *name, struct error *error)
{
    for (const char *at = name; (at = strchr(at, '%')) != NULL; at++)
        if (text_starts_with(at, "%22") ||
            ((at[1] == '0' || at[1] == '1') && strspn(at + 2, "0123456789ABCDEF") > 0))
            return error_set(error, ERROR_INVALID_VALUE, name,
                             "may have had a quote or a control character encoded on its way",
                             "Write that file by itself, with files.write");
    return path_require(name, error);
}

/* A signature covers the query's path, so that overrides the name in the body. */
static int file_begin(struct e2b_request *request, struct error *error)
{
    struct upload *upload = request->state;

    if (multipart_head_take(upload->plain, upload->delimiter, &upload->path, error) < 0)
        return -EINVAL;
    if (upload->path == NULL)
        return 0;
    if (text_is_empty(upload->query_path))
        return part_name_check(upload->path, error);
    if (json_array_size(request->result) > 0)
        return error_set(error, ERROR_INVALID_VALUE, "path", "is given for more than one file",
                         "Leave it out, and give each file its path as its filename");
    free(TAKE(upload->path, string_copy(upload->query_path)));
    return 0;
}

static void plain_use(struct e2b_request *request, bool is_whole)
{
    struct upload *upload = request->state;
    size_t size = evbuffer_get_length(upload->plain);
    bool is_end = is_whole;
    struct error error;

    if (upload->path == NULL && file_begin(request, &error) < 0) {
        e2b_refuse(request, &error);
        return;
    }
    if (upload->delimiter != NULL)
        size = multipart_content_size(upload->plain, upload->delimiter, &is_end);

    if (upload->path == NULL)
        upload_answer(request);
    else if (is_whole && !is_end)
        e2b_fail(request, ERROR_INVALID_VALUE, "body", "ends inside a file",
                 "End it with the last boundary");
    else
        piece_write(request, size, is_end);
}

/* A piece and a head are gathered first, so a file that fits in a piece is written in one step. */
static void upload_advance(struct e2b_request *request)
{
    struct upload *upload = request->state;
    size_t wanted_bytes = e2b_piece_bytes(request) + 2 * MULTIPART_HEAD_BYTES_MAX;
    struct error error;

    if (plain_fill(request, wanted_bytes, &error) < 0) {
        e2b_refuse(request, &error);
        return;
    }

    size_t size = evbuffer_get_length(upload->plain);
    bool is_whole = request->is_input_whole && evbuffer_get_length(request->input) == 0;
    if (is_whole || size >= wanted_bytes)
        plain_use(request, is_whole);
    else
        e2b_read(request, upload->is_gzip ? BLOCK_BYTES : wanted_bytes - size, upload_advance);
}

static void attribute_add(PbWriteFileRequest *writing, const char *key, const char *value,
                          struct arena *arena)
{
    char *name = arena_format(arena, E2B_ATTRIBUTE_PREFIX "%s", key);

    for (char *at = name; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    message_map_put(writing, "attributes", name, (char *)value, arena);
}

static PbWriteFileRequest *writing_new(const struct e2b_request *request)
{
    PbWriteFileRequest *writing = pb_write_file_request_new(request->arena);
    const struct http_head *head = request->head;
    size_t length = strlen(METADATA_HEADER_PREFIX);

    writing->sandbox = request->key;
    writing->must_exist = true;
    writing->user = request->user;
    writing->privileged = true;
    writing->attribute_prefix = E2B_ATTRIBUTE_PREFIX;
    for (size_t i = 0; i < head->field_count; i++)
        if (strncasecmp(head->fields[i].name, METADATA_HEADER_PREFIX, length) == 0)
            attribute_add(writing, head->fields[i].name + length, head->fields[i].value,
                          request->arena);
    return writing;
}

static int form_read(struct e2b_request *request, struct error *error)
{
    struct upload *upload = request->state;
    const char *encoding = e2b_header(request, "Content-Encoding");

    upload->is_gzip = strcasecmp(encoding, "gzip") == 0;
    if (!upload->is_gzip && !text_is_empty(encoding) && strcasecmp(encoding, "identity") != 0)
        return error_set(error, ERROR_E2B_UNSUPPORTED, "any Content-Encoding but gzip");
    if (upload->is_gzip && inflateInit2(&upload->gzip, GZIP_WINDOW_BITS) != Z_OK)
        return error_set(error, ERROR_OVERLOADED, "memory");
    if (http_head_lists(request->head, "Content-Type", "multipart/form-data")) {
        evbuffer_add_printf(upload->plain, "\r\n");
        return multipart_delimiter(e2b_header(request, "Content-Type"), request->arena,
                                   &upload->delimiter, error);
    }
    upload->path = string_copy(upload->query_path);
    return path_require(upload->path, error);
}

void e2b_upload(struct e2b_request *request)
{
    struct error error;

    E2B_SET_STATE(request, struct upload, writing_new(request), e2b_query(request, "path"),
                  .plain = client_buffer_new(request->client));
    request->release = upload_release;
    request->result = json_array();
    if (form_read(request, &error) < 0)
        e2b_refuse(request, &error);
    else
        upload_advance(request);
}
