/* This is the network transport that transport.h describes. It uses a REQ socket with resending
 * turned off, because NNG's own resend would run a job twice. */
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/tls.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/loop.h"
#include "base/mailbox.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/link/address.h"
#include "proto/link/quiet.h"
#include "proto/link/transport.h"

#define HOST_AUTHORITIES "/etc/ssl/certs/ca-certificates.crt"

#define CLOSE_SECONDS_MAX 2
/* The wait before a dialer is replaced doubles up to a bound, so that a slow handshake can finish.
 */
#define DIALER_TIMEOUT_MIN_MS 1000
#define DIALER_TIMEOUT_MAX_MS 8000

struct network_exchange {
    struct link_exchange base;
    TAILQ_ENTRY(network_exchange) link;
    struct network_client *client;
    nng_ctx context;
    nng_aio *aio;
    struct loop_message message;
    bool sent; /* While the aio is busy, only its callback may access this member. */
    atomic_bool abandoned;
};
TAILQ_HEAD(exchanges, network_exchange);

struct network_client {
    struct link_client base;
    nng_socket socket;
    struct address address;
    char *ca_file;
    nng_dialer dialer;
    atomic_int pipe_id; /* This is 0 while there is no connection. */
    struct event *dialer_timer;
    int64_t dialer_timeout_ms;
    struct mailbox *mailbox;
    struct exchanges busy;
    /* These exchanges are kept for reuse. There are never more than were once busy together. */
    struct exchanges idle;
    bool closing;
};

/* This runs on an NNG thread. The receive starts only after the send has finished, because
 * cancelling a receive whose send is still pending can crash NNG. */
static void on_aio(void *context)
{
    struct network_exchange *exchange = context;

    if (exchange->sent || nng_aio_result(exchange->aio) != 0) {
        mailbox_post(exchange->client->mailbox, &exchange->message);
        return;
    }
    exchange->sent = true;
    nng_ctx_recv(exchange->context, exchange->aio);
    if (exchange->abandoned)
        nng_aio_cancel(exchange->aio);
}

static void on_exchange_over(void *context)
{
    struct network_exchange *exchange = context;
    struct network_client *client = exchange->client;
    int failure = nng_aio_result(exchange->aio);
    /* The aio holds either the answer or a request that was never sent. */
    nng_msg *message = failure == 0 || !exchange->sent ? nng_aio_get_msg(exchange->aio) : NULL;

    if (!exchange->abandoned && !client->closing) {
        if (failure == 0)
            exchange->base.on_answer(exchange->base.context, NULL,
                                     bytes_of(nng_msg_body(message), nng_msg_len(message)));
        else
            exchange->base.on_answer(exchange->base.context, nng_strerror(failure),
                                     bytes_of(NULL, 0));
    }
    if (message != NULL)
        nng_msg_free(message);
    TAILQ_REMOVE(&client->busy, exchange, link);
    TAILQ_INSERT_HEAD(&client->idle, exchange, link);
}

static struct network_exchange *exchange_take(struct network_client *client)
{
    struct network_exchange *exchange = TAILQ_FIRST(&client->idle);

    if (exchange != NULL) {
        TAILQ_REMOVE(&client->idle, exchange, link);
        return exchange;
    }
    exchange = memory_new(sizeof(*exchange));
    exchange->client = client;
    exchange->message = (struct loop_message){.deliver = on_exchange_over, .context = exchange};
    bool made = nng_aio_alloc(&exchange->aio, on_aio, exchange) == 0 &&
                nng_ctx_open(&exchange->context, client->socket) == 0;
    return memory_require(made ? exchange : NULL);
}

static struct link_exchange *client_ask(struct link_client *base, const void *message,
                                        link_answer_fn *on_answer, void *context)
{
    struct network_client *client = CONTAINER_OF(base, struct network_client, base);
    struct network_exchange *exchange = exchange_take(client);
    nng_msg *packed = NULL;

    exchange->sent = false;
    exchange->abandoned = false;
    exchange->base = (struct link_exchange){base, on_answer, context};
    TAILQ_INSERT_TAIL(&client->busy, exchange, link);
    if (!evtimer_pending(client->dialer_timer, NULL))
        timer_start(client->dialer_timer, client->dialer_timeout_ms);

    nng_msg_alloc(&packed, message_size(message));
    protobuf_c_message_pack(message, nng_msg_body(memory_require(packed)));
    nng_aio_set_msg(exchange->aio, packed);
    nng_ctx_send(exchange->context, exchange->aio);
    return &exchange->base;
}

