#include "proto/link/server.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/supplemental/tls/tls.h>
#include <stdio.h>
#include <unistd.h>

#include "base/index.h"
#include "base/mailbox.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/link/address.h"
#include "proto/link/quiet.h"

#define LISTENERS_MAX 4
#define PEERS_MAX 8192
#define PEER_REQUESTS_MAX 4096
#define REQUESTS_MAX 65536
/* A peer that asks and does not read its answers is dropped at either of these. */
#define PEER_UNSENT_BYTES_MAX (256 * MIB)
#define PEER_UNSENT_ANSWERS_MAX (2 * PEER_REQUESTS_MAX)
#define IDLE_REQUESTS_MAX 256
#define DRAIN_MS 200

struct peer {
    struct link_peer facts;
    char key[16];
    nng_pipe pipe;
    size_t unanswered;
    size_t unsent_answers;
    size_t unsent_bytes;
};

struct link_request {
    TAILQ_ENTRY(link_request) link;
    struct link_server *server;
    nng_ctx context;
    nng_aio *aio;
    struct letter letter;
    uint32_t peer_id;
    size_t answer_bytes;
    bool answering;
};
TAILQ_HEAD(requests, link_request);

/* Tells the loop that a connection has come or gone. */
struct notice {
    struct letter letter;
    struct link_server *server;
    struct link_peer facts;
    nng_pipe pipe;
};

struct link_server {
    nng_socket socket;
    struct link_handlers handlers;
    struct mailbox *mailbox;
    size_t receive_bytes_max;
    struct address addresses[LISTENERS_MAX];
    size_t address_count;
    struct index peers;
    struct requests busy;
    struct requests idle;
    size_t idle_count;
    size_t unanswered;
    size_t unsent;
    bool closing;
};

static struct peer *peer_find(struct link_server *server, uint32_t id)
{
    char key[16];

    snprintf(key, sizeof(key), "%u", id);
    return index_find(&server->peers, key);
}

static void on_arrival(void *context)
{
    AUTO_FREE struct notice *notice = context;
    struct link_server *server = notice->server;

    if (server->peers.count >= PEERS_MAX) {
        nng_pipe_close(notice->pipe);
        return;
    }
    struct peer *peer = memory_new(sizeof(*peer));
    peer->facts = notice->facts;
    peer->facts.is_trusted = server->handlers.trusts(server->handlers.context, &peer->facts);
    peer->pipe = notice->pipe;
    snprintf(peer->key, sizeof(peer->key), "%u", peer->facts.id);
    index_add(&server->peers, peer->key, peer);
}

static void on_departure(void *context)
{
    AUTO_FREE struct notice *notice = context;
    struct link_server *server = notice->server;
    AUTO_FREE struct peer *peer = peer_find(server, notice->facts.id);

    if (peer == NULL)
        return;
    index_remove(&server->peers, peer->key);
    if (!server->closing)
        server->handlers.on_hangup(server->handlers.context, &peer->facts);
}

/* On an NNG thread. The arrival is posted before the pipe can deliver a request. */
static void on_pipe_event(nng_pipe pipe, nng_pipe_ev event, void *context)
{
    struct notice *notice = memory_new(sizeof(*notice));
    bool arriving = event == NNG_PIPE_EV_ADD_PRE;
    uint64_t uid = 0;
    uint64_t pid = 0;

    notice->server = context;
    notice->pipe = pipe;
    notice->facts.id = (uint32_t)nng_pipe_id(pipe);
    notice->facts.is_local = arriving &&
                             nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_UID, &uid) == 0 &&
                             nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_PID, &pid) == 0;
    notice->facts.uid = (uid_t)uid;
    notice->facts.pid = (pid_t)pid;
    notice->letter.deliver = arriving ? on_arrival : on_departure;
    notice->letter.context = notice;
    mailbox_post(notice->server->mailbox, &notice->letter);
}

