/* network.h: Decides where a job may connect. These functions are pure, and look up no names. */
#pragma once

#include <netinet/in.h>

#include "proto/error.h"

#define NETWORK_NONE "none"
#define NETWORK_LOCAL "local"
#define NETWORK_RESTRICTED "restricted"
#define NETWORK_PUBLIC "public"

#define HOST_NAME_SIZE 254
#define LOCAL_PORTS_MAX 32

/* An IPv4 address is held in its mapped form, so that it has only one. */
typedef struct in6_addr Ip;

bool ip_parse(const char *text, Ip *ret_ip);
Ip ip_from_version4(struct in_addr address);

/* False for private, loopback, link-local, multicast and reserved addresses, and for tunnels that
 * could hide one. */
bool ip_is_public(const Ip *ip);

struct destination {
    char host[HOST_NAME_SIZE]; /* Lower case, with no brackets and no last dot. */
    uint16_t port;
};

/* Reads HOST, HOST:PORT or [ADDRESS]:PORT. The port is 0 if there is none. The host may start with
 * "*." only if `is_pattern`. Returns false if the text is none of those. */
bool destination_parse(const char *text, bool is_pattern, struct destination *ret_destination);

/* Checks a profile's `network`, which may be NULL. `path` is for errors. */
int network_validate(const PbNetwork *network, const char *path, struct error *error);

/* The network that a job's allow_hosts stand for. */
int network_from_shortcuts(char *const *hosts, size_t count, struct arena *arena,
                           PbNetwork **ret_network, struct error *error);

bool network_is(const PbNetwork *network, const char *mode);

/* Whether `later` lets a job reach all that `earlier` did. Either may be NULL. */
bool network_covers(const PbNetwork *later, const PbNetwork *earlier);

/* Whether any endpoint has that host, on whichever port. */
bool network_names_host(const PbNetwork *network, const char *host);

/* Whether the destination may be looked up at all, and then whether an address of it may be
 * used. */
bool network_permits_destination(const PbNetwork *network, const struct destination *destination);
bool network_permits_ip(const PbNetwork *network, const Ip *ip, uint16_t port);

bool listen_ports_have(const PbListenPorts *ports, uint32_t port);
