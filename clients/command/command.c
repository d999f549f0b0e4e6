#include "clients/command/command.h"

#include "proto/codec/json.h"

int invocation_connect(struct invocation *invocation)
{
    struct connection_settings settings = {
        .locations = &invocation->locations,
        .may_start_broker = invocation->command->may_start_broker,
    };

    if (invocation->connection != NULL)
        return 0;
    return connection_new(&settings, &invocation->connection, &invocation->error);
}

int invocation_call(struct invocation *invocation, enum call_id id, const void *request,
                    struct arena *arena, void *ret_response)
{
    int status = invocation_connect(invocation);
    if (status < 0)
        return status;

    return channel_call_wait(invocation->connection->channel, id, request, arena, ret_response,
                             &invocation->error);
}

void json_print(const void *message)
{
    AUTO_FREE char *line = json_encode(message);

    puts(line);
}
