#include "clients/library/client.h"

#include "base/memory.h"
#include "base/text.h"
#include "proto/codec/json.h"

const char *sandgate_version(void)
{
    return SANDGATE_VERSION;
}

struct sandgate *sandgate_new(void)
{
    return memory_new(sizeof(struct sandgate));
}

void sandgate_free(struct sandgate *client)
{
    if (client == NULL)
        return;

    connection_free(client->connection);
    free(client->locations.broker);
    free(client->locations.state);
    free(client->locations.token_file);
    free(client->locations.ca_file);
    free(client->token);
    free(client);
}

int sandgate_set(struct sandgate *client, const char *name, const char *value)
{
    const struct {
        const char *name;
        char **slot;
    } settings[] = {
        {"broker", &client->locations.broker},         {"ca-file", &client->locations.ca_file},
        {"state", &client->locations.state},           {"token", &client->token},
        {"token-file", &client->locations.token_file},
    };

    /* An empty value is refused, because an empty token would mean calling as the user who runs
     * this process. */
    if (text_is_empty(value))
        return error_set(&client->error, ERROR_INVALID_VALUE, name, "is empty", "Give it a value");

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (text_equal(name, settings[i].name)) {
            free(*settings[i].slot);
            *settings[i].slot = string_copy(value);
            connection_free(TAKE_POINTER(client->connection));
            return 0;
        }
    }
    return error_set(&client->error, ERROR_INVALID_VALUE, name, "is not a setting",
                     "Use broker, ca-file, state, token or token-file");
}

int client_connect(struct sandgate *client)
{
    struct connection_settings settings = {&client->locations, client->token};

    if (client->connection != NULL)
        return 0;
    return connection_new(&settings, &client->connection, &client->error);
}

int client_failure(struct sandgate *client)
{
    error_translate(&client->error);
    if (client->error.retryable)
        return -EAGAIN;
    return error_is_denial(&client->error) ? -EACCES : -EINVAL;
}

/* Gives a request an idempotency key if it has none. The channel repeats a call whose connection
 * broke, which is safe only with a key. */
static void key_supply(void *request, struct arena *arena)
{
    char **key = message_member(request, "idempotency_key");

    if (key != NULL && text_is_empty(*key))
        *key = connection_random_key(arena);
}

int sandgate_call(struct sandgate *client, const char *method, const char *request_json,
                  char **ret_response_json)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct error *error = &client->error;
    void *request = NULL;
    void *response = NULL;
    enum call_id id;

    if (call_id_find(method, &id, error) < 0 ||
        json_decode(arena, call_type_of(id)->request, request_json, strlen(request_json), &request,
                    error) < 0 ||
        client_connect(client) < 0)
        return client_failure(client);

    key_supply(request, arena);
    if (channel_call_wait(client->connection->channel, id, request, arena, &response, error) < 0)
        return client_failure(client);

    *ret_response_json = json_encode(response);
    return 0;
}

const char *sandgate_error_code(const struct sandgate *client)
{
    return client->error.code;
}

const char *sandgate_error_category(const struct sandgate *client)
{
    return client->error.category;
}

const char *sandgate_error_target(const struct sandgate *client)
{
    return client->error.target;
}

const char *sandgate_error_message(const struct sandgate *client)
{
    return client->error.message;
}

const char *sandgate_error_resolution(const struct sandgate *client)
{
    return client->error.resolution;
}

int sandgate_error_retry_after_ms(const struct sandgate *client)
{
    return client->error.retryable ? (int)client->error.retry_after_ms : -1;
}
