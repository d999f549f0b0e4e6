#include "broker/listeners/nng/listener.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "broker/rpc/dispatch.h"
#include "proto/codec/wire.h"
#include "proto/link/framing.h"

#define LINK_REQUESTS_MAX 4096
#define LISTENER_REQUESTS_MAX 65536
/* A caller that does not read its answers is disconnected when this much is waiting for it. */
#define UNSENT_BYTES_MAX (256 * MIB)
/* The rest of a larger message is kept only if its first bytes hold valid credentials. */
#define PEEK_BYTES (16 * KIB)
#define READ_BYTES_MAX MIB

struct nng_link {
    TAILQ_ENTRY(nng_link) link;
    struct nng_listener *listener;
    struct client client; /* Its socket is NULL once it has closed. */
    pid_t local_pid;
    bool is_owner_peer;
    bool has_greeted;

    /* The message that is arriving. */
    struct evbuffer *message;
    uint64_t missing_bytes;
    bool is_cut; /* It will be refused, so what follows its first bytes is dropped. */
};

struct nng_listener {
    struct broker *broker;
    struct connection_table *table;
    enum connection_table_group group;
    struct tls tls;
    struct evconnlistener *acceptor;
    /* This includes the links that have closed but still have calls. */
    TAILQ_HEAD(, nng_link) links;
    size_t request_count;
};

struct request {
    struct nng_link *link;
    struct backtrace backtrace;
};

static bool link_is_unix(const struct nng_link *link)
{
    return link->listener->group == CONNECTION_TABLE_UNIX;
}

static void link_free_if_unused(struct nng_link *link)
{
    if (link->client.socket != NULL || link->client.call_count > 0)
        return;
    TAILQ_REMOVE(&link->listener->links, link, link);
    free(link);
}

static void link_close(void *context)
{
    struct nng_link *link = context;

    client_buffer_free(link->message);
    client_leave(&link->client);
    bufferevent_free(TAKE_POINTER(link->client.socket));
    link_free_if_unused(link);
}

/* Writing at once saves the caller a turn of the loop. If the write fails, the bufferevent gets the
 * same error later, and handles it. */
static void link_send(struct nng_link *link, const uint8_t *bytes, size_t size)
{
    struct bufferevent *socket = link->client.socket;
    struct evbuffer *unsent = bufferevent_get_output(socket);
    ssize_t sent = 0;

    if (link->listener->tls.context == NULL && evbuffer_get_length(unsent) == 0)
        sent = send(bufferevent_getfd(socket), bytes, size, MSG_NOSIGNAL);
    sent = MAX(sent, 0);
    if (evbuffer_get_length(unsent) > UNSENT_BYTES_MAX)
        bufferevent_trigger_event(socket, BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
    else if ((size_t)sent < size)
        evbuffer_add(unsent, bytes + sent, size - (size_t)sent);
}

static void reply_send(const struct request *request, const void *response,
                       const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbReply *reply = pb_reply_new(arena);
    const struct backtrace *backtrace = &request->backtrace;
    bool is_unix = link_is_unix(request->link);

    if (error != NULL)
        reply->error = error_to_message(error, arena);
    else
        reply->body = message_pack(arena, response);

    size_t header_bytes = framing_header_bytes(is_unix);
    size_t content_bytes = backtrace->size + message_size(reply);
    uint8_t *frame = arena_take_raw(arena, header_bytes + content_bytes);

    framing_write_header(frame, is_unix, content_bytes);
    memcpy(frame + header_bytes, backtrace->bytes, backtrace->size);
    protobuf_c_message_pack(&reply->base, frame + header_bytes + backtrace->size);
    link_send(request->link, frame, header_bytes + content_bytes);
}

static void on_answer(void *context, const void *response, const struct error *error)
{
    const struct request *request = context;
    struct nng_link *link = request->link;

    if (!link->client.has_left)
        reply_send(request, response, error);
    link->listener->request_count--;
    client_end_call(&link->client);
    link_free_if_unused(link);
}

static int envelope_read(const struct nng_link *link, Bytes content, struct arena *arena,
                         PbEnvelope **ret_envelope, struct error *error)
{
    if (link->client.call_count >= LINK_REQUESTS_MAX ||
        link->listener->request_count >= LISTENER_REQUESTS_MAX)
        return error_set(error, ERROR_OVERLOADED, "unanswered calls");
    if (!link->is_cut)
        return wire_decode(arena, PB_ENVELOPE, content, WIRE_REQUEST, ret_envelope, error);

    /* The body was dropped. The call is refused for its credentials or its size, so the body is
     * never read. */
    *ret_envelope = framing_peek_envelope(content, arena);
    (*ret_envelope)->body = bytes_of(NULL, SIZE_MAX);
    return 0;
}

static Bytes message_view(const struct nng_link *link, size_t size_max)
{
    size_t size = MIN(evbuffer_get_length(link->message), size_max);

    return bytes_of(evbuffer_pullup(link->message, (ssize_t)size), size);
}

static int message_serve(struct nng_link *link)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes content = message_view(link, SIZE_MAX);
    struct request request = {link};
    PbEnvelope *envelope = NULL;
    struct error error;

    if (framing_take_backtrace(&content, &request.backtrace) < 0)
        return -EPROTO;
    if (envelope_read(link, content, arena, &envelope, &error) < 0) {
        reply_send(&request, NULL, &error);
    } else {
        struct origin origin = {.local_pid = link->local_pid,
                                .answer = on_answer,
                                .context = &request,
                                .context_size = sizeof(request)};

        link->listener->request_count++;
        client_begin_call(&link->client);
        client_call(&link->client, origin,
                    &(struct credentials){envelope->token, .is_owner_peer = link->is_owner_peer},
                    envelope->method, envelope->body);
    }
    evbuffer_drain(link->message, SIZE_MAX);
    link->is_cut = false;
    return 0;
}