static void exchange_abandon(struct link_exchange *base)
{
    struct network_exchange *exchange = CONTAINER_OF(base, struct network_exchange, base);

    exchange->abandoned = true;
    nng_aio_cancel(exchange->aio);
}

/* This runs on an NNG thread. */
static void on_pipe_event(nng_pipe pipe, nng_pipe_ev event, void *context)
{
    struct network_client *client = context;
    int id = nng_pipe_id(pipe);

    if (event == NNG_PIPE_EV_ADD_POST)
        client->pipe_id = id;
    else
        atomic_compare_exchange_strong(&client->pipe_id, &id, 0);
}

static void pipes_watch(struct network_client *client, nng_pipe_cb handler)
{
    nng_pipe_notify(client->socket, NNG_PIPE_EV_ADD_POST, handler, client);
    nng_pipe_notify(client->socket, NNG_PIPE_EV_REM_POST, handler, client);
}

static int socket_prepare(struct network_client *client)
{
    /* The resend time must be set before any context is opened, because contexts copy it. */
    int failure = nng_socket_set_ms(client->socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE);

    if (failure == 0)
        failure = nng_socket_set_size(client->socket, NNG_OPT_RECVMAXSZ, RECEIVE_BYTES_MAX);
    if (failure == 0)
        failure = nng_socket_set_ms(client->socket, NNG_OPT_RECONNMINT, REDIAL_MIN_MS);
    if (failure == 0)
        failure = nng_socket_set_ms(client->socket, NNG_OPT_RECONNMAXT, REDIAL_MAX_MS);
    if (failure == 0)
        failure = nng_dialer_create(&client->dialer, client->socket, client->address.url);
    return failure;
}

/* Configures TLS on the dialer. It does nothing for an address without TLS. */
static int dialer_secure(const struct network_client *client, struct error *error)
{
    const char *path = client->ca_file;
    nng_dialer dialer = client->dialer;

    if (!text_starts_with(client->address.url, ADDRESS_TLS))
        return 0;
    if (access(path, R_OK) < 0)
        return error_set_file(error, "read the certificates in", path, -errno);
    if (nng_dialer_set_string(dialer, NNG_OPT_TLS_CA_FILE, path) != 0 ||
        nng_dialer_set_int(dialer, NNG_OPT_TLS_AUTH_MODE, NNG_TLS_AUTH_MODE_REQUIRED) != 0)
        return error_set(error, ERROR_INVALID_VALUE, path, "does not hold certificates",
                         "Give --ca-file the PEM file, saved as UTF-8, of the authority that "
                         "signed the broker's");
    return 0;
}

/* Replaces a dialer that has not connected. If a broker dies between accepting a connection and the
 * handshake, NNG before 1.6 treats its own dialer as closed and never dials again. */
static void on_dialer_timer(int fd, short what, void *context)
{
    struct network_client *client = context;
    struct error unused;

    if (client->pipe_id != 0 || TAILQ_EMPTY(&client->busy)) {
        client->dialer_timeout_ms = DIALER_TIMEOUT_MIN_MS;
    } else {
        client->dialer_timeout_ms = MIN(2 * client->dialer_timeout_ms, DIALER_TIMEOUT_MAX_MS);
        nng_dialer_close(client->dialer);
        if (nng_dialer_create(&client->dialer, client->socket, client->address.url) == 0 &&
            dialer_secure(client, &unused) == 0)
            nng_dialer_start(client->dialer, NNG_FLAG_NONBLOCK);
    }
    if (!TAILQ_EMPTY(&client->busy))
        timer_start(client->dialer_timer, client->dialer_timeout_ms);
}

