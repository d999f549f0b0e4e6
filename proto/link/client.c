#include "proto/link/client.h"

#include "base/text.h"
#include "proto/link/address.h"
#include "proto/link/transport.h"

int link_client_new(struct event_base *loop, const struct link_destination *destination,
                    struct link_client **ret_client, struct error *error)
{
    const struct link_transport *transport =
        text_starts_with(destination->url, ADDRESS_IPC) ? &local_transport : &network_transport;

    return transport->open(loop, destination, ret_client, error);
}

bool link_client_free(struct link_client *client)
{
    return client == NULL || client->transport->free(client);
}

struct link_exchange *link_client_ask(struct link_client *client, const void *message,
                                      link_answer_fn *on_answer, void *context)
{
    return client->transport->ask(client, message, on_answer, context);
}

void link_exchange_abandon(struct link_exchange *exchange)
{
    exchange->client->transport->abandon(exchange);
}
