#include "proto/link/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/un.h>

#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "base/units.h"

#define SOCKET_PATH_MAX (sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1)

int address_init(struct address *address, const char *url, struct error *error)
{
    *address = (struct address){.folder_fd = -1};
    if (!text_starts_with(url, ADDRESS_IPC) && !address_is_tcp(url))
        return error_set(error, ERROR_INVALID_VALUE, url, "is not a broker's address",
                         "Write it like tcp://127.0.0.1:7700, tls+tcp://HOST:7700 or "
                         "ipc:///path/to/broker.sock");

    const char *path = url + strlen(ADDRESS_IPC);
    const char *name = strrchr(path, '/');
    if (text_starts_with(url, ADDRESS_IPC) && strlen(path) > SOCKET_PATH_MAX && name != NULL) {
        AUTO_FREE char *folder = string_format("%.*s", (int)(name - path), path);
        address->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (address->folder_fd >= 0)
        address->url = string_format(ADDRESS_IPC "/proc/self/fd/%d%s", address->folder_fd, name);
    else
        address->url = string_copy(url);
    return 0;
}

void address_done(struct address *address)
{
    if (address->url != NULL)
        fd_release(&address->folder_fd);
    free(TAKE_POINTER(address->url));
}

struct string_list address_list_split(const char *list, struct arena *arena)
{
    const char *separators = text_starts_with(list, ADDRESS_IPC) ? "" : ",";
    char *rest = arena_string(arena, list);
    struct string_list urls = {0};
    const char *url;

    while ((url = strsep(&rest, separators)) != NULL)
        string_list_add(&urls, arena, "%s", url + strspn(url, " "));
    return urls;
}

static bool socket_connects(const struct addrinfo *address, int wait_ms)
{
    AUTO_FD int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval wait = {wait_ms / 1000, wait_ms % 1000 * 1000L};

    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait)) == 0 &&
           connect(fd, address->ai_addr, address->ai_addrlen) == 0;
}

bool address_answers(const char *url, int wait_ms)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct addrinfo *found = NULL;
    bool answers = false;

    if (getaddrinfo(address_host(url, arena), strrchr(url, ':') + 1,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return false;
    for (const struct addrinfo *at = found; at != NULL && !answers; at = at->ai_next)
        answers = socket_connects(at, wait_ms);
    freeaddrinfo(found);
    return answers;
}

char *address_of_place(const char *place, struct arena *arena)
{
    return arena_format(arena, ADDRESS_TCP "%s", place);
}

uint16_t port_parse(const char *text)
{
    uint32_t port = 0;

    return units_parse_count(text, &port) == 0 && port <= UINT16_MAX ? (uint16_t)port : 0;
}

uint16_t address_port(const char *url)
{
    bool has_port = text_starts_with(url, ADDRESS_TCP) || text_starts_with(url, ADDRESS_TLS);

    return has_port ? port_parse(strrchr(url, ':') + 1) : 0;
}

bool address_is_tcp(const char *url)
{
    return address_port(url) != 0;
}

char *address_host(const char *url, struct arena *arena)
{
    if (!address_is_tcp(url))
        return "";

    const char *start = strstr(url, "//") + 2;
    size_t length = (size_t)(strrchr(url, ':') - start);
    bool has_brackets = length >= 2 && start[0] == '[' && start[length - 1] == ']';
    return has_brackets ? arena_copy(arena, start + 1, length - 2)
                        : arena_copy(arena, start, length);
}

bool address_is_loopback(const char *url)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *host = address_host(url, arena);
    struct in_addr number;

    if (text_equal(host, "localhost") || text_equal(host, "::1"))
        return true;
    return inet_pton(AF_INET, host, &number) == 1 && ntohl(number.s_addr) >> 24 == IN_LOOPBACKNET;
}
