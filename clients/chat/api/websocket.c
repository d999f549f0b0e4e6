#include "clients/chat/api/websocket.h"

#include <errno.h>
#include <event2/http.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <sys/param.h>
#include <wslay/wslay.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/codec/base64.h"

#define CONNECT_TIMEOUT_MS 15000
#define SILENCE_MS 15000
#define HEAD_BYTES_MAX (16 * KIB)
#define MESSAGE_BYTES_MAX MIB
#define QUEUED_BYTES_MAX (4 * MIB)
#define CHUNK_BYTES (16 * KIB)
#define KEY_BYTES 16
#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

struct websocket {
    struct arena *arena;
    struct event_base *loop;
    struct websocket_handlers handlers;
    struct http *http;
    struct event *reader;
    struct event *writer;
    struct event *timer; /* This measures silence, and then reports the end. */
    struct evbuffer *input;
    struct evbuffer *output;
    const char *expected_accept;
    wslay_event_context_ptr frames; /* This is NULL until the handshake is over. */
    size_t write_size;              /* TLS needs a write that blocked to be repeated exactly. */
    bool has_pinged;
    const char *end_reason;
};

static void websocket_end(struct websocket *websocket, const char *reason)
{
    if (websocket->end_reason != NULL)
        return;
    websocket->end_reason = text_shorten(websocket->arena, reason, 200);
    loop_forget(&websocket->reader);
    loop_forget(&websocket->writer);
    timer_start(websocket->timer, 0);
}

static void output_flush(struct websocket *websocket)
{
    if (websocket->frames != NULL && wslay_event_send(websocket->frames) < 0)
        websocket_end(websocket, "a frame could not be made");
    while (websocket->end_reason == NULL && evbuffer_get_length(websocket->output) > 0) {
        if (websocket->write_size == 0)
            websocket->write_size = MIN(evbuffer_get_length(websocket->output), CHUNK_BYTES);

        ssize_t count = http_stream_write(
            websocket->http, evbuffer_pullup(websocket->output, (ssize_t)websocket->write_size),
            websocket->write_size);
        if (count == -EAGAIN && evbuffer_get_length(websocket->output) <= QUEUED_BYTES_MAX) {
            event_add(websocket->writer, NULL);
            return;
        }
        if (count <= 0)
            websocket_end(websocket, "the server does not take what we send");
        else
            evbuffer_drain(websocket->output, (size_t)count);
        websocket->write_size = 0;
    }
}

