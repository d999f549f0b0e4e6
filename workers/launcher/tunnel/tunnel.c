#include "workers/launcher/tunnel/tunnel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/file.h"

#define WINDOW_BYTES (256 * KIB)
/* Streams are not read while this much waits to be sent. */
#define OUTBOX_BUSY_BYTES (128 * KIB)
/* Only a peer that asks and never reads can make the queue this long. */
#define OUTBOX_BYTES_MAX (32 * MIB)
#define DRAINS_MAX 2048
/* This is the id of a stream whose bytes are dropped. No frame can name it. */
#define DRAIN_ID 0
#define UNCUT SIZE_MAX

struct header {
    uint32_t kind;
    uint32_t id;
    uint32_t size;
};

struct buffer {
    char *bytes;
    size_t size;
};

struct stream {
    TAILQ_ENTRY(stream) link;
    uint32_t id;
    int fd;

    bool reads;
    size_t credit;
    size_t bytes_before_cut;

    bool writes;
    bool peer_has_ended;
    uint64_t write_bytes;
    struct buffer unwritten;
    uint32_t uncredited;
};

struct tunnel {
    frame_fn *on_frame;
    void *context;
    int in_fd;
    int out_fd;
    bool is_broken;

    TAILQ_HEAD(, stream) streams;
    size_t stream_count;
    size_t drain_count;

    struct buffer outbox;
    bool is_muted;
    size_t sendable; /* While it is muted, this much of the outbox may still be sent. */

    char read_bytes[FRAME_BYTES_MAX];
    size_t inbox_size;
    char inbox[2 * (sizeof(struct header) + FRAME_BYTES_MAX)];
};

static void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    buffer->bytes = memory_resize(buffer->bytes, buffer->size + size);
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

static void buffer_drop(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size > 0)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

static bool errno_is_temporary(void)
{
    return errno == EAGAIN || errno == EINTR;
}

struct tunnel *tunnel_new(frame_fn *on_frame, void *context)
{
    struct tunnel *tunnel = memory_new(sizeof(*tunnel));

    tunnel->on_frame = on_frame;
    tunnel->context = context;
    tunnel->in_fd = tunnel->out_fd = -1;
    TAILQ_INIT(&tunnel->streams);
    return tunnel;
}

static void stream_free(struct tunnel *tunnel, struct stream *stream)
{
    TAILQ_REMOVE(&tunnel->streams, stream, link);
    tunnel->stream_count--;
    tunnel->drain_count -= stream->id == DRAIN_ID;
    close(stream->fd);
    free(stream->unwritten.bytes);
    free(stream);
}

void tunnel_free(struct tunnel *tunnel)
{
    if (tunnel == NULL)
        return;
    for (struct stream *next = TAILQ_FIRST(&tunnel->streams); next != NULL;)
        stream_free(tunnel, TAKE(next, TAILQ_NEXT(next, link)));
    fd_release(&tunnel->in_fd);
    fd_release(&tunnel->out_fd);
    free(tunnel->outbox.bytes);
    free(tunnel);
}

void tunnel_connect(struct tunnel *tunnel, int in_fd, int out_fd)
{
    fd_release(&tunnel->in_fd);
    fd_release(&tunnel->out_fd);
    tunnel->in_fd = in_fd;
    tunnel->out_fd = out_fd;
    tunnel->inbox_size = 0;
    tunnel->is_muted = false;
    tunnel->is_broken =
        fcntl(in_fd, F_SETFL, O_NONBLOCK) < 0 || fcntl(out_fd, F_SETFL, O_NONBLOCK) < 0;
}

void tunnel_send(struct tunnel *tunnel, enum frame_kind kind, uint32_t id, const void *payload,
                 size_t size)
{
    tunnel->is_broken |= tunnel->outbox.size > OUTBOX_BYTES_MAX;
    if (tunnel->is_broken)
        return;
    buffer_add(&tunnel->outbox, &(struct header){kind, id, (uint32_t)size}, sizeof(struct header));
    buffer_add(&tunnel->outbox, payload, size);
}

void tunnel_mute(struct tunnel *tunnel, bool is_muted)
{
    tunnel->is_muted = is_muted;
    tunnel->sendable = tunnel->outbox.size;
}

bool payload_take(Bytes payload, void *ret_value, size_t size)
{
    if (payload.len == size)
        memcpy(ret_value, payload.data, size);
    return payload.len == size;
}

static struct stream *stream_find(const struct tunnel *tunnel, uint32_t id)
{
    struct stream *stream;

    TAILQ_FOREACH (stream, &tunnel->streams, link)
        if (stream->id == id && id != DRAIN_ID)
            break;
    return stream;
}

void stream_add(struct tunnel *tunnel, uint32_t id, int fd, bool reads, uint64_t write_bytes)
{
    struct stream *stream = memory_new(sizeof(*stream));

    *stream = (struct stream){.id = id,
                              .fd = fd,
                              .reads = reads,
                              .credit = WINDOW_BYTES,
                              .bytes_before_cut = UNCUT,
                              .writes = write_bytes > 0,
                              .write_bytes = write_bytes};
    fcntl(fd, F_SETFL, O_NONBLOCK);
    TAILQ_INSERT_TAIL(&tunnel->streams, stream, link);
    tunnel->stream_count++;
}

