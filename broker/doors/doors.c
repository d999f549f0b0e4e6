#include "broker/doors/doors.h"

#include "base/text.h"
#include "broker/doors/grpc/door.h"
#include "broker/doors/grpc/parts.h"
#include "broker/doors/http/door.h"
#include "broker/doors/http/exchange.h"
#include "broker/doors/listener.h"
#include "broker/doors/nng/door.h"
#include "proto/link/address.h"
#include "proto/locations.h"

#define FAREWELL_US 100000

struct doors {
    struct broker *broker;
    struct tls tls;
    struct lobby *lobby;
    struct nng_door *local;
    const char *socket_url;
    struct nng_door *nng;
    struct grpc_door *grpc;
    struct http_door *http;
    const char *description;
};

static void description_add(struct doors *doors, const char *protocol, const char *place)
{
    doors->description =
        arena_format(doors->broker->arena, "%s, %s%s", doors->description, protocol, place);
}

/* `place` is a whole address for NNG, and HOST:PORT for the others. */
static int tcp_listen(struct doors *doors, enum lobby_group group, const char *place,
                      struct evconnlistener **ret_listener, struct error *error)
{
    const char *url = group == LOBBY_NNG ? place : address_of_place(place, doors->broker->arena);
    int status = listener_open_tcp(doors->broker->loop, url, place, ret_listener, error);

    if (status == 0)
        lobby_add_listener(doors->lobby, group, *ret_listener);
    return status;
}

static int socket_open(struct doors *doors, struct error *error)
{
    struct broker *broker = doors->broker;
    struct evconnlistener *listener = NULL;

    doors->socket_url = locations_socket(broker->settings.state_path, broker->arena);
    if (listener_open_unix(broker->loop, doors->socket_url, &listener, error) < 0)
        return -EINVAL;
    lobby_add_listener(doors->lobby, LOBBY_UNIX, listener);
    doors->local = nng_door_new(broker, doors->lobby, LOBBY_UNIX, &(struct tls){0}, listener);
    return 0;
}

static int network_open(struct doors *doors, struct error *error)
{
    struct broker *broker = doors->broker;
    const PbListen *listen = broker->authority.policy->config->listen;
    struct evconnlistener *listener = NULL;

    if (tls_init(&doors->tls, broker, error) < 0)
        return -EINVAL;

    bool is_secure = doors->tls.context != NULL;
    if (!text_is_empty(listen->nng)) {
        const struct tls *tls =
            text_starts_with(listen->nng, ADDRESS_TLS) ? &doors->tls : &(struct tls){0};

        if (tcp_listen(doors, LOBBY_NNG, listen->nng, &listener, error) < 0)
            return -EINVAL;
        doors->nng = nng_door_new(broker, doors->lobby, LOBBY_NNG, tls, listener);
        description_add(doors, "", listen->nng);
    }
    if (!text_is_empty(listen->grpc)) {
        if (tcp_listen(doors, LOBBY_WEB, listen->grpc, &listener, error) < 0)
            return -EINVAL;
        doors->grpc = grpc_door_new(broker, doors->lobby, &doors->tls, listener);
        description_add(doors, is_secure ? "gRPC with TLS on " : "gRPC on ", listen->grpc);
    }
    if (!text_is_empty(listen->http)) {
        if (tcp_listen(doors, LOBBY_WEB, listen->http, &listener, error) < 0)
            return -EINVAL;
        doors->http = http_door_new(broker, doors->lobby, &doors->tls, listener);
        description_add(doors, is_secure ? "https://" : "http://", listen->http);
    }
    return 0;
}

int doors_open(struct broker *broker, struct doors **ret_doors, struct error *error)
{
    struct doors *doors = *ret_doors = memory_new(sizeof(*doors));

    doors->broker = broker;
    doors->lobby = lobby_new(broker);
    doors->description = "";
    if (!broker->settings.is_private && network_open(doors, error) < 0)
        return -EINVAL;
    return socket_open(doors, error);
}

void doors_free(struct doors *doors)
{
    if (doors == NULL)
        return;
    lobby_close(doors->lobby);
    http_door_free(doors->http);
    grpc_door_free(doors->grpc);
    nng_door_free(doors->nng);
    if (doors->local != NULL)
        unlink(doors->socket_url + strlen(ADDRESS_IPC));
    nng_door_free(doors->local);
    lobby_free(doors->lobby);
    tls_done(&doors->tls);
    free(doors);
}

const char *doors_describe(const struct doors *doors)
{
    return doors->description;
}

void doors_drain(struct doors *doors)
{
    if (doors->grpc != NULL)
        grpc_door_drain(doors->grpc);
}

void doors_leave_loop(struct doors *doors)
{
    struct timeval pause = {.tv_usec = lobby_is_flushed(doors->lobby) ? 0 : FAREWELL_US};

    event_base_loopexit(doors->broker->loop, &pause);
}