static ssize_t frames_read(wslay_event_context_ptr frames, uint8_t *buffer, size_t size, int flags,
                           void *context)
{
    int count = evbuffer_remove(((struct websocket *)context)->input, buffer, size);

    if (count > 0)
        return count;
    wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t frames_write(wslay_event_context_ptr frames, const uint8_t *data, size_t size,
                            int flags, void *context)
{
    return evbuffer_add(((struct websocket *)context)->output, data, size) == 0 ? (ssize_t)size
                                                                                : -1;
}

static int mask_make(wslay_event_context_ptr frames, uint8_t *mask, size_t size, void *context)
{
    return RAND_bytes(mask, (int)size) == 1 ? 0 : -1;
}

static void on_frames_message(wslay_event_context_ptr frames,
                              const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    const struct websocket *websocket = context;

    if (!wslay_is_ctrl_frame(message->opcode))
        websocket->handlers.on_message(websocket->handlers.context,
                                       bytes_of(message->msg, message->msg_length));
}

static void frames_begin(struct websocket *websocket)
{
    static const struct wslay_event_callbacks callbacks = {
        frames_read, frames_write, mask_make, .on_msg_recv_callback = on_frames_message};

    wslay_event_context_client_init(&websocket->frames, &callbacks, websocket);
    wslay_event_config_set_max_recv_msg_length(memory_require(websocket->frames),
                                               MESSAGE_BYTES_MAX);
    websocket->handlers.on_open(websocket->handlers.context);
}

static bool head_accepts(const char *head, const char *expected)
{
    static const char name[] = "\r\nSec-WebSocket-Accept:";
    const char *value = strcasestr(head, name);

    if (value == NULL || !text_starts_with(head, "HTTP/1.1 101"))
        return false;
    value += strlen(name);
    return text_starts_with(value + strspn(value, " \t"), expected);
}

static void handshake_read(struct websocket *websocket)
{
    ssize_t size = evbuffer_search(websocket->input, "\r\n\r\n", 4, NULL).pos;

    if (size < 0) {
        if (evbuffer_get_length(websocket->input) > HEAD_BYTES_MAX)
            websocket_end(websocket, "the answer to the handshake is too long");
        return;
    }

    char *head = arena_take(websocket->arena, (size_t)size + 5);
    evbuffer_remove(websocket->input, head, (size_t)size + 4);
    if (head_accepts(head, websocket->expected_accept))
        frames_begin(websocket);
    else
        websocket_end(websocket,
                      arena_format(websocket->arena, "the handshake was not accepted (%.*s)",
                                   (int)strcspn(head, "\r"), head));
}

static void input_process(struct websocket *websocket)
{
    if (websocket->frames == NULL)
        handshake_read(websocket);
    if (websocket->frames == NULL)
        return;

    bool is_open =
        wslay_event_recv(websocket->frames) == 0 && wslay_event_want_read(websocket->frames);
    output_flush(websocket);
    if (!is_open)
        websocket_end(websocket, wslay_event_get_close_received(websocket->frames)
                                     ? "the server closed it"
                                     : "the server sent a bad frame, or a message of over 1 MiB");
}

/* This reads one chunk in each turn of the loop, so that a busy server holds up nothing else. */
static void on_readable(int fd, short what, void *context)
{
    struct websocket *websocket = context;
    uint8_t chunk[CHUNK_BYTES];
    ssize_t count = http_stream_read(websocket->http, chunk, sizeof(chunk));

    if (count == -EAGAIN) {
        event_add(websocket->reader, NULL);
        return;
    }
    if (count <= 0) {
        websocket_end(websocket, "it was cut");
        return;
    }
    websocket->has_pinged = false;
    timer_start(websocket->timer, SILENCE_MS);
    timer_start(websocket->reader, 0);
    evbuffer_add(websocket->input, chunk, (size_t)count);
    input_process(websocket);
}

static void on_writable(int fd, short what, void *websocket)
{
    output_flush(websocket);
}

static void on_timer(int fd, short what, void *context)
{
    struct websocket *websocket = context;

    if (websocket->end_reason != NULL) {
        websocket->handlers.on_close(websocket->handlers.context, websocket->end_reason);
    } else if (websocket->frames == NULL || TAKE(websocket->has_pinged, true)) {
        websocket_end(websocket, "the server is silent");
    } else {
        timer_start(websocket->timer, SILENCE_MS);
        wslay_event_queue_msg(websocket->frames, &(struct wslay_event_msg){.opcode = WSLAY_PING});
        output_flush(websocket);
    }
}

static void on_connected(void *context, const struct http_answer *answer)
{
    struct websocket *websocket = context;
    int fd = answer->failure == NULL ? http_stream_fd(websocket->http) : -1;

    if (fd < 0) {
        websocket_end(websocket, answer->failure != NULL ? answer->failure : "it was cut");
        return;
    }
    websocket->reader =
        memory_require(event_new(websocket->loop, fd, EV_READ, on_readable, websocket));
    websocket->writer =
        memory_require(event_new(websocket->loop, fd, EV_WRITE, on_writable, websocket));
    event_add(websocket->reader, NULL);
    event_add(websocket->writer, NULL);
    timer_start(websocket->timer, SILENCE_MS);
}

/* Queues the handshake's request, and returns the URL by which libcurl reaches the host. */
static char *handshake_write(struct websocket *websocket, const struct evhttp_uri *uri)
{
    struct arena *arena = websocket->arena;
    const char *path = evhttp_uri_get_path(uri);
    const char *query = evhttp_uri_get_query(uri);
    const char *host = evhttp_uri_get_host(uri);
    uint8_t nonce[KEY_BYTES];
    uint8_t digest[SHA_DIGEST_LENGTH];

    if (evhttp_uri_get_port(uri) >= 0)
        host = arena_format(arena, "%s:%d", host, evhttp_uri_get_port(uri));
    RAND_bytes(nonce, sizeof(nonce));

    const char *key = base64_encode(arena, bytes_of(nonce, sizeof(nonce)));
    Bytes proof = bytes_of_text(arena_format(arena, "%s" ACCEPT_SUFFIX, key));
    websocket->expected_accept =
        base64_encode(arena, bytes_of(SHA1(proof.data, proof.len, digest), sizeof(digest)));
    evbuffer_add_printf(
        websocket->output,
        "GET %s%s%s HTTP/1.1\r\nHost: %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: %s\r\nSec-WebSocket-Version: 13\r\n\r\n",
        text_is_empty(path) ? "/" : path, query != NULL ? "?" : "", text_or_empty(query), host,
        key);
    return arena_format(arena, "%s://%s/",
                        text_equal(evhttp_uri_get_scheme(uri), "ws") ? "http" : "https", host);
}

struct websocket *websocket_new(struct event_base *loop, const char *url, struct http_route route,
                                const struct websocket_handlers *handlers)
{
    struct arena *arena = arena_new();
    struct websocket *websocket = arena_take(arena, sizeof(*websocket));
    struct evhttp_uri *uri = evhttp_uri_parse(url);

    *websocket = (struct websocket){arena,
                                    loop,
                                    *handlers,
                                    http_new(loop),
                                    .timer = timer_new(loop, on_timer, websocket),
                                    .input = memory_require(evbuffer_new()),
                                    .output = memory_require(evbuffer_new())};
    http_set_route(websocket->http, route);
    if (uri == NULL || text_is_empty(evhttp_uri_get_host(uri)) ||
        !(text_starts_with(url, "ws://") || text_starts_with(url, "wss://")))
        websocket_end(websocket, "its address is not a WebSocket's");
    else
        http_send(websocket->http, &(struct http_request){.url = handshake_write(websocket, uri),
                                                          .connects_only = true,
                                                          .party = "",
                                                          .timeout_ms = CONNECT_TIMEOUT_MS,
                                                          .on_answer = on_connected,
                                                          .context = websocket});
    if (uri != NULL)
        evhttp_uri_free(uri);
    return websocket;
}

void websocket_free(struct websocket *websocket)
{
    if (websocket == NULL)
        return;
    if (websocket->frames != NULL) {
        output_flush(websocket);
        wslay_event_queue_close(websocket->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
        output_flush(websocket);
        wslay_event_context_free(websocket->frames);
    }
    loop_forget(&websocket->reader);
    loop_forget(&websocket->writer);
    loop_forget(&websocket->timer);
    http_free(websocket->http);
    evbuffer_free(websocket->input);
    evbuffer_free(websocket->output);
    arena_free(websocket->arena);
}

void websocket_send(struct websocket *websocket, Bytes message, bool is_binary)
{
    if (websocket->frames == NULL || websocket->end_reason != NULL)
        return;
    wslay_event_queue_msg(websocket->frames, &(struct wslay_event_msg){
                                                 is_binary ? WSLAY_BINARY_FRAME : WSLAY_TEXT_FRAME,
                                                 message.data, message.len});
    output_flush(websocket);
}
