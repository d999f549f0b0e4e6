/* The command that runs a file of jobs. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/program.h"
#include "base/text.h"
#include "clients/cli/batch/lines.h"
#include "clients/cli/batch/runner.h"
#include "clients/cli/commands.h"
#include "clients/cli/interrupts.h"

#define WINDOW_USUAL 64
/* Each job has up to three calls open, and a broker takes 4,096 from one connection. */
#define WINDOW_MAX 1024

struct batch_settings {
    char *output;
    bool overwrites;
    uint32_t window;
};

static int input_open(struct invocation *invocation, const char *path, int *ret_fd)
{
    AUTO_FD int fd = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;

    if (fd < 0 || fstat(fd, &facts) < 0)
        return error_set_file(&invocation->error, "read", path, -errno);
    if (S_ISDIR(facts.st_mode))
        return error_set_file(&invocation->error, "read", path, -EISDIR);

    *ret_fd = TAKE_FD(fd);
    return 0;
}

static int output_open(struct invocation *invocation, int input_fd, int *ret_fd)
{
    const struct batch_settings *settings = invocation->settings;
    const char *path = settings->output;
    struct stat input;
    struct stat output;

    bool has_content = stat(path, &output) == 0 && S_ISREG(output.st_mode) && output.st_size > 0;
    if (has_content && fstat(input_fd, &input) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino)
        return error_set(&invocation->error, ERROR_INVALID_VALUE, path, "is the file of jobs",
                         "Give the results another name");
    if (has_content && !settings->overwrites)
        return error_set(&invocation->error, ERROR_INVALID_VALUE, path, "exists already",
                         "Give the results another name, or add --overwrite");

    *ret_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
    return *ret_fd < 0 ? error_set_file(&invocation->error, "create", path, -errno) : 0;
}

static int exit_code_of(const struct tally *tally, int status)
{
    if (status != 0)
        return status < 0 ? status : EXIT_SIGNALED(status);
    if (tally->unjudged == 0)
        return EXIT_SUCCESS;
    return tally->denied == tally->unjudged ? EXIT_DENIED : EXIT_SANDGATE;
}

static int batch_run(struct invocation *invocation)
{
    const struct batch_settings *settings = invocation->settings;
    const char *input_name = invocation->operands.items[0];
    bool has_file = settings->output != NULL && !text_equal(settings->output, "-");
    AUTO_FD int input_fd = -1;
    AUTO_FD int file_fd = -1;
    AUTO_FD int interrupt_fd = -1;
    struct tally tally;

    if (settings->window > WINDOW_MAX)
        return invocation_refuse(invocation, "--parallel is out of range", "Give it 1 to 1024");
    if (input_open(invocation, input_name, &input_fd) < 0 || invocation_connect(invocation) < 0 ||
        (has_file && output_open(invocation, input_fd, &file_fd) < 0) ||
        interrupts_open(&interrupt_fd, &invocation->error) < 0)
        return -EINVAL;

    struct runner_settings runner = {
        .connection = invocation->connection,
        .input_name = input_name,
        .input_fd = input_fd,
        .output_name = has_file ? settings->output : "standard output",
        .output_fd = has_file ? file_fd : STDOUT_FILENO,
        .interrupt_fd = interrupt_fd,
        .window = settings->window != 0 ? settings->window : WINDOW_USUAL,
        .tally = &tally,
    };
    tally_init(&tally, lines_count(input_fd), isatty(STDERR_FILENO) && !isatty(runner.output_fd));
    int status = runner_run(&runner, &invocation->error);
    tally_summarize(&tally);
    return exit_code_of(&tally, status);
}

static const struct option batch_options[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct batch_settings, output), "FILE",
     "where the results go (standard output)"},
    {"overwrite", 0, OPTION_FLAG, offsetof(struct batch_settings, overwrites), NULL,
     "replace that file if it exists"},
    {"parallel", 0, OPTION_COUNT, offsetof(struct batch_settings, window), "N",
     "how many jobs are in flight at once (64)"},
    {0},
};

const struct command batch_command = {
    .name = "batch",
    .summary = "run a file of jobs in parallel",
    .usage = "JOBS.jsonl",
    .details =
        "Runs each line of the file (- for stdin) as a job, and writes one line of JSON for each "
        "as\n"
        "it ends. A result has its job's \"id\" and \"line\". A bad line gets the verdict "
        "\"error\",\n"
        "and the rest still run. If no broker is running, one is started for this command alone.\n"
        "\n"
        "Exits with 0 if every job was judged, whether or not its program passed; otherwise with "
        "77\n"
        "if the gate denied the others, or 125.\n"
        "\n"
        "A line looks like this:\n"
        "  {\"id\": \"a\", \"language\": \"python\", \"code\": \"print(input())\", \"stdin\": "
        "\"hi\"}\n",
    .options = {batch_options},
    .settings_size = sizeof(struct batch_settings),
    .operands_min = 1,
    .operands_max = 1,
    .may_start_broker = true,
    .run = batch_run,
};