static int dial_failure(int failure, const char *url, struct error *error)
{
    if (failure == NNG_EPEERAUTH || failure == NNG_ECRYPTO)
        return error_set(error, ERROR_BROKER_UNTRUSTED, url);
    error_set(error, ERROR_BROKER_UNREACHABLE, url, nng_strerror(failure));
    return failure == NNG_ECONNREFUSED ? -ECONNREFUSED : -EHOSTUNREACH;
}

static int client_dial(struct network_client *client, struct event_base *loop,
                       const struct link_destination *destination, struct error *error)
{
    const char *url = destination->url;

    int status = address_init(&client->address, url, error);
    if (status < 0)
        return status;
    status = mailbox_new(loop, &client->mailbox);
    if (status < 0)
        return error_set(error, ERROR_BROKER_UNREACHABLE, url, strerror(-status));

    int failure = socket_open_quietly(nng_req0_open, &client->socket);
    if (failure == 0)
        failure = socket_prepare(client);
    if (failure != 0)
        return dial_failure(failure, url, error);
    client->ca_file =
        string_copy(destination->ca_file != NULL ? destination->ca_file : HOST_AUTHORITIES);
    if (dialer_secure(client, error) < 0)
        return -EINVAL;

    client->dialer_timer = timer_new(loop, on_dialer_timer, client);
    client->dialer_timeout_ms = DIALER_TIMEOUT_MIN_MS;
    pipes_watch(client, on_pipe_event);

    /* A certificate error is reported even to a client that waits for its broker, because waiting
     * will not fix it. */
    failure = nng_dialer_start(client->dialer, destination->never_blocks ? NNG_FLAG_NONBLOCK : 0);
    if (failure != 0 && destination->waits_for_broker && failure != NNG_EPEERAUTH &&
        failure != NNG_ECRYPTO)
        failure = nng_dialer_start(client->dialer, NNG_FLAG_NONBLOCK);
    return failure == 0 ? 0 : dial_failure(failure, url, error);
}

static void *socket_close(void *context)
{
    nng_close(*(nng_socket *)context);
    free(context);
    return NULL;
}

/* Closes the socket on another thread. Returns false if closing hangs, so that the program can
 * still continue or exit. */
static bool socket_close_in_time(nng_socket socket)
{
    nng_socket *copy = memory_new(sizeof(*copy));
    struct timespec deadline;
    pthread_t closer;

    *copy = socket;
    if (pthread_create(&closer, NULL, socket_close, copy) != 0) {
        socket_close(copy);
        return true;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += CLOSE_SECONDS_MAX;
    if (pthread_timedjoin_np(closer, NULL, &deadline) == 0)
        return true;
    pthread_detach(closer);
    return false;
}

static bool client_free(struct link_client *base)
{
    struct network_client *client = CONTAINER_OF(base, struct network_client, base);
    struct network_exchange *exchange;
    struct network_exchange *next;

    client->closing = true;
    loop_forget(&client->dialer_timer);
    pipes_watch(client, NULL);
    TAILQ_FOREACH (exchange, &client->busy, link)
        nng_aio_stop(exchange->aio);
    if (client->mailbox != NULL)
        mailbox_deliver(client->mailbox);

    TAILQ_CONCAT(&client->idle, &client->busy, link);
    for (exchange = TAILQ_FIRST(&client->idle); exchange != NULL; exchange = next) {
        next = TAILQ_NEXT(exchange, link);
        nng_aio_free(exchange->aio);
        nng_ctx_close(exchange->context);
        free(exchange);
    }

    bool has_closed = nng_socket_id(client->socket) <= 0 || socket_close_in_time(client->socket);
    mailbox_free(client->mailbox);
    address_done(&client->address);
    free(client->ca_file);
    free(client);
    return has_closed;
}

static int client_open(struct event_base *loop, const struct link_destination *destination,
                       struct link_client **ret_client, struct error *error)
{
    struct network_client *client = memory_new(sizeof(*client));

    client->base.transport = &network_transport;
    TAILQ_INIT(&client->busy);
    TAILQ_INIT(&client->idle);
    int status = client_dial(client, loop, destination, error);
    if (status < 0) {
        client_free(&client->base);
        return status;
    }
    *ret_client = &client->base;
    return 0;
}

const struct link_transport network_transport = {client_open, client_free, client_ask,
                                                 exchange_abandon};
