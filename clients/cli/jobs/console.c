#include "clients/cli/jobs/console.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

/* A resize is retried after this long, because a job that has not started cannot receive it. */
#define RETRY_MS 200

struct console {
    struct connection *connection;
    const struct tracker *tracker;
    struct termios modes;
    bool is_raw;
    struct event *resized;
    struct event *retry;
    struct channel_call *call;
};

PbTerminal *console_size(struct arena *arena)
{
    PbTerminal *terminal = pb_terminal_new(arena);
    struct winsize size = {0};

    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    terminal->rows = size.ws_row;
    terminal->columns = size.ws_col;
    return terminal;
}

static void on_told(void *context, void *response, const struct error *error)
{
    if (error != NULL && error_is(error, ERROR_JOB_NOT_RUNNING))
        timer_start(((struct console *)context)->retry, RETRY_MS);
}

static void on_resized(int number, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct console *console = context;
    PbResizeRequest *request = pb_resize_request_new(arena);

    request->job_id = (char *)tracker_job_id(console->tracker);
    request->tty = console_size(arena);
    channel_abandon(&console->call);
    if (request->job_id == NULL)
        timer_start(console->retry, RETRY_MS);
    else
        channel_call(console->connection->channel, CALL_RESIZE, request, on_told, console,
                     &console->call);
}

struct console *console_new(struct connection *connection, const struct tracker *tracker)
{
    struct console *console = memory_new(sizeof(*console));

    console->connection = connection;
    console->tracker = tracker;
    console->resized = loop_signal(connection->loop, SIGWINCH, on_resized, console);
    console->retry = timer_new(connection->loop, on_resized, console);

    if (tcgetattr(STDIN_FILENO, &console->modes) == 0) {
        struct termios raw = console->modes;

        cfmakeraw(&raw);
        console->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    return console;
}

void console_free(struct console *console)
{
    if (console == NULL)
        return;

    if (console->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &console->modes);
    channel_abandon(&console->call);
    loop_forget(&console->resized);
    loop_forget(&console->retry);
    free(console);
}
