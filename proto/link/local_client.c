/* This is the local transport that transport.h describes. Requests are written only once the broker
 * has greeted us. So those that were made before then survive a connection that breaks. */
#include <arpa/inet.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/link/address.h"
#include "proto/link/framing.h"
#include "proto/link/transport.h"

#define GREETING_TIMEOUT_MS 10000
#define READ_BYTES (64 * KIB)
#define REQUEST_ID_BIT 0x80000000U
#define BROKEN "the connection broke"

struct local_exchange {
    struct link_exchange base;
    TAILQ_ENTRY(local_exchange) link;
    uint32_t id; /* In the network's byte order. */
    Bytes frame; /* It has no data once it has been sent. */
};
TAILQ_HEAD(local_exchanges, local_exchange);

struct local_client {
    struct link_client base;
    struct event_base *loop;
    struct address address;
    struct local_exchanges exchanges;
    uint32_t last_id;
    struct event *redial;
    int64_t redial_ms;

    /* These belong to one connection. */
    int fd;
    bool is_greeted;
    struct event *readable;
    struct event *writable; /* NULL unless there is output that the socket has not taken. */
    struct evbuffer *input;
    struct evbuffer *output;
};

static struct local_client *client_of(struct link_client *base)
{
    return CONTAINER_OF(base, struct local_client, base);
}

static void exchange_abandon(struct link_exchange *base)
{
    struct local_exchange *exchange = CONTAINER_OF(base, struct local_exchange, base);

    TAILQ_REMOVE(&client_of(base->client)->exchanges, exchange, link);
    free(exchange->frame.data);
    free(exchange);
}

static void exchange_end(struct local_exchange *exchange, const char *failure, Bytes answer)
{
    struct link_exchange ended = exchange->base;

    exchange_abandon(&exchange->base);
    ended.on_answer(ended.context, failure, answer);
}

