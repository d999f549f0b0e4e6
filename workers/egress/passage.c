#include "workers/egress/passage.h"

#include <event2/buffer.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/packet.h"
#include "base/relay.h"
#include "workers/egress/head.h"
#include "workers/egress/lookup.h"

#define CONNECT_PATIENCE_SECONDS 10

struct passage {
    const struct passage_rules *rules;
    struct arena *arena;
    struct bufferevent *inner;
    struct bufferevent *outer;
    struct relay *relay; /* Once it has both of those. */

    struct head head;
    int lookup_fd;
    struct event *wakeup;
    struct lookup_answer permitted;
    size_t tried_count;
};

static bool passage_is_local(const struct passage *passage)
{
    return network_is(passage->rules->network, NETWORK_LOCAL);
}

static void passage_end(void *context)
{
    struct passage *passage = context;

    passage->rules->on_done(passage->rules->context, passage);
}

static void on_inner_trouble(struct bufferevent *side, short what, void *context)
{
    passage_end(context);
}

static void on_ignored(struct bufferevent *side, void *context)
{
    evbuffer_drain(bufferevent_get_input(side), SIZE_MAX);
}

static void on_refusal_sent(struct bufferevent *side, void *context)
{
    shutdown(bufferevent_getfd(side), SHUT_WR);
}

/* The reason is in the status line too, since that is all that some programs show. The job closes
 * first: closing on a body that it is still sending would reset the connection, answer and all. */
static void passage_refuse(struct passage *passage, int status, const char *reason,
                           const char *cure)
{
    if (passage_is_local(passage)) {
        setsockopt(bufferevent_getfd(passage->inner), SOL_SOCKET, SO_LINGER,
                   &(struct linger){true, 0}, sizeof(struct linger));
        passage_end(passage);
        return;
    }

    const char *body = arena_format(passage->arena, "sandgate: %s\nsandgate: %s\n", reason, cure);
    evbuffer_add_printf(bufferevent_get_output(passage->inner),
                        "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: "
                        "%zu\r\nConnection: close\r\n\r\n%s",
                        status, reason, strlen(body), body);
    bufferevent_setcb(passage->inner, on_ignored, on_refusal_sent, on_inner_trouble, passage);
    bufferevent_enable(passage->inner, EV_READ | EV_WRITE);
}

static const char *destination_describe(const struct passage *passage)
{
    const struct destination *destination = &passage->head.destination;

    return arena_format(passage->arena,
                        strchr(destination->host, ':') != NULL ? "[%s]:%u" : "%s:%u",
                        destination->host, destination->port);
}

static void passage_deny(struct passage *passage, enum error_kind kind)
{
    struct error error;

    error_set(&error, kind, destination_describe(passage));
    passage->rules->on_denied(passage->rules->context, &passage->head.destination, &error);
    passage_refuse(passage, 403, error.message, error.resolution);
}

static void passage_fail(struct passage *passage, const char *reason)
{
    passage_refuse(passage, 502,
                   arena_format(passage->arena, "The worker cannot reach %s: %s.",
                                destination_describe(passage), reason),
                   "The profile permits it. Check the name, and that the server is up.");
}

static void outer_connect(struct passage *passage, int last_failure);

