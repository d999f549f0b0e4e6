#include "clients/cli/jobs/job_options.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/cli/jobs/console.h"
#include "clients/cli/jobs/files_in.h"
#include "proto/codec/text_file.h"
#include "proto/model/job.h"
#include "proto/model/language.h"

#define CODE_BYTES_MAX (64 * MIB)
#define AT(member) offsetof(struct job_settings, member)

const struct option job_options[] = {
    {"shell", 0, OPTION_TEXT, AT(shell), "TEXT", "run this text with bash"},
    {"lang", 0, OPTION_TEXT, AT(language), "LANGUAGE",
     "one that 'sandgate languages' lists (FILE - is stdin)"},
    {"tests", 0, OPTION_TEXT, AT(tests), "FILE", "judge Python code with these hidden tests"},
    {"sandbox", 0, OPTION_TEXT, AT(sandbox), "KEY",
     "run in this held sandbox, which is made if it is new"},
    {"session", 0, OPTION_TEXT, AT(session), "NAME",
     "there, keep a shell or a notebook kernel between jobs"},
    {"tty", 't', OPTION_FLAG, AT(has_terminal), NULL, "give the job a terminal"},
    {"file", 0, OPTION_LIST, AT(files), "LOCAL[:PATH]", "send a file or folder; may be repeated"},
    {"fetch", 0, OPTION_LIST, AT(fetch), "PATH", "bring a file or folder back; may be repeated"},
    {"cwd", 0, OPTION_TEXT, AT(cwd), "DIR", "where the job starts (/sandbox)"},
    {"user", 0, OPTION_TEXT, AT(user), "USER[:GROUP]", "on an image, who to be (root)"},
    {"image-user", 0, OPTION_FLAG, AT(image_user), NULL, "be the image's own user"},
    {"image-command", 0, OPTION_FLAG, AT(image_command), NULL,
     "run the image's own entry point and command"},
    {"priority", 0, OPTION_TEXT, AT(priority), "NAME", "interactive (the default) or batch"},
    {"retries", 0, OPTION_COUNT, AT(retries), "N", "run it again if its worker is lost (0)"},
    {"label", 0, OPTION_LIST, AT(labels), "NAME=VALUE", "a note of yours, echoed in the result"},
    {"no-stdin", 'n', OPTION_FLAG, AT(no_stdin), NULL, "do not read standard input"},
    {0},
};

const struct option setting_options[] = {
    {"env", 'e', OPTION_LIST, AT(env), "NAME[=VALUE]", "set a variable, or pass on one of yours"},
    {"image", 0, OPTION_TEXT, AT(image), "NAME", "one from 'sandgate image list', or docker://..."},
    {"runtime", 0, OPTION_LIST, AT(runtimes), "DIR",
     "show a folder such as a venv; only with no configuration"},
    {0},
};

const struct option limit_options[] = {
    {"timeout", 0, OPTION_DURATION, AT(limits.wall_ms), "TIME", "wall time, like 2s or 1.5m"},
    {"cpu-time", 0, OPTION_DURATION, AT(limits.cpu_ms), "TIME", "processor time"},
    {"memory", 0, OPTION_MIB, AT(limits.memory_mib), "SIZE", "memory, like 256M"},
    {"stack", 0, OPTION_MIB, AT(limits.stack_mib), "SIZE", "each process's stack (8M)"},
    {"tasks", 0, OPTION_COUNT, AT(limits.tasks), "N", "processes and threads together"},
    {"cpus", 0, OPTION_NUMBER, AT(limits.cpus), "N", "cores, like 0.5 or 2"},
    {"disk", 0, OPTION_MIB, AT(limits.disk_mib), "SIZE", "writable space (half of the memory)"},
    {"max-output", 0, OPTION_KIB, AT(limits.output_kib), "SIZE",
     "stdout and stderr together (16M)"},
    {"profile", 0, OPTION_TEXT, AT(profile), "NAME", "a profile from the configuration"},
    {"isolation", 0, OPTION_WORD, AT(isolation), "KIND", "gvisor, for a kernel of its own"},
    {"allow-host", 0, OPTION_LIST, AT(allow_hosts), "HOST[:PORT]",
     "let it reach a host, or '*'; only with no configuration"},
    {0},
};

/* Source that is not UTF-8 is sent as it is, because it may declare its own encoding. */
static int code_read(struct invocation *invocation, const char *path, PbJob *job)
{
    struct arena *arena = invocation->arena;
    struct error *error = &invocation->error;
    Bytes code;

    if ((text_equal(path, "-")
             ? text_file_read_fd(STDIN_FILENO, path, CODE_BYTES_MAX, arena, &code, error)
             : text_file_read(path, CODE_BYTES_MAX, arena, &code, error)) < 0)
        return -EINVAL;
    if (text_is_valid(code.data, code.len))
        job->code = (char *)code.data;
    else
        job->code_bytes = code;
    return 0;
}

static int tests_set(struct invocation *invocation, PbJob *job)
{
    const char *path = ((const struct job_settings *)invocation->settings)->tests;
    Bytes text;

    if (path == NULL)
        return 0;
    if (text_file_read(path, CODE_BYTES_MAX, invocation->arena, &text, &invocation->error) < 0)
        return -EINVAL;
    if (text.len == 0 || !text_is_valid(text.data, text.len))
        return error_set(&invocation->error, ERROR_INVALID_VALUE, path, "is empty, or is not UTF-8",
                         "Save the tests there as UTF-8");
    job->test_code = (char *)text.data;
    return 0;
}

