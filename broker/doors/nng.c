#include "broker/doors/nng.h"

#include "broker/call.h"
#include "proto/link/server.h"
#include "proto/wire.h"

struct nng_door {
    struct broker *broker;
    struct link_server *server;
};

static void reply_send(void *context, const void *response, const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbReply *reply = pb_reply_new(arena);

    if (error != NULL)
        reply->error = error_to_message(error, arena);
    else
        reply->body = message_pack(arena, response);
    link_request_answer(context, reply);
}

static void on_request(void *context, struct link_request *request, const struct link_peer *peer,
                       Bytes bytes, bool crowded)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct nng_door *door = context;
    PbEnvelope *envelope = NULL;
    struct error error;
    int status = crowded ? error_set(&error, ERROR_OVERLOADED, "unanswered calls")
                         : wire_decode(arena, PB_ENVELOPE, bytes, WIRE_REQUEST, &envelope, &error);
    if (status < 0) {
        reply_send(request, NULL, &error);
        return;
    }

    struct origin origin = {peer->id, peer->is_local ? peer->pid : 0, reply_send, request};
    struct credentials credentials = {envelope->token, .is_owner_peer = peer->is_trusted};
    call_begin(door->broker, &origin, &credentials, envelope->method, envelope->body);
}

static bool peer_is_owner(void *context, const struct link_peer *peer)
{
    return peer->is_local && identity_peer_is_owner(peer->uid, peer->pid);
}

static void on_hangup(void *context, const struct link_peer *peer)
{
    calls_hang_up(((struct nng_door *)context)->broker, peer->id, peer->is_local);
}

int nng_door_new(struct broker *broker, struct nng_door **ret_door, struct error *error)
{
    AUTO_FREE struct nng_door *door = memory_new(sizeof(*door));
    struct link_handlers handlers = {peer_is_owner, on_request, on_hangup, door};

    door->broker = broker;
    int status = link_server_new(broker->loop, &handlers, CALL_READ_BYTES_MAX, &door->server);
    if (status < 0)
        return error_set(error, ERROR_START_FAILED, "NNG", strerror(-status));
    *ret_door = TAKE_POINTER(door);
    return 0;
}

void nng_door_free(struct nng_door *door)
{
    if (door != NULL)
        link_server_free(door->server);
    free(door);
}

int nng_door_listen(struct nng_door *door, const char *url, const struct link_identity *identity,
                    struct error *error)
{
    return link_server_listen(door->server, url, identity, error);
}