/* Call this after a stream has changed. It may free the stream. */
static void stream_settle(struct tunnel *tunnel, struct stream *stream)
{
    if (stream->writes && stream->peer_has_ended && stream->unwritten.size == 0) {
        stream->writes = false;
        if (stream->reads)
            shutdown(stream->fd, SHUT_WR);
    }
    if (stream->reads && stream->bytes_before_cut == 0) {
        tunnel_send(tunnel, FRAME_END, TAKE(stream->id, DRAIN_ID), NULL, 0);
        stream->bytes_before_cut = UNCUT;
        stream->reads = ++tunnel->drain_count <= DRAINS_MAX;
    }
    if (!stream->reads && !stream->writes)
        stream_free(tunnel, stream);
}

void stream_cut(struct tunnel *tunnel, uint32_t id)
{
    struct stream *stream = stream_find(tunnel, id);
    int size = 0;

    if (stream == NULL)
        return;
    ioctl(stream->fd, FIONREAD, &size);
    stream->bytes_before_cut = (size_t)size;
    stream_settle(tunnel, stream);
}

void stream_remove(struct tunnel *tunnel, uint32_t id)
{
    struct stream *stream = stream_find(tunnel, id);

    if (stream == NULL)
        return;
    if (stream->reads)
        tunnel_send(tunnel, FRAME_END, id, NULL, 0);
    if (stream->writes)
        tunnel_send(tunnel, FRAME_RESET, id, NULL, 0);
    stream_free(tunnel, stream);
}

enum stream_state stream_state(const struct tunnel *tunnel, uint32_t id)
{
    const struct stream *stream = stream_find(tunnel, id);

    if (stream == NULL)
        return STREAM_CLOSED;
    return stream->unwritten.size > 0 ? STREAM_BLOCKED : STREAM_OPEN;
}

size_t tunnel_count_connections(const struct tunnel *tunnel)
{
    const struct stream *stream;
    size_t count = 0;

    TAILQ_FOREACH (stream, &tunnel->streams, link)
        count += stream->id >= CONNECTION_ID_FIRST;
    return count;
}

void tunnel_abandon_streams(struct tunnel *tunnel)
{
    for (struct stream *next = TAILQ_FIRST(&tunnel->streams); next != NULL;) {
        struct stream *stream = TAKE(next, TAILQ_NEXT(next, link));

        if (stream->id == DRAIN_ID)
            continue;
        stream->reads &= stream->id < CONNECTION_ID_FIRST;
        stream->writes = false;
        stream->bytes_before_cut = 0;
        stream_settle(tunnel, stream);
    }
    tunnel->outbox.size = 0;
}

static void stream_refuse(struct tunnel *tunnel, struct stream *stream)
{
    tunnel_send(tunnel, FRAME_RESET, stream->id, NULL, 0);
    stream->writes = false;
    stream->unwritten.size = 0;
}

static void stream_write(struct tunnel *tunnel, struct stream *stream)
{
    ssize_t written = write(stream->fd, stream->unwritten.bytes, stream->unwritten.size);

    if (written < 0 && !errno_is_temporary())
        stream_refuse(tunnel, stream);
    if (written <= 0)
        return;
    buffer_drop(&stream->unwritten, (size_t)written);
    stream->uncredited += (uint32_t)written;
    if (stream->uncredited >= WINDOW_BYTES / 2) {
        tunnel_send(tunnel, FRAME_CREDIT, stream->id, &stream->uncredited, sizeof(uint32_t));
        stream->uncredited = 0;
    }
}

static void stream_read(struct tunnel *tunnel, struct stream *stream)
{
    char *bytes = tunnel->read_bytes;
    bool drops = stream->id == DRAIN_ID;
    size_t wanted = drops ? FRAME_BYTES_MAX : MIN(stream->credit, stream->bytes_before_cut);
    ssize_t got = read(stream->fd, bytes, MIN(wanted, FRAME_BYTES_MAX));

    if (got < 0 && errno_is_temporary())
        return;
    stream->reads = got > 0;
    if (drops)
        return;
    tunnel_send(tunnel, got > 0 ? FRAME_DATA : FRAME_END, stream->id, bytes, (size_t)MAX(got, 0));
    stream->credit -= (size_t)MAX(got, 0);
    if (got > 0 && stream->bytes_before_cut != UNCUT)
        stream->bytes_before_cut -= (size_t)got;
}

static bool stream_receive_data(struct tunnel *tunnel, struct stream *stream, Bytes data)
{
    if (!stream->writes)
        return true;
    if (stream->unwritten.size + data.len > WINDOW_BYTES)
        return false;
    if (data.len > stream->write_bytes) {
        stream_refuse(tunnel, stream);
        return true;
    }
    stream->write_bytes -= data.len;
    buffer_add(&stream->unwritten, data.data, data.len);
    stream_write(tunnel, stream);
    return true;
}