/* Whether to keep the rest of a large message. It is dropped if the call is sure to be refused. */
static bool message_may_pass(struct nng_link *link)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes content = message_view(link, PEEK_BYTES);
    struct backtrace backtrace;

    if (framing_take_backtrace(&content, &backtrace) < 0)
        return false;

    const PbEnvelope *envelope = framing_peek_envelope(content, arena);
    enum call_id id = CALL_RUN;
    struct error unused;

    call_id_find(envelope->method, &id, &unused);
    client_identify(&link->client, &(struct credentials){envelope->token});
    return client_is_known(&link->client) &&
           link->missing_bytes <= call_body_bytes_max(link->listener->broker, id);
}

/* A bufferevent reads only 4 KiB at a time, so this reads more. An error or the end of the stream
 * is left for the bufferevent to find. */
static void socket_read_ahead(struct nng_link *link, struct evbuffer *input)
{
    size_t size = MIN(link->missing_bytes, READ_BYTES_MAX);
    struct evbuffer_iovec space;

    if (link->listener->tls.context != NULL || link->is_cut || size == 0 ||
        evbuffer_get_length(link->message) < PEEK_BYTES || evbuffer_get_length(input) > 0 ||
        evbuffer_reserve_space(link->message, (ssize_t)size, &space, 1) < 1)
        return;

    ssize_t got = recv(bufferevent_getfd(link->client.socket), space.iov_base, size, 0);
    space.iov_len = (size_t)MAX(got, 0);
    evbuffer_commit_space(link->message, &space, 1);
    link->missing_bytes -= space.iov_len;
}

static void content_receive(struct nng_link *link, struct evbuffer *input)
{
    size_t size = MIN(evbuffer_get_length(input), link->missing_bytes);
    bool was_small = evbuffer_get_length(link->message) < PEEK_BYTES;

    if (link->is_cut)
        evbuffer_drain(input, size);
    else
        evbuffer_remove_buffer(input, link->message, size);
    link->missing_bytes -= size;
    if (was_small && link->missing_bytes > 0 && evbuffer_get_length(link->message) >= PEEK_BYTES)
        link->is_cut = !message_may_pass(link);
    socket_read_ahead(link, input);
}

/* Returns 1 if there may be more to take, 0 if not, or -EPROTO. */
static int input_take(struct nng_link *link, struct evbuffer *input)
{
    uint8_t head[FRAMING_HEADER_BYTES_MAX];
    size_t head_bytes =
        link->has_greeted ? framing_header_bytes(link_is_unix(link)) : FRAMING_GREETING_BYTES;

    if (link->missing_bytes == 0) {
        if (evbuffer_get_length(input) < head_bytes)
            return 0;
        evbuffer_remove(input, head, head_bytes);
        if (!TAKE(link->has_greeted, true))
            return memcmp(head, FRAMING_REQUEST_GREETING, head_bytes) == 0 ? 1 : -EPROTO;
        link->missing_bytes = framing_read_header(head, link_is_unix(link));
        if (link->missing_bytes > CALL_READ_BYTES_MAX)
            return -EPROTO;
    }
    content_receive(link, input);
    if (link->missing_bytes > 0)
        return 0;
    return message_serve(link) < 0 ? -EPROTO : 1;
}

static void on_readable(struct bufferevent *socket, void *link)
{
    int status;

    while ((status = input_take(link, bufferevent_get_input(socket))) > 0)
        continue;
    if (status < 0)
        link_close(link);
}

static void on_socket_event(struct bufferevent *socket, short what, void *link)
{
    if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR))
        link_close(link);
}

static void on_accepted(struct evconnlistener *acceptor, int fd, struct sockaddr *address,
                        int address_size, void *context)
{
    struct nng_listener *listener = context;
    struct nng_link *link = memory_new(sizeof(*link));
    struct bufferevent *socket = tls_accept(&listener->tls, listener->broker->core.loop, fd, "sp");

    link->listener = listener;
    link->client = (struct client){listener->table, socket, link_close, link, listener->group};
    TAILQ_INSERT_TAIL(&listener->links, link, link);
    client_enter(&link->client);
    link->message = client_buffer_new(&link->client);
    link->is_owner_peer = client_identify_peer(&link->client, &link->local_pid);
    bufferevent_setcb(socket, on_readable, NULL, on_socket_event, link);
    bufferevent_enable(socket, EV_READ);
    link_send(link, (const uint8_t *)FRAMING_REPLY_GREETING, FRAMING_GREETING_BYTES);
}

struct nng_listener *nng_listener_new(struct broker *broker, struct connection_table *table,
                                      enum connection_table_group group, const struct tls *tls,
                                      struct evconnlistener *acceptor)
{
    struct nng_listener *listener = memory_new(sizeof(*listener));

    *listener = (struct nng_listener){broker, table, group, *tls, acceptor};
    TAILQ_INIT(&listener->links);
    evconnlistener_set_cb(acceptor, on_accepted, listener);
    return listener;
}

void nng_listener_free(struct nng_listener *listener)
{
    struct nng_link *next;

    if (listener == NULL)
        return;
    for (struct nng_link *link = TAILQ_FIRST(&listener->links); link != NULL; link = next) {
        next = TAILQ_NEXT(link, link);
        free(link);
    }
    evconnlistener_free(listener->acceptor);
    free(listener);
}
