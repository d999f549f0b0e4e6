/* The input is a line with one of a job's allow_hosts, and then the head of a proxy request. */
#include <arpa/inet.h>
#include <ctype.h>

#include "tests/fuzz/fuzz.h"
#include "workers/egress/head.h"

static bool destinations_equal(const struct destination *left, const struct destination *right)
{
    return text_equal(left->host, right->host) && left->port == right->port;
}

/* The rules compare hosts as text, so a host has only one spelling. */
static void require_tidy(const struct destination *destination, struct arena *arena)
{
    const char *text = arena_format(arena, "[%s]:%u", destination->host, destination->port);
    struct destination again;

    REQUIRE(destination_parse(text, false, &again) && destinations_equal(destination, &again));
}

/* Reads the head as the most lenient of servers would, and finds only the host that was checked. */
static void require_one_host(const struct head *head, struct arena *arena)
{
    char *rest = arena_string(arena, strchr(head->rewritten, '\n'));
    size_t host_count = 0;
    const char *line;

    REQUIRE(text_ends_with(rest, "\r\n\r\n") && strstr(rest, "\r\n\r\n")[4] == '\0');
    REQUIRE(strchr(head->rewritten, '\r')[1] == '\n');
    while ((line = strsep(&rest, "\r\n")) != NULL) {
        struct destination named;

        REQUIRE(!isblank((unsigned char)line[0])); /* It would continue the line before. */
        if (strncasecmp(line, "host", 4) != 0 || line[4 + strspn(line + 4, " \t")] != ':')
            continue;
        host_count++;
        REQUIRE(destination_parse(line + strlen("Host: "), false, &named));
        named.port = named.port != 0 ? named.port : 80;
        REQUIRE(destinations_equal(&named, &head->destination));
    }
    REQUIRE(host_count == 1);
}

static void ip_check(const char *host, struct arena *arena)
{
    struct in_addr version4;
    Ip ip;
    Ip disguised;

    if (!ip_parse(host, &ip))
        return;
    if (IN6_IS_ADDR_LOOPBACK(&ip) || IN6_IS_ADDR_LINKLOCAL(&ip) || IN6_IS_ADDR_MULTICAST(&ip))
        REQUIRE(!ip_is_public(&ip));
    if (inet_pton(AF_INET, host, &version4) != 1)
        return;

    uint32_t number = ntohl(version4.s_addr);
    if (number >> 24 == 10 || number >> 24 == 127 || number >> 20 == 0xac1 ||
        number >> 16 == 0xc0a8 || number >> 16 == 0xa9fe)
        REQUIRE(!ip_is_public(&ip));
    REQUIRE(ip_parse(arena_format(arena, "::ffff:%s", host), &disguised));
    REQUIRE(IN6_ARE_ADDR_EQUAL(&ip, &disguised));
    REQUIRE(ip_parse(arena_format(arena, "64:ff9b::%s", host), &disguised));
    REQUIRE(ip_is_public(&ip) == ip_is_public(&disguised));
}

static bool rule_means(const struct destination *rule, const struct destination *wanted)
{
    Ip rule_ip;
    Ip wanted_ip;

    if (rule->port != 0 ? wanted->port != rule->port : wanted->port != 80 && wanted->port != 443)
        return false;
    if (ip_parse(wanted->host, &wanted_ip))
        return ip_parse(rule->host, &rule_ip) && IN6_ARE_ADDR_EQUAL(&rule_ip, &wanted_ip);
    for (const char *dot = wanted->host; (dot = strchr(dot, '.')) != NULL; dot++)
        if (rule->host[0] == '*' && text_equal(dot, rule->host + 1))
            return true;
    return text_equal(rule->host, wanted->host);
}

static void rule_check(char *text, const struct destination *wanted, struct arena *arena)
{
    PbNetwork *network = NULL;
    struct destination rule;
    struct error error;

    if (network_from_shortcuts(&text, 1, arena, &network, &error) < 0) {
        error_require_sound(&error);
        return;
    }
    REQUIRE(network_validate(network, "network", &error) == 0);
    REQUIRE(network_covers(network, network) && !network_covers(NULL, network));
    REQUIRE(destination_parse(text, true, &rule));
    REQUIRE(network_permits_destination(network, wanted) == rule_means(&rule, wanted));
}

void fuzz_one(Bytes input, struct arena *arena)
{
    char *rule = input_take_line(&input, arena);
    const char *text =
        arena_format(arena, "%s\r\n\r\n", (const char *)arena_copy(arena, input.data, input.len));
    struct head head;

    if (!head_parse(text, arena, &head))
        return;
    require_tidy(&head.destination, arena);
    if (head.rewritten != NULL)
        require_one_host(&head, arena);
    ip_check(head.destination.host, arena);
    rule_check(rule, &head.destination, arena);
}
