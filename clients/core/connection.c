#include "clients/core/connection.h"

#include <limits.h>

#include "base/identifier.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/string_list.h"

#define BROKER "sandgate-broker"
#define EXIT_TIMEOUT_MS 30000
/* A client reconnects for as long as a broker keeps the attached job of a disconnected caller. */
#define RECONNECT_MS 30000

static int private_spawn(struct connection *connection, const struct connection_settings *settings,
                         struct arena *arena)
{
    const char *config = locations_config(settings->locations, arena);
    struct string_list words = {0};
    AUTO_FD int far_fd = -1;

    string_list_add(&words, arena, BROKER);
    string_list_add(&words, arena, "--private");
    string_list_add(&words, arena, "--state=%s", locations_state(settings->locations, arena));
    if (config != NULL)
        string_list_add(&words, arena, "--config=%s", config);
    if (settings->holds_sandboxes)
        string_list_add(&words, arena, "--holding");
    char **argv = string_list_terminate(&words, arena);

    int status = packet_pair(&connection->lifeline_fd, &far_fd);
    return status < 0 ? status : program_spawn(argv, &far_fd, 1, &connection->private_pid);
}

static int private_open(struct connection *connection, const struct connection_settings *settings,
                        struct arena *arena, struct error *error)
{
    char state[PATH_MAX];

    int status = private_spawn(connection, settings, arena);
    if (status < 0)
        return error_set(error, ERROR_START_FAILED, BROKER, strerror(-status));
    if (packet_receive(connection->lifeline_fd, state, sizeof(state), NULL, 0) < 0)
        return error_set(error, ERROR_PRIVATE_BROKER_FAILED, BROKER);

    /* Calls to a private broker are not retried, because it never restarts. */
    struct channel_settings channel = {.url = locations_socket(state, arena)};
    return channel_new(connection->loop, &channel, &connection->channel, error);
}

static int connection_open(struct connection *connection,
                           const struct connection_settings *settings, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct locations *locations = settings->locations;
    const char *named = locations_named_broker(locations);
    const char *state = locations_state(locations, arena);
    char *token = (char *)settings->token;

    if (token == NULL && locations_token(locations, arena, &token, error) < 0)
        return -EINVAL;

    struct channel_settings channel = {
        .url = named != NULL ? named : locations_socket(state, arena),
        .token = token,
        .ca_file = locations_ca_file(locations),
        .retry_ms = RECONNECT_MS,
    };
    int status = channel_new(connection->loop, &channel, &connection->channel, error);
    if (status != -ECONNREFUSED || named != NULL)
        return status;

    /* No private broker is started for a caller with a token, who expects the policy of the broker
     * that issued it. */
    if (!settings->may_start_broker || token != NULL)
        return error_set(error, ERROR_BROKER_NOT_RUNNING, state);
    return private_open(connection, settings, arena, error);
}

int connection_new(const struct connection_settings *settings, struct connection **ret_connection,
                   struct error *error)
{
    AUTO(connection_free) struct connection *connection = memory_new(sizeof(*connection));

    connection->loop = loop_new();
    connection->lifeline_fd = -1;
    int status = connection_open(connection, settings, error);
    if (status < 0)
        return status;

    *ret_connection = TAKE_POINTER(connection);
    return 0;
}

void connection_free(struct connection *connection)
{
    if (connection == NULL)
        return;

    channel_free(connection->channel);
    fd_release(&connection->lifeline_fd);
    if (connection->private_pid > 0)
        program_reap(connection->private_pid, EXIT_TIMEOUT_MS);
    loop_free(connection->loop);
    free(connection);
}

char *connection_random_key(struct arena *arena)
{
    char *key = arena_take(arena, IDENTIFIER_SIZE);

    identifier_new('k', key);
    return key;
}
