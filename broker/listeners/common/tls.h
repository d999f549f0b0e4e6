/* tls.h: Loads the broker's certificate for all its listeners. */
#pragma once
#include <event2/bufferevent.h>
#include <openssl/ssl.h>

#include "broker/rpc/broker.h"

/* It stays zeroed if the policy has no `tls`. */
struct tls {
    SSL_CTX *context;
};

int tls_init(struct tls *tls, struct broker *broker, struct error *error);
void tls_done(struct tls *tls);

/* Wraps a connection that was just accepted, with TLS if there is a certificate. `protocol` is its
 * name in ALPN. The result owns `fd`, which may be -1 and set later. */
struct bufferevent *tls_accept(const struct tls *tls, struct event_base *loop, int fd,
                               const char *protocol);
