/* lookup.h: Resolves a destination's name, as any program on this host would. That can block, so
 * each lookup has a thread, which shares nothing with the loop but a socket. */
#pragma once

#include "authz/policy/network.h"
#include "proto/link/address.h"

#define LOOKUP_ADDRESSES_MAX 16

struct lookup_request {
    char host[HOST_NAME_SIZE];
    /* Set only if the destination's port is one that the broker listens on. */
    bool may_be_broker;
    char broker_addresses[ADDRESS_LIST_SIZE];
};

struct lookup_answer {
    int failure; /* The code that getaddrinfo returned. */
    size_t count;
    struct {
        Ip ip;
        bool is_broker;
    } addresses[LOOKUP_ADDRESSES_MAX];
};

/* Gives a packet socket on which the answer will come. Closing it abandons the lookup. */
int lookup_start(const struct lookup_request *request, int *ret_fd);
