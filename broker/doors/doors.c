#include "broker/doors/doors.h"

#include "base/text.h"
#include "broker/doors/grpc/door.h"
#include "broker/doors/grpc/parts.h"
#include "broker/doors/http/door.h"
#include "broker/doors/http/exchange.h"
#include "broker/doors/nng.h"
#include "proto/locations.h"

#define FAREWELL_US 100000

struct doors {
    struct broker *broker;
    struct tls tls;
    struct lobby *lobby;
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

static int network_open(struct doors *doors, struct error *error)
{
    struct broker *broker = doors->broker;
    const PbListen *listen = broker->authority.policy->config->listen;
    struct evconnlistener *listener = NULL;

    if (tls_init(&doors->tls, broker, error) < 0)
        return -EINVAL;

    bool is_secure = doors->tls.context != NULL;
    if (!text_is_empty(listen->nng)) {
        if (nng_door_listen(doors->nng, listen->nng, &doors->tls.identity, error) < 0)
            return -EINVAL;
        description_add(doors, "", listen->nng);
    }
    if (!text_is_empty(listen->grpc)) {
        if (lobby_listen(doors->lobby, listen->grpc, &listener, error) < 0)
            return -EINVAL;
        doors->grpc = grpc_door_new(broker, doors->lobby, &doors->tls, listener);
        description_add(doors, is_secure ? "gRPC with TLS on " : "gRPC on ", listen->grpc);
    }
    if (!text_is_empty(listen->http)) {
        if (lobby_listen(doors->lobby, listen->http, &listener, error) < 0)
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
    if (nng_door_new(broker, &doors->nng, error) < 0 ||
        (!broker->settings.is_private && network_open(doors, error) < 0))
        return -EINVAL;
    return nng_door_listen(doors->nng, locations_socket(broker->settings.state_path, broker->arena),
                           NULL, error);
}

void doors_free(struct doors *doors)
{
    if (doors == NULL)
        return;
    lobby_close(doors->lobby);
    http_door_free(doors->http);
    grpc_door_free(doors->grpc);
    nng_door_free(doors->nng);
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
    struct timeval pause = {.tv_usec = lobby_is_empty(doors->lobby) ? 0 : FAREWELL_US};

    event_base_loopexit(doors->broker->loop, &pause);
}
