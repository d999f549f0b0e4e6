#include "authz/config/load.h"
#include "authz/policy/network.h"
#include "authz/policy/policy.h"
#include "authz/policy/rights.h"
#include "base/index.h"
#include "proto/codec/json.h"
#include "tests/unit/unit.h"
#include "workers/egress/head.h"

static void only_public_addresses_are_public(void)
{
    static const char *const open[] = {
        "1.1.1.1",          "9.255.255.255",   "11.0.0.0",       "100.63.255.255",
        "100.128.0.0",      "169.253.255.255", "172.15.255.255", "172.32.0.0",
        "192.169.0.0",      "223.255.255.255", "::ffff:1.1.1.1", "2606:4700::1",
        "64:ff9b::1.1.1.1",
    };
    static const char *const closed[] = {
        "0.0.0.0",
        "0.1.2.3",
        "10.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.0.0.1",
        "127.255.255.255",
        "169.254.0.0",
        "169.254.169.254",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.192",
        "192.168.0.1",
        "198.19.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::127.0.0.1",
        "::ffff:127.0.0.1",
        "::ffff:10.0.0.1",
        "fe80::1",
        "fc00::1",
        "fd00:ec2::254",
        "fec0::1",
        "ff02::1",
        "64:ff9b::10.0.0.1",
        "64:ff9b:1::1",
        "2002:7f00:1::",
        "2001:0:1::1",
    };
    Ip ip;

    FOR_EACH_ROW (text, open)
        CHECK(ip_parse(*text, &ip) && ip_is_public(&ip), "%s", *text);
    FOR_EACH_ROW (text, closed)
        CHECK(ip_parse(*text, &ip) && !ip_is_public(&ip), "%s", *text);
}

static void destinations_have_one_reading(void)
{
    static const struct {
        const char *text;
        const char *host; /* NULL if it is refused. */
        uint16_t port;
    } rows[] = {
        {"Example.COM.:443", "example.com", 443},
        {"a-b_c", "a-b_c"},
        {"[::1]:80", "::1", 80},
        {"::1", "::1"},
        {""},
        {":80"},
        {"a:"},
        {"a:0"},
        {"a:65536"},
        {"a:80x"},
        {"user@a"},
        {"a/b"},
        {"a b"},
        {"*.a"},
        {".a"},
        {"[::1"},
        {"[::1]x"},
        {"[fe80::1%eth0]"},
        {"a\r\nb"},
        {"\xc3\xa9"},
        {"a%2eb"},
    };

    FOR_EACH_ROW (row, rows) {
        struct destination found = {0};
        bool is_read = destination_parse(row->text, false, &found);

        CHECK(is_read == (row->host != NULL) && text_equal(found.host, text_or_empty(row->host)) &&
                  found.port == row->port,
              "'%s'", row->text);
    }
}

static PbNetwork *network_read(const char *endpoints, struct arena *arena)
{
    char *json = arena_format(arena, "{\"mode\": \"restricted\", \"endpoints\": [%s]}", endpoints);
    PbNetwork *network = NULL;
    struct error error;

    CU_ASSERT_FATAL(json_decode(arena, PB_NETWORK, json, strlen(json), &network, &error) == 0);
    return network;
}

static void endpoints_match_exactly(void)
{
    static const struct {
        const char *endpoints;
        const char *destination;
        bool is_permitted;
    } rows[] = {
        {"", "a.com:443", false},
        {"{\"host\": \"a.com\"}", "a.com:443", true},
        {"{\"host\": \"a.com\"}", "a.com:22", false},
        {"{\"host\": \"a.com\"}", "x.a.com:443", false},
        {"{\"host\": \"a.com\"}", "a.com.evil:443", false},
        {"{\"host\": \"a.com\", \"ports\": []}", "a.com:443", false},
        {"{\"host\": \"a.com\", \"ports\": \"*\"}", "a.com:22", true},
        {"{\"host\": \"a.com\", \"ports\": [\"1\"]}, {\"host\": \"b.com\"}", "a.com:443", false},
        {"{\"host\": \"*.a.com\"}", "x.y.a.com:80", true},
        {"{\"host\": \"*.a.com\"}", "a.com:80", false},
        {"{\"host\": \"*.a.com\"}", "xa.com:80", false},
        {"{\"host\": \"*.0.0.1\"}", "10.0.0.1:80", false},
        {"{\"host\": \"fd00::1\"}", "[fd00:0::1]:80", true},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct destination destination;

        CHECK(destination_parse(row->destination, false, &destination) &&
                  network_permits_destination(network_read(row->endpoints, arena), &destination) ==
                      row->is_permitted,
              "%s with %s", row->destination, row->endpoints);
    }
}

