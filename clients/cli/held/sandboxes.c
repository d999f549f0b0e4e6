/* Each of these commands makes one call on a held sandbox. */
#include <ctype.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/jobs/job_options.h"
#include "clients/command/table.h"
#include "proto/link/address.h"
#include "proto/message.h"

#define JSON_HELP "print the answer as JSON"

struct sandbox_settings {
    char *owner;
    bool all_owners;
    uint32_t kept_count;
    char *name;
    struct string_list dropped_names;
    bool copies;
    bool kills;
    uint32_t lifetime_seconds;
};

/* Sets the request's sandbox and idempotency key, makes the call, and prints the response if --json
 * was given. */
static int sandbox_call(struct invocation *invocation, enum call_id id, void *request,
                        void *ret_response)
{
    void *response = NULL;

    *(char **)message_member(request, "sandbox") = invocation->operands.items[0];
    *(char **)message_member(request, "idempotency_key") = connection_random_key(invocation->arena);
    if (invocation_call(invocation, id, request, invocation->arena, &response) < 0)
        return -EREMOTEIO;

    if (invocation->json)
        json_print(response);
    if (ret_response != NULL)
        *(void **)ret_response = response;
    return EXIT_SUCCESS;
}

/* A checkpoint's name starts with a letter, so it cannot be mistaken for a number. */
static int checkpoint_read(struct invocation *invocation, size_t position, uint32_t *ret_number,
                           char **ret_name)
{
    if (position >= invocation->operands.count)
        return 0;

    char *word = invocation->operands.items[position];
    if (isalpha((unsigned char)word[0]))
        *ret_name = word;
    else if (units_parse_count(word, ret_number) < 0 || *ret_number == 0)
        return invocation_refuse(
            invocation, "That is not a checkpoint",
            "Give its name, or the number that 'sandgate sandbox checkpoint' printed");
    return 0;
}

static int acquire_run(struct invocation *invocation)
{
    PbAcquireRequest *request = pb_acquire_request_new(invocation->arena);
    PbJob *settings = NULL;

    if (job_options_read_settings(invocation, &settings) < 0)
        return -EINVAL;

    request->profile = settings->profile;
    request->isolation = settings->isolation;
    request->image = settings->image;
    request->limits = settings->limits;
    request->runtimes = settings->runtimes;
    request->n_runtimes = settings->n_runtimes;
    request->allow_hosts = settings->allow_hosts;
    request->n_allow_hosts = settings->n_allow_hosts;
    for (size_t i = 0; i < settings->n_env; i++)
        message_map_put(request, "env", settings->env[i]->key, settings->env[i]->value,
                        invocation->arena);
    return sandbox_call(invocation, CALL_ACQUIRE, request, NULL);
}

const struct command sandbox_acquire_command = {
    .name = "sandbox acquire",
    .summary = "make a sandbox that is held between jobs",
    .usage = "KEY",
    .details =
        "Makes the sandbox at once, or finds it. 'sandgate run --sandbox KEY' then runs in it.\n"
        "Memory, tasks, cpus and disk bound all its processes together. The other limits and the\n"
        "variables are defaults, which each job may override. None of them can change later.\n",
    .options = {setting_options, limit_options},
    .settings_size = sizeof(struct job_settings),
    .operands_min = 1,
    .operands_max = 1,
    .json_help = JSON_HELP,
    .run = acquire_run,
};

static const struct option owner_options[] = {
    {"owner", 0, OPTION_TEXT, offsetof(struct sandbox_settings, owner), "NAME",
     "another owner's sandbox; needs the route sandboxes:control_any"},
    {0},
};

static int owned_sandbox_call(struct invocation *invocation, enum call_id id)
{
    const struct sandbox_settings *settings = invocation->settings;
    PbSandboxRequest *request = pb_sandbox_request_new(invocation->arena);

    /* An empty --owner is refused, so that an unset shell variable cannot select the caller's own
     * sandbox. */
    if (settings->owner != NULL && text_is_empty(settings->owner))
        return invocation_refuse(invocation, "The owner is empty",
                                 "Give it as 'sandgate sandbox list --all' shows it");
    request->owner = text_or_empty(settings->owner);
    request->kill = settings->kills;
    return sandbox_call(invocation, id, request, NULL);
}

static int stop_run(struct invocation *invocation)
{
    return owned_sandbox_call(invocation, CALL_STOP);
}

static const struct option stop_options[] = {
    {"kill", 0, OPTION_FLAG, offsetof(struct sandbox_settings, kills), NULL,
     "end the processes even under gVisor"},
    {0},
};