static void request_free(struct link_request *request)
{
    nng_aio_free(request->aio);
    nng_ctx_close(request->context);
    free(request);
}

static void request_retire(struct link_request *request)
{
    struct link_server *server = request->server;

    TAILQ_REMOVE(&server->busy, request, link);
    if (server->idle_count >= IDLE_REQUESTS_MAX) {
        request_free(request);
        return;
    }
    TAILQ_INSERT_HEAD(&server->idle, request, link);
    server->idle_count++;
}

/* On an NNG thread. */
static void on_aio(void *context)
{
    struct link_request *request = context;

    mailbox_post(request->server->mailbox, &request->letter);
}

static void on_request_letter(void *context);

static void receive_next(struct link_server *server)
{
    struct link_request *request = TAILQ_FIRST(&server->idle);

    if (request != NULL) {
        TAILQ_REMOVE(&server->idle, request, link);
        server->idle_count--;
    } else {
        request = memory_new(sizeof(*request));
        request->server = server;
        request->letter = (struct letter){.deliver = on_request_letter, .context = request};
        bool made = nng_aio_alloc(&request->aio, on_aio, request) == 0 &&
                    nng_ctx_open(&request->context, server->socket) == 0;
        memory_require(made ? request : NULL);
    }
    request->answering = false;
    TAILQ_INSERT_TAIL(&server->busy, request, link);
    nng_ctx_recv(request->context, request->aio);
}

static void request_received(struct link_request *request)
{
    struct link_server *server = request->server;
    nng_msg *message = nng_aio_result(request->aio) == 0 ? nng_aio_get_msg(request->aio) : NULL;
    struct peer *peer = NULL;

    if (!server->closing)
        receive_next(server);
    if (message != NULL && !server->closing)
        peer = peer_find(server, (uint32_t)nng_pipe_id(nng_msg_get_pipe(message)));

    if (peer == NULL) {
        request_retire(request);
    } else {
        request->peer_id = peer->facts.id;
        peer->unanswered++;
        server->unanswered++;
        bool crowded = peer->unanswered > PEER_REQUESTS_MAX || server->unanswered > REQUESTS_MAX;
        server->handlers.on_request(server->handlers.context, request, &peer->facts,
                                    bytes_of(nng_msg_body(message), nng_msg_len(message)), crowded);
    }
    if (message != NULL)
        nng_msg_free(message);
}

static void answer_sent(struct link_request *request)
{
    struct peer *peer = peer_find(request->server, request->peer_id);

    if (nng_aio_result(request->aio) != 0)
        nng_msg_free(nng_aio_get_msg(request->aio));
    if (peer != NULL) {
        peer->unsent_answers--;
        peer->unsent_bytes -= request->answer_bytes;
    }
    request->server->unsent--;
    request_retire(request);
}

static void on_request_letter(void *context)
{
    struct link_request *request = context;

    if (request->answering)
        answer_sent(request);
    else
        request_received(request);
}

void link_request_answer(struct link_request *request, const void *message)
{
    struct link_server *server = request->server;
    struct peer *peer = peer_find(server, request->peer_id);
    nng_msg *packed = NULL;

    server->unanswered--;
    if (peer == NULL) {
        request_retire(request);
        return;
    }
    request->answering = true;
    request->answer_bytes = message_size(message);
    server->unsent++;
    peer->unanswered--;
    peer->unsent_answers++;
    peer->unsent_bytes += request->answer_bytes;

    nng_msg_alloc(&packed, request->answer_bytes);
    protobuf_c_message_pack(message, nng_msg_body(memory_require(packed)));
    nng_aio_set_msg(request->aio, packed);
    nng_ctx_send(request->context, request->aio);
    if (peer->unsent_bytes > PEER_UNSENT_BYTES_MAX ||
        peer->unsent_answers > PEER_UNSENT_ANSWERS_MAX)
        nng_pipe_close(peer->pipe);
}