/* A frame may still be on its way when its stream is removed, so an unknown id is no fault. */
static bool stream_receive(struct tunnel *tunnel, const struct header *header, Bytes payload)
{
    struct stream *stream = stream_find(tunnel, header->id);
    uint32_t credit = 0;
    bool is_valid = true;

    if (stream == NULL)
        return true;
    if (header->kind == FRAME_DATA)
        is_valid = stream_receive_data(tunnel, stream, payload);
    else if (header->kind == FRAME_CREDIT)
        is_valid = payload_take(payload, &credit, sizeof(credit));
    stream->credit = MIN(stream->credit + credit, WINDOW_BYTES);
    stream->peer_has_ended |= header->kind == FRAME_END;
    stream->reads &= header->kind != FRAME_RESET;
    stream_settle(tunnel, stream);
    return is_valid;
}

static bool frames_receive(struct tunnel *tunnel)
{
    ssize_t got = read(tunnel->in_fd, tunnel->inbox + tunnel->inbox_size,
                       sizeof(tunnel->inbox) - tunnel->inbox_size);
    struct header header;
    size_t at = 0;

    if (got <= 0)
        return got < 0 && errno_is_temporary();
    tunnel->inbox_size += (size_t)got;
    while (tunnel->inbox_size - at >= sizeof(header)) {
        memcpy(&header, tunnel->inbox + at, sizeof(header));
        if (header.size > FRAME_BYTES_MAX)
            return false;
        if (tunnel->inbox_size - at - sizeof(header) < header.size)
            break;

        Bytes payload = bytes_of(tunnel->inbox + at + sizeof(header), header.size);
        at += sizeof(header) + header.size;
        if (!(header.kind <= FRAME_RESET
                  ? stream_receive(tunnel, &header, payload)
                  : tunnel->on_frame(tunnel->context, header.kind, header.id, payload)))
            return false;
    }
    tunnel->inbox_size -= at;
    memmove(tunnel->inbox, tunnel->inbox + at, tunnel->inbox_size);
    return true;
}

static size_t outbox_sendable(const struct tunnel *tunnel)
{
    return tunnel->is_muted ? tunnel->sendable : tunnel->outbox.size;
}

/* If the other end has gone, its last frames are still read, and then the end of its pipe. */
static void outbox_flush(struct tunnel *tunnel)
{
    size_t size = outbox_sendable(tunnel);
    ssize_t written = size > 0 ? write(tunnel->out_fd, tunnel->outbox.bytes, size) : 0;

    if (written < 0)
        written = errno_is_temporary() ? 0 : (ssize_t)size;
    buffer_drop(&tunnel->outbox, (size_t)written);
    tunnel->sendable = size - (size_t)written;
}

static struct pollfd stream_wait(const struct tunnel *tunnel, const struct stream *stream)
{
    bool can_read =
        stream->reads && (stream->id == DRAIN_ID || (stream->credit > 0 && !tunnel->is_muted &&
                                                     tunnel->outbox.size < OUTBOX_BUSY_BYTES));
    short events = (short)((can_read ? POLLIN : 0) | (stream->unwritten.size > 0 ? POLLOUT : 0));

    return (struct pollfd){events != 0 ? stream->fd : -1, events};
}

static void streams_serve(struct tunnel *tunnel, const struct pollfd *waited)
{
    for (struct stream *next = TAILQ_FIRST(&tunnel->streams); next != NULL; waited++) {
        struct stream *stream = TAKE(next, TAILQ_NEXT(next, link));

        if (waited->revents == 0)
            continue;
        if (waited->events & POLLOUT)
            stream_write(tunnel, stream);
        if (waited->events & POLLIN)
            stream_read(tunnel, stream);
        stream_settle(tunnel, stream);
    }
}

bool tunnel_turn(struct tunnel *tunnel, struct pollfd *others, size_t other_count, int timeout_ms)
{
    AUTO_FREE struct pollfd *waited =
        memory_new((2 + other_count + tunnel->stream_count) * sizeof(*waited));
    const struct stream *stream;
    size_t count = 0;

    outbox_flush(tunnel);
    waited[count++] = (struct pollfd){tunnel->in_fd, POLLIN};
    waited[count++] = (struct pollfd){outbox_sendable(tunnel) > 0 ? tunnel->out_fd : -1, POLLOUT};
    for (size_t i = 0; i < other_count; i++)
        waited[count++] = (struct pollfd){others[i].fd, others[i].events};
    TAILQ_FOREACH (stream, &tunnel->streams, link)
        waited[count++] = stream_wait(tunnel, stream);

    if (!tunnel->is_broken)
        poll(waited, count, timeout_ms);
    for (size_t i = 0; i < other_count; i++)
        others[i].revents = waited[2 + i].revents;
    streams_serve(tunnel, waited + 2 + other_count);
    if (waited[0].revents != 0 && !frames_receive(tunnel))
        tunnel->is_broken = true;
    return !tunnel->is_broken;
}
