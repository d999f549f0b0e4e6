#include "clients/core/upload.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/loop.h"
#include "proto/message.h"

struct upload {
    struct connection *connection;
    struct upload_settings settings;
    struct event *wakeup;
    struct channel_call *call;

    /* These give the position of the next chunk. */
    size_t piece_index;
    uint64_t piece_offset;

    /* These hold the chunk that is being sent, until the broker has acknowledged it. */
    uint64_t offset;
    size_t size;
    bool is_last;
    uint8_t data[CHUNK_BYTES_MAX];
};

static void upload_advance(struct upload *upload);

static int local_read(const char *path, uint64_t offset, uint8_t *data, size_t size,
                      struct error *error)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? fd : pread(fd, data, size, (off_t)offset);

    if (got < 0)
        return error_set_file(error, "read", path, -errno);
    if ((size_t)got < size)
        return error_set(error, ERROR_INVALID_VALUE, path, "shrank while it was being sent",
                         "Run the job again when nothing is writing to it");
    return 0;
}

static int pieces_read(struct upload *upload, struct error *error)
{
    const struct input *input = upload->settings.input;

    while (upload->piece_index < input->count && upload->size < sizeof(upload->data)) {
        const struct piece *piece = &input->pieces[upload->piece_index];
        size_t size = MIN(piece->size - upload->piece_offset, sizeof(upload->data) - upload->size);
        uint8_t *end = upload->data + upload->size;

        if (piece->path == NULL)
            memcpy(end, piece->data + upload->piece_offset, size);
        else if (local_read(piece->path, upload->piece_offset, end, size, error) < 0)
            return -EIO;

        upload->size += size;
        upload->piece_offset += size;
        if (upload->piece_offset == piece->size) {
            upload->piece_index++;
            upload->piece_offset = 0;
        }
    }
    upload->is_last = upload->piece_index == input->count && input->fd < 0;
    return 0;
}

/* Reads from the descriptor after polling it. It stays in blocking mode, because other processes
 * share it. */
static int descriptor_read(struct upload *upload, struct error *error)
{
    int fd = upload->settings.input->fd;

    while (!upload->is_last && upload->size < sizeof(upload->data) && fd_await_readable(fd, 0)) {
        ssize_t got = read(fd, upload->data + upload->size, sizeof(upload->data) - upload->size);
        if (got < 0)
            return error_set_file(error, "read", "standard input", -errno);
        upload->size += (size_t)got;
        upload->is_last = got == 0;
    }
    return 0;
}

static void chunk_send(struct upload *upload);

static void on_written(void *context, void *response, const struct error *error)
{
    struct upload *upload = context;
    const PbWriteResponse *written = response;
    struct error lost;

    if (error != NULL || written->closed) {
        upload->settings.on_done(upload->settings.context, error);
    } else if (written->next_offset < upload->offset) {
        error_set(&lost, ERROR_INPUT_LOST, stream_name(upload->settings.stream));
        upload->settings.on_done(upload->settings.context, &lost);
    } else if (written->next_offset < upload->offset + upload->size || upload->is_last) {
        /* The broker did not accept the chunk yet, because the job reads slowly. */
        chunk_send(upload);
    } else {
        upload->offset += upload->size;
        upload->size = 0;
        upload_advance(upload);
    }
}

static void chunk_send(struct upload *upload)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbWriteRequest *request = pb_write_request_new(arena);

    request->job_id = (char *)upload->settings.job_id;
    request->stream = stream_name(upload->settings.stream);
    request->on_behalf_of = upload->settings.person;
    request->offset = upload->offset;
    request->data = bytes_of(upload->data, upload->size);
    request->close = upload->is_last;
    channel_call(upload->connection->channel, CALL_WRITE, request, on_written, upload,
                 &upload->call);
}

static void on_wakeup(int fd, short what, void *context)
{
    upload_advance(context);
}

static void upload_advance(struct upload *upload)
{
    const struct input *input = upload->settings.input;
    struct error error;

    loop_forget(&upload->wakeup);
    int status = pieces_read(upload, &error);
    if (status == 0 && input->fd >= 0)
        status = descriptor_read(upload, &error);

    if (status < 0)
        upload->settings.on_done(upload->settings.context, &error);
    else if (upload->size > 0 || upload->is_last)
        chunk_send(upload);
    else
        upload->wakeup =
            loop_watch(upload->connection->loop, input->fd, EV_READ, on_wakeup, upload);
}

struct upload *upload_new(struct connection *connection, const struct upload_settings *settings)
{
    struct upload *upload = memory_new(sizeof(*upload));

    upload->connection = connection;
    upload->settings = *settings;
    upload->wakeup = timer_new(connection->loop, on_wakeup, upload);
    timer_start(upload->wakeup, 0);
    return upload;
}

void upload_free(struct upload *upload)
{
    if (upload == NULL)
        return;

    channel_abandon(&upload->call);
    loop_forget(&upload->wakeup);
    free(upload);
}

uint64_t upload_offset(const struct upload *upload)
{
    return upload->offset;
}