static int command_set(struct invocation *invocation, PbJob *job)
{
    const struct job_settings *settings = invocation->settings;
    const struct string_list *operands = &invocation->operands;

    if (settings->shell != NULL && (settings->language != NULL || operands->count > 0))
        return invocation_refuse(invocation, "--shell takes one text, and no other command",
                                 "Put quotes around the whole command");
    if (settings->shell != NULL) {
        job->shell = settings->shell;
        return 0;
    }
    if (operands->count == 0 && (!settings->image_command || settings->language != NULL))
        return invocation_refuse(invocation, "There is nothing to run",
                                 "Give -- PROGRAM, or --shell TEXT, or --lang LANGUAGE FILE");
    if (settings->language == NULL) {
        job->argv = operands->items;
        job->n_argv = operands->count;
        return 0;
    }
    job->language = settings->language;
    job->args = operands->items + 1;
    job->n_args = operands->count - 1;
    return code_read(invocation, operands->items[0], job);
}

/* Sets the job's environment variables. A later one replaces an earlier one with the same name, as
 * in a shell. */
static int variables_set(struct invocation *invocation, PbJob *job)
{
    const struct string_list *given = &((const struct job_settings *)invocation->settings)->env;
    struct arena *arena = invocation->arena;

    for (size_t i = 0; i < given->count; i++) {
        char *value = arena_string(arena, given->items[i]);
        char *name = strsep(&value, "=");

        if (value == NULL && (value = getenv(name)) == NULL)
            return invocation_refuse(invocation,
                                     arena_format(arena, "The variable %s is not set", name),
                                     "Set it, or write --env NAME=VALUE");
        message_map_put(job, "env", name, value, arena);
    }
    return 0;
}

int job_options_put_labels(struct invocation *invocation, const struct string_list *given,
                           void *message)
{
    for (size_t i = 0; i < given->count; i++) {
        char *value = arena_string(invocation->arena, given->items[i]);
        char *name = strsep(&value, "=");

        if (value == NULL)
            return invocation_refuse(invocation, "A label has no value",
                                     "Write --label NAME=VALUE");
        message_map_put(message, "labels", name, value, invocation->arena);
    }
    return 0;
}

static void plain_settings_set(struct job_settings *settings, PbJob *job, struct arena *arena)
{
    settings->limits.base = pb_limits_new(arena)->base;
    job->limits = &settings->limits;
    for (size_t i = 0; i < settings->fetch.count; i++)
        job_add_fetch(job, settings->fetch.items[i], arena);
    job->isolation = text_or_empty(settings->isolation);
    job->allow_hosts = settings->allow_hosts.items;
    job->n_allow_hosts = settings->allow_hosts.count;
    for (size_t i = 0; i < settings->runtimes.count; i++)
        ARENA_APPEND(arena, job->runtimes, job->n_runtimes,
                     path_absolute(settings->runtimes.items[i], NULL, arena));
    job->retries = settings->retries;
    job->cwd = text_or_empty(settings->cwd);
    job->profile = text_or_empty(settings->profile);
    job->image = text_or_empty(settings->image);
    job->user = text_or_empty(settings->user);
    job->image_user = settings->image_user;
    job->image_command = settings->image_command;
    job->priority = text_or_empty(settings->priority);
    job->idempotency_key = text_or_empty(settings->key);
    job->sandbox = text_or_empty(settings->sandbox);
    job->session = text_or_empty(settings->session);
    job->background = settings->is_background;
    job->tty = settings->has_terminal ? console_size(arena) : NULL;
    if (settings->has_terminal && getenv("TERM") != NULL)
        message_map_put(job, "env", "TERM", getenv("TERM"), arena);
}

int job_options_read_settings(struct invocation *invocation, PbJob **ret_job)
{
    struct job_settings *settings = invocation->settings;

    /* An empty --sandbox is refused, so that an unset shell variable cannot send the job to a
     * one-off sandbox. */
    if (settings->sandbox != NULL && text_is_empty(settings->sandbox))
        return invocation_refuse(invocation, "--sandbox is empty",
                                 "Give it a key, or leave it out");

    /* An empty --image or --user is refused too, because it would select the host's programs or
     * root. */
    if ((settings->image != NULL && text_is_empty(settings->image)) ||
        (settings->user != NULL && text_is_empty(settings->user)))
        return invocation_refuse(invocation, "--image or --user is empty",
                                 "Give it a name, or leave it out");

    *ret_job = pb_job_new(invocation->arena);
    plain_settings_set(settings, *ret_job, invocation->arena);
    return variables_set(invocation, *ret_job);
}

int job_options_pack(struct invocation *invocation, bool awaits_stdin,
                     struct submission *ret_submission)
{
    struct job_settings *settings = invocation->settings;
    struct error *error = &invocation->error;
    PbJob *job = NULL;

    if (job_options_read_settings(invocation, &job) < 0 || command_set(invocation, job) < 0 ||
        tests_set(invocation, job) < 0 ||
        job_options_put_labels(invocation, &settings->labels, job) < 0 ||
        submission_init(ret_submission, job, invocation->arena, error) < 0)
        return -EINVAL;

    for (size_t i = 0; i < settings->files.count; i++)
        if (files_in_add(ret_submission, settings->files.items[i], error) < 0)
            return -EINVAL;
    if (settings->no_stdin || settings->tests != NULL ||
        (isatty(STDIN_FILENO) && (awaits_stdin || !settings->has_terminal)))
        return 0;

    /* Unreadable standard input counts as empty, because nohup leaves it open only for writing. */
    int status = submission_set_stdin(ret_submission, STDIN_FILENO, awaits_stdin);
    return status < 0 && status != -EBADF ? error_set_file(error, "read", "standard input", status)
                                          : 0;
}