static void a_private_address_must_itself_be_listed(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbNetwork *network =
        network_read("{\"host\": \"10.0.0.1\"}, {\"host\": \"localhost\"}", arena);
    static const struct {
        const char *ip;
        uint16_t port;
        bool is_permitted;
    } rows[] = {
        {"10.0.0.1", 80, true},  {"::ffff:10.0.0.1", 80, true}, {"10.0.0.1", 81, false},
        {"10.0.0.2", 80, false}, {"127.0.0.1", 80, false},      {"169.254.169.254", 80, false},
        {"1.1.1.1", 80, true},
    };
    Ip ip;

    FOR_EACH_ROW (row, rows)
        CHECK(ip_parse(row->ip, &ip) &&
                  network_permits_ip(network, &ip, row->port) == row->is_permitted,
              "%s", row->ip);
}

static void a_head_is_rewritten_for_the_host_that_it_names(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct head head;

    CU_ASSERT_FATAL(head_parse(
        "POST HTTP://a.com:81?q HTTP/1.1\r\nhost: b\r\nProxy-Connection: x\r\nA: b\r\n\r\n", arena,
        &head));
    CU_ASSERT_STRING_EQUAL(
        head.rewritten, "POST /?q HTTP/1.1\r\nHost: a.com:81\r\nA: b\r\nConnection: close\r\n\r\n");
    CU_ASSERT_EQUAL(head.destination.port, 81);
    CU_ASSERT_FALSE(head_parse("GET http://listed@evil/ HTTP/1.1\r\n\r\n", arena, &head));
    CU_ASSERT_FALSE(head_parse("CONNECT a.com HTTP/1.1\r\n\r\n", arena, &head));
    CU_ASSERT_FALSE(head_parse("", arena, &head));
}

static void a_head_that_could_name_a_second_host_is_refused(void)
{
    static const char *const heads[] = {
        "GET http://a.com/ HTTP/1.1\rHost:b.com\r\n\r\n",
        "GET http://a.com/ HTTP/1.1\r\nA: b\rHost: b.com\r\n\r\n",
        "GET http://a.com/ HTTP/1.1\r\nHost : b.com\r\n\r\n",
        "GET http://a.com/ HTTP/1.1\r\n .b.com:80\r\n\r\n",
        "GET http://a.com../ HTTP/1.1\r\n\r\n",
    };
    AUTO_ARENA struct arena *arena = arena_new();
    struct head head;

    FOR_EACH_ROW (text, heads)
        CHECK(!head_parse(*text, arena, &head), "%s", *text);
}

#define REACH(endpoints) "{mode: restricted, endpoints: [" endpoints "]}"

static Bytes profile_pack(const char *network, struct arena *arena)
{
    AUTO(policy_free) struct policy *policy = NULL;
    struct error error;
    const char *text =
        arena_format(arena, "{schema_version: 1, profiles: {p: {network: %s}}}", network);

    CU_ASSERT_FATAL(policy_parse("test", text, &policy, &error) == 0);
    return bytes_copy(arena, ((const struct profile *)index_find(&policy->profiles, "p"))->packed);
}

static void widening_is_told_from_narrowing(void)
{
    static const struct {
        const char *narrow;
        const char *wide;
    } rows[] = {
        {REACH("{host: a.com}"), REACH("{host: A.com, ports: [80, 443, 8443]}")},
        {REACH("{host: a.com, ports: [443]}"), REACH("{host: a.com, ports: '*'}")},
        {REACH("{host: '*.b.a.com'}"), REACH("{host: '*.a.com'}")},
        {REACH("{host: a.com}"), "{mode: public}"},
        {"{mode: public}", "{mode: public, endpoints: [{host: 10.0.0.1}]}"},
        {"{mode: local, ports: [1]}", "{mode: local, ports: [2, 1]}"},
        {"{mode: none}", "{mode: local, ports: [1]}"},
    };
    AUTO_ARENA struct arena *arena = arena_new();

    FOR_EACH_ROW (row, rows) {
        Bytes narrow = profile_pack(row->narrow, arena);
        Bytes wide = profile_pack(row->wide, arena);

        CHECK(rights_cover(wide, narrow) && !rights_cover(narrow, wide), "%s", row->wide);
    }
}

CU_TestInfo network_tests[] = {
    TEST(only_public_addresses_are_public),
    TEST(destinations_have_one_reading),
    TEST(endpoints_match_exactly),
    TEST(widening_is_told_from_narrowing),
    TEST(a_private_address_must_itself_be_listed),
    TEST(a_head_is_rewritten_for_the_host_that_it_names),
    TEST(a_head_that_could_name_a_second_host_is_refused),
    CU_TEST_INFO_NULL,
};