static void on_outer_event(struct bufferevent *side, short what, void *context)
{
    struct passage *passage = context;
    const char *rewritten = passage->head.rewritten;

    if (!(what & BEV_EVENT_CONNECTED)) {
        outer_connect(passage, what & BEV_EVENT_TIMEOUT ? ETIMEDOUT : EVUTIL_SOCKET_ERROR());
        return;
    }
    if (rewritten != NULL)
        bufferevent_write(side, rewritten, strlen(rewritten));
    else if (!passage_is_local(passage))
        evbuffer_add_printf(bufferevent_get_output(passage->inner),
                            "HTTP/1.1 200 Connected\r\n\r\n");

    /* The job's own sockets have made that choice already. */
    setsockopt(bufferevent_getfd(side), IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    setsockopt(bufferevent_getfd(passage->inner), IPPROTO_TCP, TCP_NODELAY, &(int){true},
               sizeof(int));
    passage->relay =
        relay_new(TAKE_POINTER(passage->inner), TAKE_POINTER(passage->outer), passage_end, passage);
}

static int address_connect(struct bufferevent *side, const Ip *ip, uint16_t port)
{
    struct sockaddr_in6 version6 = {AF_INET6, htons(port), .sin6_addr = *ip};
    struct sockaddr_in version4 = {AF_INET, htons(port), {ip->s6_addr32[3]}};

    if (IN6_IS_ADDR_V4MAPPED(ip))
        return bufferevent_socket_connect(side, (struct sockaddr *)&version4, sizeof(version4));
    return bufferevent_socket_connect(side, (struct sockaddr *)&version6, sizeof(version6));
}

/* To an address that was checked, never to the name, which could now resolve otherwise. */
static void outer_connect(struct passage *passage, int last_failure)
{
    while (passage->tried_count < passage->permitted.count) {
        const Ip *ip = &passage->permitted.addresses[passage->tried_count++].ip;

        if (passage->outer != NULL)
            bufferevent_free(passage->outer);
        passage->outer = memory_require(bufferevent_socket_new(
            passage->rules->loop, -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
        bufferevent_set_timeouts(passage->outer, NULL, &(struct timeval){CONNECT_PATIENCE_SECONDS});
        bufferevent_setcb(passage->outer, NULL, NULL, on_outer_event, passage);
        if (address_connect(passage->outer, ip, passage->head.destination.port) == 0)
            return;
        last_failure = errno;
    }
    if (passage->outer != NULL)
        bufferevent_free(TAKE_POINTER(passage->outer));
    passage_fail(passage, strerror(last_failure));
}

static void on_looked_up(int fd, short what, void *context)
{
    struct passage *passage = context;
    struct lookup_answer found = {.failure = EAI_SYSTEM};
    bool has_broker = false;

    packet_receive(fd, &found, sizeof(found), NULL, 0);
    loop_forget(&passage->wakeup);
    fd_release(&passage->lookup_fd);

    for (size_t i = 0; i < found.count; i++) {
        has_broker |= found.addresses[i].is_broker;
        if (network_permits_ip(passage->rules->network, &found.addresses[i].ip,
                               passage->head.destination.port))
            passage->permitted.addresses[passage->permitted.count++] = found.addresses[i];
    }
    if (found.failure != 0)
        passage_fail(passage, gai_strerror(found.failure));
    else if (has_broker || passage->permitted.count == 0)
        passage_deny(passage,
                     passage->permitted.count > 0 ? ERROR_NETWORK_BROKER : ERROR_NETWORK_PRIVATE);
    else
        outer_connect(passage, 0);
}

static bool port_is_brokers(const struct passage *passage)
{
    const struct broker_place *broker = &passage->rules->broker;
    uint16_t port = passage->head.destination.port;

    AUTO_ARENA struct arena *arena = arena_new();
    struct words urls = address_list_split(broker->addresses, arena);

    for (size_t i = 0; i < urls.count; i++)
        if (address_port(urls.items[i]) == port)
            return true;
    return listen_ports_have(&broker->listeners, port);
}

/* A name that is not listed is not looked up either, since a lookup is a message to the outside. */
static void destination_approach(struct passage *passage)
{
    struct lookup_request request = {.may_be_broker = port_is_brokers(passage)};

    if (!network_permits_destination(passage->rules->network, &passage->head.destination)) {
        passage_deny(passage, ERROR_NETWORK_UNLISTED);
        return;
    }
    memcpy(request.host, passage->head.destination.host, sizeof(request.host));
    memcpy(request.broker_addresses, passage->rules->broker.addresses,
           sizeof(request.broker_addresses));

    int status = lookup_start(&request, &passage->lookup_fd);
    if (status < 0)
        passage_fail(passage, strerror(-status));
    else
        passage->wakeup =
            loop_watch(passage->rules->loop, passage->lookup_fd, EV_READ, on_looked_up, passage);
}

static void on_head_part(struct bufferevent *side, void *context)
{
    struct passage *passage = context;
    struct evbuffer *input = bufferevent_get_input(side);
    ssize_t end = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;

    if (end < 0 && evbuffer_get_length(input) < HEAD_BYTES_MAX)
        return;

    size_t size = end < 0 ? 0 : (size_t)end + 4;
    char *text = arena_take(passage->arena, size + 1);
    evbuffer_remove(input, text, size);
    /* Until it is connected or refused. A job that hangs up meanwhile still holds this passage,
     * which is what bounds its lookups. */
    bufferevent_disable(side, EV_READ);

    if (head_parse(text, passage->arena, &passage->head))
        destination_approach(passage);
    else
        passage_refuse(
            passage, 400, "This is an HTTP proxy, and that was not a request for one.",
            "Send CONNECT HOST:PORT, or a request for an http:// URL, in at most 64 KiB.");
}

/* The family that the job chose comes first. A server often listens on only one. */
static void on_local_due(int fd, short what, void *context)
{
    struct passage *passage = context;
    struct sockaddr_in6 asked = {0};

    getsockname(bufferevent_getfd(passage->inner), (struct sockaddr *)&asked,
                &(socklen_t){sizeof(asked)});
    bool is_version6 = asked.sin6_family == AF_INET6;
    passage->head.destination = (struct destination){"localhost", ntohs(asked.sin6_port)};
    passage->permitted.addresses[!is_version6].ip = in6addr_loopback;
    passage->permitted.addresses[is_version6].ip =
        ip_from_version4((struct in_addr){htonl(INADDR_LOOPBACK)});
    passage->permitted.count = 2;

    if (port_is_brokers(passage))
        passage_deny(passage, ERROR_NETWORK_BROKER);
    else
        outer_connect(passage, 0);
}

struct passage *passage_new(const struct passage_rules *rules, int job_fd)
{
    struct arena *arena = arena_new();
    struct passage *passage = arena_take(arena, sizeof(*passage));

    passage->rules = rules;
    passage->arena = arena;
    passage->lookup_fd = -1;
    passage->inner =
        memory_require(bufferevent_socket_new(rules->loop, job_fd, BEV_OPT_CLOSE_ON_FREE));
    if (passage_is_local(passage)) {
        passage->wakeup = timer_new(rules->loop, on_local_due, passage);
        timer_start(passage->wakeup, 0);
    } else {
        bufferevent_setcb(passage->inner, on_head_part, NULL, on_inner_trouble, passage);
        bufferevent_enable(passage->inner, EV_READ);
    }
    return passage;
}

void passage_free(struct passage *passage)
{
    if (passage == NULL)
        return;
    loop_forget(&passage->wakeup);
    fd_release(&passage->lookup_fd);
    relay_free(passage->relay);
    if (passage->inner != NULL)
        bufferevent_free(passage->inner);
    if (passage->outer != NULL)
        bufferevent_free(passage->outer);
    arena_free(passage->arena);
}