const struct command sandbox_stop_command = {
    .name = "sandbox stop",
    .summary = "end its processes, and keep its files",
    .usage = "KEY",
    .details =
        "Cancels the sandbox's jobs and ends whatever they left running. /sandbox stays, and\n"
        "the next use resumes it. Under gVisor, what they left running is saved and resumed too.\n",
    .options = {stop_options, owner_options},
    .settings_size = sizeof(struct sandbox_settings),
    .operands_min = 1,
    .operands_max = 1,
    .json_help = JSON_HELP,
    .run = stop_run,
};

static int release_run(struct invocation *invocation)
{
    return owned_sandbox_call(invocation, CALL_RELEASE);
}

const struct command sandbox_release_command = {
    .name = "sandbox release",
    .summary = "remove it, with its files and checkpoints",
    .usage = "KEY",
    .details = "Stops the sandbox and removes all that it has. Its key is then free.\n",
    .options = {owner_options},
    .settings_size = sizeof(struct sandbox_settings),
    .operands_min = 1,
    .operands_max = 1,
    .json_help = JSON_HELP,
    .run = release_run,
};

/* Adds a row for a sandbox. The owner column appears only in a listing of everyone's sandboxes. */
static void row_add(struct table *table, const PbSandbox *sandbox, bool shows_owner)
{
    table_add(table, sandbox->sandbox, sandbox->state, sandbox->profile, sandbox->image,
              table_time(sandbox->created_at, table->arena),
              table_time(sandbox->used_at, table->arena), shows_owner ? sandbox->owner : NULL);
}

static int list_run(struct invocation *invocation)
{
    const struct sandbox_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    PbListSandboxesRequest *request = pb_list_sandboxes_request_new(arena);
    PbListSandboxesResponse *page = NULL;
    struct table table = {.arena = arena};

    request->all_owners = settings->all_owners;
    table_add(&table, "SANDBOX", "STATE", "PROFILE", "IMAGE", "CREATED", "USED",
              settings->all_owners ? "OWNER" : NULL);
    do {
        if (invocation_call(invocation, CALL_LIST_SANDBOXES, request, arena, &page) < 0)
            return -EREMOTEIO;
        for (size_t i = 0; i < page->n_sandboxes; i++) {
            const PbSandbox *sandbox = page->sandboxes[i];

            if (invocation->json)
                json_print(sandbox);
            row_add(&table, sandbox, settings->all_owners);
        }
        request->page_token = page->next_page_token;
    } while (!text_is_empty(request->page_token));

    if (!invocation->json)
        table_print(&table);
    return EXIT_SUCCESS;
}

static const struct option list_options[] = {
    {"all", 0, OPTION_FLAG, offsetof(struct sandbox_settings, all_owners), NULL,
     "everyone's sandboxes; needs the route sandboxes:read_any"},
    {0},
};

const struct command sandbox_list_command = {
    .name = "sandbox list",
    .summary = "list your held sandboxes",
    .details = "Lists your held sandboxes, oldest first.\n",
    .options = {list_options},
    .settings_size = sizeof(struct sandbox_settings),
    .json_help = "print JSON Lines",
    .run = list_run,
};

static int checkpoint_run(struct invocation *invocation)
{
    const struct sandbox_settings *settings = invocation->settings;
    PbSandboxRequest *request = pb_sandbox_request_new(invocation->arena);
    PbCheckpointResponse *response = NULL;

    if (settings->name != NULL && text_is_empty(settings->name))
        return invocation_refuse(invocation, "--name is empty", "Give it a name, or leave it out");
    request->keep = settings->kept_count;
    request->name = text_or_empty(settings->name);
    request->drop_names = settings->dropped_names.items;
    request->n_drop_names = settings->dropped_names.count;
    if (sandbox_call(invocation, CALL_CHECKPOINT, request, &response) < 0)
        return -EREMOTEIO;
    if (!text_is_empty(response->processes_not_saved))
        log_line("The checkpoint has the files, but not the processes: %s.",
                 response->processes_not_saved);
    if (!invocation->json && request->n_drop_names == 0)
        printf("%u\n", response->checkpoint);
    return EXIT_SUCCESS;
}

static const struct option checkpoint_options[] = {
    {"keep", 0, OPTION_COUNT, offsetof(struct sandbox_settings, kept_count), "N",
     "keep only the latest N, with this one, to free disk space"},
    {"name", 0, OPTION_TEXT, offsetof(struct sandbox_settings, name), "NAME",
     "name it, so that it is never evicted"},
    {"drop", 0, OPTION_LIST, offsetof(struct sandbox_settings, dropped_names), "NAME",
     "only take that name from a checkpoint; may be repeated"},
    {0},
};

const struct command sandbox_checkpoint_command = {
    .name = "sandbox checkpoint",
    .summary = "save its files, and print the checkpoint's number",
    .usage = "KEY",
    .details =
        "Saves /sandbox as it is. Only what has changed since the last checkpoint is copied.\n"
        "The named ones are kept, and the latest 20 unless bounds.checkpoints says otherwise.\n"
        "Under gVisor, its processes are saved too.\n",
    .options = {checkpoint_options},
    .settings_size = sizeof(struct sandbox_settings),
    .operands_min = 1,
    .operands_max = 1,
    .json_help = JSON_HELP,
    .run = checkpoint_run,
};

