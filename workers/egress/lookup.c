#include "workers/egress/lookup.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>

#include "base/memory.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/link/address.h"

struct lookup {
    struct lookup_request request;
    int answer_fd;
};

static bool ip_read(const struct sockaddr *address, Ip *ret_ip)
{
    if (address != NULL && address->sa_family == AF_INET)
        *ret_ip = ip_from_version4(((const struct sockaddr_in *)address)->sin_addr);
    else if (address != NULL && address->sa_family == AF_INET6)
        *ret_ip = ((const struct sockaddr_in6 *)address)->sin6_addr;
    else
        return false;
    return true;
}

static struct lookup_answer name_resolve(const char *host)
{
    struct addrinfo *found = NULL;
    struct lookup_answer answer = {
        .failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found),
    };

    for (const struct addrinfo *at = found; at != NULL && answer.count < LOOKUP_ADDRESSES_MAX;
         at = at->ai_next)
        answer.count += ip_read(at->ai_addr, &answer.addresses[answer.count].ip);
    if (found != NULL)
        freeaddrinfo(found);
    return answer;
}

/* Also returns true if the host's addresses cannot be listed. */
static bool ip_is_this_hosts(const Ip *ip)
{
    struct ifaddrs *interfaces = NULL;
    bool is_ours = getifaddrs(&interfaces) < 0;
    Ip own;

    for (const struct ifaddrs *at = interfaces; at != NULL; at = at->ifa_next)
        is_ours |= ip_read(at->ifa_addr, &own) && IN6_ARE_ADDR_EQUAL(ip, &own);
    freeifaddrs(interfaces);
    return is_ours;
}

/* The broker's host may have addresses that we do not know. So on the broker's ports, every private
 * address is treated as the broker's. */
static void brokers_mark(struct lookup_answer *answer, const char *broker_host)
{
    struct lookup_answer broker =
        text_is_empty(broker_host) ? (struct lookup_answer){0} : name_resolve(broker_host);

    for (size_t i = 0; i < answer->count; i++) {
        const Ip *ip = &answer->addresses[i].ip;
        bool is_broker = broker.failure != 0 || !ip_is_public(ip) || ip_is_this_hosts(ip);

        for (size_t j = 0; j < broker.count; j++)
            is_broker |= IN6_ARE_ADDR_EQUAL(ip, &broker.addresses[j].ip);
        answer->addresses[i].is_broker |= is_broker;
    }
}

static void *lookup_main(void *context)
{
    AUTO_FREE struct lookup *lookup = context;
    AUTO_FD int answer_fd = lookup->answer_fd;
    struct lookup_answer answer = name_resolve(lookup->request.host);

    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list urls = address_list_split(lookup->request.broker_addresses, arena);

    for (size_t i = 0; lookup->request.may_be_broker && i < urls.count; i++)
        brokers_mark(&answer, address_host(urls.items[i], arena));
    packet_send(answer_fd, &answer, sizeof(answer), NULL, 0);
    return NULL;
}

int lookup_start(const struct lookup_request *request, int *ret_fd)
{
    AUTO_FREE struct lookup *lookup = memory_new(sizeof(*lookup));
    AUTO_FD int fd = -1;
    pthread_t thread;

    lookup->request = *request;
    int status = packet_pair(&fd, &lookup->answer_fd);
    if (status < 0)
        return status;

    status = -pthread_create(&thread, NULL, lookup_main, lookup);
    if (status < 0) {
        fd_release(&lookup->answer_fd);
        return status;
    }
    lookup = NULL;
    pthread_detach(thread);
    *ret_fd = TAKE_FD(fd);
    return 0;
}