/* Returns how many bytes were sent. After an error, the socket's reader finds it closed. */
static size_t socket_send(const struct local_client *client, const void *bytes, size_t size)
{
    ssize_t sent = send(client->fd, bytes, size, MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        shutdown(client->fd, SHUT_RDWR);
    return (size_t)MAX(sent, 0);
}

static void on_writable(int fd, short what, void *context)
{
    struct local_client *client = context;
    struct evbuffer_iovec first;

    if (evbuffer_peek(client->output, -1, NULL, &first, 1) > 0)
        evbuffer_drain(client->output, socket_send(client, first.iov_base, first.iov_len));
    if (evbuffer_get_length(client->output) == 0)
        loop_forget(&client->writable);
}

static void frame_send(struct local_client *client, struct local_exchange *exchange)
{
    AUTO_FREE uint8_t *bytes = TAKE_POINTER(exchange->frame.data);
    size_t size = exchange->frame.len;
    size_t sent = client->writable == NULL ? socket_send(client, bytes, size) : 0;

    if (sent == size)
        return;
    evbuffer_add(client->output, bytes + sent, size - sent);
    if (client->writable == NULL)
        client->writable = loop_watch(client->loop, client->fd, EV_WRITE, on_writable, client);
}

static void connection_close(struct local_client *client)
{
    loop_forget(&client->readable);
    loop_forget(&client->writable);
    fd_release(&client->fd);
    client->is_greeted = false;
    evbuffer_drain(client->input, SIZE_MAX);
    evbuffer_drain(client->output, SIZE_MAX);
}

static void redial_later(struct local_client *client)
{
    timer_start(client->redial, client->redial_ms);
    client->redial_ms = MIN(2 * client->redial_ms, REDIAL_MAX_MS);
}

/* The exchanges that have been sent come first in the list. */
static void connection_lose(struct local_client *client)
{
    struct local_exchange *first;

    connection_close(client);
    redial_later(client);
    while ((first = TAILQ_FIRST(&client->exchanges)) != NULL && first->frame.data == NULL)
        exchange_end(first, BROKEN, bytes_of(NULL, 0));
}

static int greeting_take(struct local_client *client)
{
    char greeting[FRAMING_GREETING_BYTES];
    struct local_exchange *exchange;

    if (evbuffer_get_length(client->input) < sizeof(greeting))
        return 0;
    evbuffer_remove(client->input, greeting, sizeof(greeting));
    if (memcmp(greeting, FRAMING_REPLY_GREETING, sizeof(greeting)) != 0)
        return -EPROTO;

    client->is_greeted = true;
    client->redial_ms = REDIAL_MIN_MS;
    TAILQ_FOREACH (exchange, &client->exchanges, link)
        frame_send(client, exchange);
    return 1;
}

/* Returns 1 if it took an answer, 0 if none is complete, or -EPROTO. An answer to an exchange that
 * was abandoned is dropped. */
static int answer_take(struct local_client *client)
{
    uint8_t header[FRAMING_HEADER_BYTES_MAX];
    struct local_exchange *exchange;

    if (evbuffer_copyout(client->input, header, sizeof(header)) < (ssize_t)sizeof(header))
        return 0;

    uint64_t size = framing_read_header(header, true);
    if (size < sizeof(exchange->id) || size > RECEIVE_BYTES_MAX)
        return -EPROTO;
    if (evbuffer_get_length(client->input) < sizeof(header) + size)
        return 0;

    evbuffer_drain(client->input, sizeof(header));
    uint8_t *content = memory_require(evbuffer_pullup(client->input, (ssize_t)size));
    TAILQ_FOREACH (exchange, &client->exchanges, link)
        if (memcmp(&exchange->id, content, sizeof(exchange->id)) == 0)
            break;
    if (exchange != NULL)
        exchange_end(exchange, NULL,
                     bytes_of(content + sizeof(exchange->id), size - sizeof(exchange->id)));
    evbuffer_drain(client->input, size);
    return 1;
}

static int input_take(struct local_client *client)
{
    uint8_t bytes[READ_BYTES];
    ssize_t got = recv(client->fd, bytes, sizeof(bytes), 0);
    int status = 0;

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (got <= 0)
        return -ECONNRESET;

    evbuffer_add(client->input, bytes, (size_t)got);
    do {
        status = client->is_greeted ? answer_take(client) : greeting_take(client);
    } while (status > 0);
    return status;
}

static void on_readable(int fd, short what, void *client)
{
    if (input_take(client) < 0)
        connection_lose(client);
}

/* A Unix socket connects at once, or else fails. */
static int connection_open(struct local_client *client)
{
    const char *path = client->address.url + strlen(ADDRESS_IPC);
    struct sockaddr_un address = {AF_UNIX};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (strlen(path) >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    text_copy(address.sun_path, sizeof(address.sun_path), path);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == ENOENT ? -ECONNREFUSED : errno_status(-1);

    client->fd = TAKE_FD(fd);
    client->readable = loop_watch(client->loop, client->fd, EV_READ, on_readable, client);
    socket_send(client, FRAMING_REQUEST_GREETING, FRAMING_GREETING_BYTES);
    return 0;
}

static void on_redial(int fd, short what, void *context)
{
    struct local_client *client = context;

    if (!TAILQ_EMPTY(&client->exchanges) && connection_open(client) < 0)
        redial_later(client);
}

static struct link_exchange *client_ask(struct link_client *base, const void *message,
                                        link_answer_fn *on_answer, void *context)
{
    struct local_client *client = client_of(base);
    struct local_exchange *exchange = memory_new(sizeof(*exchange));
    size_t content_bytes = sizeof(exchange->id) + message_size(message);
    uint8_t *frame = memory_require(malloc(FRAMING_HEADER_BYTES_MAX + content_bytes));

    exchange->base = (struct link_exchange){base, on_answer, context};
    exchange->id = htonl(++client->last_id | REQUEST_ID_BIT);
    exchange->frame = bytes_of(frame, FRAMING_HEADER_BYTES_MAX + content_bytes);
    framing_write_header(frame, true, content_bytes);
    memcpy(frame + FRAMING_HEADER_BYTES_MAX, &exchange->id, sizeof(exchange->id));
    protobuf_c_message_pack(message, frame + FRAMING_HEADER_BYTES_MAX + sizeof(exchange->id));
    TAILQ_INSERT_TAIL(&client->exchanges, exchange, link);

    if (client->is_greeted)
        frame_send(client, exchange);
    else if (client->fd < 0 && !evtimer_pending(client->redial, NULL))
        timer_start(client->redial, 0);
    return &exchange->base;
}

static bool client_free(struct link_client *base)
{
    struct local_client *client = client_of(base);
    struct local_exchange *next;

    for (struct local_exchange *at = TAILQ_FIRST(&client->exchanges); at != NULL; at = next) {
        next = TAILQ_NEXT(at, link);
        exchange_abandon(&at->base);
    }
    connection_close(client);
    loop_forget(&client->redial);
    evbuffer_free(client->input);
    evbuffer_free(client->output);
    address_done(&client->address);
    free(client);
    return true;
}

static int first_dial(struct local_client *client, const struct link_destination *destination,
                      struct error *error)
{
    int status = connection_open(client);

    while (status == 0 && !client->is_greeted)
        status =
            fd_await_readable(client->fd, GREETING_TIMEOUT_MS) ? input_take(client) : -ETIMEDOUT;
    if (status == 0)
        return 0;

    connection_close(client);
    /* EAGAIN means that the broker is there, but has yet to accept earlier connections. */
    if (destination->waits_for_broker || status == -EAGAIN)
        return 0;
    error_set(error, ERROR_BROKER_UNREACHABLE, destination->url, strerror(-status));
    return status == -ECONNREFUSED ? status : -EHOSTUNREACH;
}

static int client_open(struct event_base *loop, const struct link_destination *destination,
                       struct link_client **ret_client, struct error *error)
{
    struct local_client *client = memory_new(sizeof(*client));

    *client = (struct local_client){
        .base = {&local_transport},
        .loop = loop,
        .redial = timer_new(loop, on_redial, client),
        .redial_ms = REDIAL_MIN_MS,
        .fd = -1,
        .input = memory_require(evbuffer_new()),
        .output = memory_require(evbuffer_new()),
    };
    TAILQ_INIT(&client->exchanges);

    int status = address_init(&client->address, destination->url, error);
    if (status == 0 && !destination->never_blocks)
        status = first_dial(client, destination, error);
    if (status < 0)
        client_free(&client->base);
    else
        *ret_client = &client->base;
    return status;
}

const struct link_transport local_transport = {client_open, client_free, client_ask,
                                               exchange_abandon};
