#include <arpa/inet.h>

#include "base/text.h"
#include "broker/listeners/grpc/private.h"
#include "proto/codec/base64.h"

#define ERROR_TYPE_URL "type.googleapis.com/sandgate.v1.Error"

/* This bounds the error's message. Stock clients accept 8 KiB of trailers, which also carry the
 * whole error. */
#define WORDS_BYTES_MAX 600

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static void trailer_add(struct grpc_stream *stream, const char *name, const char *value)
{
    ARENA_APPEND(stream->arena, stream->trailers, stream->trailer_count, header(name, value));
}

/* Output is produced only here, when HTTP/2 asks for it. So none is produced for a caller who does
 * not read. */
static ssize_t on_output_wanted(nghttp2_session *session, int32_t stream_id, uint8_t *buffer,
                                size_t room, uint32_t *flags, nghttp2_data_source *source,
                                void *link)
{
    struct grpc_stream *stream = source->ptr;

    if (evbuffer_get_length(stream->output) == 0)
        grpc_request_resume(stream);

    int size = evbuffer_remove(stream->output, buffer, room);
    if (!stream->is_ending || evbuffer_get_length(stream->output) > 0)
        return size > 0 ? size : NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->trailer_count > 0) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, stream_id, stream->trailers, stream->trailer_count);
    }
    return size;
}

static void output_announce(struct grpc_stream *stream, const char *status, const char *type)
{
    nghttp2_nv headers[] = {header(":status", status), header("content-type", type)};
    nghttp2_data_provider provider = {.source.ptr = stream, .read_callback = on_output_wanted};

    if (TAKE(stream->has_sent_headers, true))
        nghttp2_session_resume_data(stream->link->session, stream->id);
    else
        nghttp2_submit_response(stream->link->session, stream->id, headers, COUNT_OF(headers),
                                &provider);
    grpc_link_flush_soon(stream->link);
}

void grpc_respond(struct grpc_stream *stream, const void *message)
{
    size_t size = message_size(message);
    uint32_t length = htonl((uint32_t)size);
    struct evbuffer_iovec space;

    if (stream->is_ending)
        return;
    evbuffer_reserve_space(stream->output, (ssize_t)(GRPC_PREFIX_BYTES + size), &space, 1);

    uint8_t *bytes = memory_require(space.iov_base);
    bytes[0] = 0;
    memcpy(bytes + 1, &length, sizeof(length));
    space.iov_len = GRPC_PREFIX_BYTES + protobuf_c_message_pack(message, bytes + GRPC_PREFIX_BYTES);
    evbuffer_commit_space(stream->output, &space, 1);
    output_announce(stream, "200", "application/grpc");
}

static char *percent_encode(const char *text, struct arena *arena)
{
    char *encoded = arena_take(arena, 3 * strlen(text) + 1);
    char *end = encoded;

    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at >= ' ' && *at <= '~' && *at != '%')
            *end++ = (char)*at;
        else
            end += sprintf(end, "%%%02X", *at);
    }
    return encoded;
}

static void stream_end(struct grpc_stream *stream, enum grpc_status status, const char *words,
                       const char *details)
{
    if (TAKE(stream->is_ending, true))
        return;
    /* If no message was sent, gRPC puts the headers and the trailers in one frame. */
    if (!stream->has_sent_headers) {
        trailer_add(stream, ":status", "200");
        trailer_add(stream, "content-type", "application/grpc");
        trailer_add(stream, "grpc-accept-encoding", "identity");
    }
    trailer_add(stream, "grpc-status", arena_format(stream->arena, "%d", status));
    if (!text_is_empty(words))
        trailer_add(stream, "grpc-message", percent_encode(words, stream->arena));
    if (details != NULL)
        trailer_add(stream, "grpc-status-details-bin", details);

    if (stream->has_sent_headers)
        nghttp2_session_resume_data(stream->link->session, stream->id);
    else
        nghttp2_submit_response(stream->link->session, stream->id, stream->trailers,
                                stream->trailer_count, NULL);
    grpc_link_flush_soon(stream->link);
}

void grpc_finish(struct grpc_stream *stream, enum grpc_status status, const char *words)
{
    stream_end(stream, status, words, NULL);
}

void grpc_refuse(struct grpc_stream *stream, const struct error *error)
{
    struct arena *arena = stream->arena;
    PbRpcStatus *status = pb_rpc_status_new(arena);
    PbRpcDetail *detail = pb_rpc_detail_new(arena);

    detail->type_url = ERROR_TYPE_URL;
    detail->value = message_pack(arena, error_to_message(error, arena));
    status->code = (int32_t)status_for_grpc(error);
    status->message = text_shorten(
        arena, arena_format(arena, "%s %s", error->message, error->resolution), WORDS_BYTES_MAX);
    ARENA_APPEND(arena, status->details, status->n_details, detail);
    stream_end(stream, status->code, status->message,
               base64_encode(arena, message_pack(arena, status)));
}

void grpc_refuse_plainly(struct grpc_stream *stream, const char *http_status, const char *words)
{
    stream->is_ending = true;
    evbuffer_add(stream->output, words, strlen(words));
    output_announce(stream, http_status, "text/plain");
}
