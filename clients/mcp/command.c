/* This command serves MCP. */
#include "clients/command/command.h"
#include "base/identifier.h"
#include "base/text.h"
#include "clients/command/interrupts.h"
#include "clients/mcp/server.h"

struct mcp_settings {
    char *sandbox;
    char *profile;
    char *image;
};

static char *sandbox_key_generate(struct arena *arena)
{
    char random[IDENTIFIER_SIZE / 2];

    identifier_random(random, sizeof(random));
    return arena_format(arena, "mcp-%s", random);
}

static int mcp_run(struct invocation *invocation)
{
    const struct mcp_settings *settings = invocation->settings;
    bool owns_sandbox = settings->sandbox == NULL;
    /* A private broker is started only for a temporary sandbox, because a named sandbox would be
     * lost when that broker stops. */
    struct connection_settings way = {
        .locations = &invocation->locations,
        .may_start_broker = owns_sandbox,
        .holds_sandboxes = true,
    };
    AUTO_FD int interrupt_fd = -1;

    /* An empty key is refused, because each job would get a new sandbox. */
    if (!owns_sandbox && text_is_empty(settings->sandbox))
        return invocation_refuse(invocation, "--sandbox is empty",
                                 "Give it a key, or leave it out");
    if (connection_new(&way, &invocation->connection, &invocation->error) < 0 ||
        interrupts_open(&interrupt_fd, &invocation->error) < 0)
        return -ENOTCONN;

    struct mcp_server server = {
        .connection = invocation->connection,
        .sandbox = owns_sandbox ? sandbox_key_generate(invocation->arena) : settings->sandbox,
        .profile = text_or_empty(settings->profile),
        .image = text_or_empty(settings->image),
        .owns_sandbox = owns_sandbox,
    };
    mcp_server_run(&server, interrupt_fd);
    return server.interrupt != 0 ? EXIT_SIGNALED(server.interrupt) : EXIT_SUCCESS;
}

static const struct option mcp_options[] = {
    {"sandbox", 0, OPTION_TEXT, offsetof(struct mcp_settings, sandbox), "KEY",
     "work in this held sandbox, and leave it there at exit"},
    {"profile", 0, OPTION_TEXT, offsetof(struct mcp_settings, profile), "NAME",
     "the profile of the sandbox"},
    {"image", 0, OPTION_TEXT, offsetof(struct mcp_settings, image), "NAME",
     "the container image of the sandbox"},
    {0},
};

const struct command mcp_command = {
    .name = "mcp",
    .summary = "give an agent a sandbox, as an MCP server",
    .details =
        "Serves the Model Context Protocol on standard input and output, with tools to run\n"
        "commands and code and to work on files. It offers only those that your role may use.\n"
        "\n"
        "The tools share one sandbox, which is removed at exit unless --sandbox names it.\n"
        "Without --sandbox, if no broker is running, one is started for this command alone.\n"
        "\n"
        "Example, in an MCP client's settings:\n"
        "  {\"mcpServers\": {\"sandgate\": {\"command\": \"sandgate\", \"args\": [\"mcp\"]}}}\n",
    .options = {mcp_options},
    .settings_size = sizeof(struct mcp_settings),
    .run = mcp_run,
};