static int checkpoints_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    PbListCheckpointsResponse *response = NULL;
    struct table table = {.arena = arena};

    if (sandbox_call(invocation, CALL_LIST_CHECKPOINTS, pb_list_checkpoints_request_new(arena),
                     &response) < 0)
        return -EREMOTEIO;
    table_add(&table, "CHECKPOINT", "NAME", "CREATED", NULL);
    for (size_t i = 0; i < response->n_checkpoints; i++) {
        const PbCheckpointEntry *entry = response->checkpoints[i];

        table_add(&table, arena_format(arena, "%u", entry->checkpoint), entry->name,
                  table_time(entry->created_at, arena), NULL);
    }
    if (!invocation->json)
        table_print(&table);
    return EXIT_SUCCESS;
}

const struct command sandbox_checkpoints_command = {
    .name = "sandbox checkpoints",
    .summary = "list its checkpoints",
    .usage = "KEY",
    .details = "Lists the checkpoints that can be restored, oldest first.\n",
    .operands_min = 1,
    .operands_max = 1,
    .json_help = JSON_HELP,
    .run = checkpoints_run,
};

static int restore_run(struct invocation *invocation)
{
    PbRestoreRequest *request = pb_restore_request_new(invocation->arena);

    if (checkpoint_read(invocation, 1, &request->checkpoint, &request->name) < 0)
        return -EINVAL;
    return sandbox_call(invocation, CALL_RESTORE, request, NULL);
}

const struct command sandbox_restore_command = {
    .name = "sandbox restore",
    .summary = "put its files back as they were at a checkpoint",
    .usage = "KEY [CHECKPOINT]",
    .details = "Ends the sandbox's processes, and makes /sandbox exactly what it was at that\n"
               "checkpoint, or at the latest. Later checkpoints stay. Under gVisor, the processes\n"
               "that were saved with the checkpoint go on.\n",
    .operands_min = 1,
    .operands_max = 2,
    .json_help = JSON_HELP,
    .run = restore_run,
};

static int fork_run(struct invocation *invocation)
{
    PbForkRequest *request = pb_fork_request_new(invocation->arena);

    request->new_sandbox = invocation->operands.items[1];
    request->copy = ((const struct sandbox_settings *)invocation->settings)->copies;
    if (checkpoint_read(invocation, 2, &request->checkpoint, &request->name) < 0)
        return -EINVAL;
    return sandbox_call(invocation, CALL_FORK, request, NULL);
}

static const struct option fork_options[] = {
    {"copy", 0, OPTION_FLAG, offsetof(struct sandbox_settings, copies), NULL,
     "copy the files now, and do not share them until they are written"},
    {0},
};

const struct command sandbox_fork_command = {
    .name = "sandbox fork",
    .summary = "make a new sandbox with a copy of its files",
    .usage = "KEY NEW_KEY [CHECKPOINT]",
    .details = "The new sandbox has the old one's settings, and its files as they were at that\n"
               "checkpoint, or at a new one that is taken now. Under gVisor, it has a copy of the\n"
               "processes too.\n",
    .options = {fork_options},
    .settings_size = sizeof(struct sandbox_settings),
    .operands_min = 2,
    .operands_max = 3,
    .json_help = JSON_HELP,
    .run = fork_run,
};

static int url_run(struct invocation *invocation)
{
    PbCreateUrlRequest *request = pb_create_url_request_new(invocation->arena);
    PbPortUrl *response = NULL;

    request->port = port_parse(invocation->operands.items[1]);
    request->lifetime_seconds =
        ((const struct sandbox_settings *)invocation->settings)->lifetime_seconds;
    if (request->port == 0)
        return invocation_refuse(invocation, "That is not a port", "Write it like 8000");
    if (sandbox_call(invocation, CALL_CREATE_URL, request, &response) < 0)
        return -EREMOTEIO;
    if (!invocation->json)
        puts(response->url);
    return EXIT_SUCCESS;
}

static const struct option url_options[] = {
    {"expires", 0, OPTION_SECONDS, offsetof(struct sandbox_settings, lifetime_seconds), "TIME",
     "how long the URL works (1h)"},
    {0},
};

const struct command sandbox_url_command = {
    .name = "sandbox url",
    .summary = "print a URL for a web server inside it",
    .usage = "KEY PORT",
    .details =
        "Anyone who has the URL can reach that port, until it expires, you lose the right to\n"
        "the sandbox, or the sandbox is released.\n",
    .options = {url_options},
    .settings_size = sizeof(struct sandbox_settings),
    .operands_min = 2,
    .operands_max = 2,
    .json_help = JSON_HELP,
    .run = url_run,
};