int link_server_new(struct event_base *loop, const struct link_handlers *handlers,
                    size_t receive_bytes_max, struct link_server **ret_server)
{
    AUTO_FREE struct link_server *server = memory_new(sizeof(*server));
    int status = mailbox_new(loop, &server->mailbox);
    if (status < 0)
        return status;
    if (socket_open_quietly(nng_rep0_open, &server->socket) != 0) {
        mailbox_free(server->mailbox);
        return -ENOMEM;
    }

    server->handlers = *handlers;
    server->receive_bytes_max = receive_bytes_max;
    TAILQ_INIT(&server->busy);
    TAILQ_INIT(&server->idle);
    nng_pipe_notify(server->socket, NNG_PIPE_EV_ADD_PRE, on_pipe_event, server);
    nng_pipe_notify(server->socket, NNG_PIPE_EV_REM_POST, on_pipe_event, server);
    receive_next(server);
    *ret_server = TAKE_POINTER(server);
    return 0;
}

/* Peers are known by their tokens, so none is asked for a certificate. */
static int listener_secure(nng_listener listener, const struct link_identity *identity)
{
    nng_tls_config *config = NULL;

    int failure = nng_tls_config_alloc(&config, NNG_TLS_MODE_SERVER);
    if (failure != 0)
        return failure;
    failure = nng_tls_config_own_cert(config, identity->certificate, identity->key, NULL);
    if (failure == 0)
        failure = nng_tls_config_auth_mode(config, NNG_TLS_AUTH_MODE_NONE);
    if (failure == 0)
        failure = nng_listener_set_ptr(listener, NNG_OPT_TLS_CONFIG, config);
    nng_tls_config_free(config);
    return failure;
}

int link_server_listen(struct link_server *server, const char *url,
                       const struct link_identity *identity, struct error *error)
{
    if (server->address_count == LISTENERS_MAX)
        return error_set(error, ERROR_LISTEN_FAILED, url, "there are too many listeners");

    struct address *address = &server->addresses[server->address_count++];
    int status = address_init(address, url, error);
    if (status < 0)
        return status;

    nng_listener listener;
    int failure = nng_listener_create(&listener, server->socket, address->url);
    if (failure == 0)
        failure = nng_listener_set_size(listener, NNG_OPT_RECVMAXSZ, server->receive_bytes_max);
    if (failure == 0 && text_starts_with(url, ADDRESS_TLS))
        failure = listener_secure(listener, identity);
    if (failure == 0) {
        /* Any user may connect, since the gate decides who they are. Refused on TCP, harmlessly. */
        nng_listener_set_int(listener, NNG_OPT_IPC_PERMISSIONS, 0666);
        failure = nng_listener_start(listener, 0);
    }
    return failure == 0 ? 0 : error_set(error, ERROR_LISTEN_FAILED, url, nng_strerror(failure));
}

static void requests_free(struct requests *requests)
{
    struct link_request *next;

    for (struct link_request *request = TAILQ_FIRST(requests); request != NULL; request = next) {
        next = TAILQ_NEXT(request, link);
        request_free(request);
    }
}

void link_server_free(struct link_server *server)
{
    struct link_request *request;

    if (server == NULL)
        return;
    server->closing = true;
    /* Closing does not flush. */
    for (int waited_ms = 0; server->unsent > 0 && waited_ms < DRAIN_MS; waited_ms++) {
        usleep(1000);
        mailbox_deliver(server->mailbox);
    }
    TAILQ_FOREACH (request, &server->busy, link)
        nng_aio_stop(request->aio);
    nng_close(server->socket);
    mailbox_deliver(server->mailbox);

    requests_free(&server->busy);
    requests_free(&server->idle);
    index_clear(&server->peers, free);
    for (size_t i = 0; i < server->address_count; i++)
        address_done(&server->addresses[i]);
    mailbox_free(server->mailbox);
    free(server);
}
