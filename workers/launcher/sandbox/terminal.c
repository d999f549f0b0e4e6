#include "workers/launcher/sandbox/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/process/pump.h"
#include "workers/launcher/protocol/protocol.h"

/* This many turns copy far more than a terminal can hold. Only a process that the job left running
 * could keep writing for longer. */
#define FLUSH_TURNS_MAX 256

struct terminal {
    int master_fd;
    /* We keep this open, so that the master does not hang up when the job closes its own copy. */
    int slave_fd;
    struct pump input;
    struct pump output;
    bool has_ended_input;
    bool raises_signals;
};

void terminal_free(struct terminal *terminal)
{
    if (terminal == NULL)
        return;

    fd_release(&terminal->master_fd);
    fd_release(&terminal->slave_fd);
    fd_release(&terminal->input.from_fd);
    fd_release(&terminal->output.to_fd);
    free(terminal);
}

static int terminal_open(struct terminal *terminal, int fds[JOB_FD_COUNT])
{
    struct termios modes;

    if (terminal->master_fd < 0 || unlockpt(terminal->master_fd) < 0)
        return errno_status(-1);
    terminal->slave_fd = ioctl(terminal->master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    /* gVisor lacks that request. */
    if (terminal->slave_fd < 0 && errno == ENOTTY)
        terminal->slave_fd = open(ptsname(terminal->master_fd), O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave_fd < 0 || tcgetattr(terminal->slave_fd, &modes) < 0)
        return errno_status(-1);

    modes.c_iflag |= IUTF8;
    if (tcsetattr(terminal->slave_fd, TCSANOW, &modes) < 0 ||
        fcntl(terminal->input.from_fd, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(terminal->output.to_fd, F_SETFL, O_NONBLOCK) < 0)
        return errno_status(-1);

    for (int fd = JOB_FD_STDIN; fd <= JOB_FD_STDERR; fd++) {
        fd_release(&fds[fd]);
        fds[fd] = fcntl(terminal->slave_fd, F_DUPFD_CLOEXEC, 0);
        if (fds[fd] < 0)
            return errno_status(-1);
    }
    return 0;
}

int terminal_new(const struct order *start, int fds[JOB_FD_COUNT], struct terminal **ret_terminal)
{
    struct terminal *terminal = memory_new(sizeof(*terminal));

    terminal->slave_fd = -1;
    terminal->master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    terminal->input.from_fd = TAKE_FD(fds[JOB_FD_STDIN]);
    terminal->input.to_fd = terminal->output.from_fd = terminal->master_fd;
    terminal->output.to_fd = TAKE_FD(fds[JOB_FD_STDOUT]);

    int status = terminal_open(terminal, fds);
    if (status < 0) {
        terminal_free(terminal);
        return status;
    }
    terminal_resize(terminal, start);
    *ret_terminal = terminal;
    return 0;
}

void terminal_wait(const struct terminal *terminal, struct pollfd waited[TERMINAL_WAIT_COUNT])
{
    waited[0] = terminal != NULL ? pump_wait(&terminal->input) : (struct pollfd){.fd = -1};
    waited[1] = terminal != NULL ? pump_wait(&terminal->output) : (struct pollfd){.fd = -1};
}

/* A terminal signals the end of input with Ctrl-D. In the middle of a line, that takes two. */
static void input_end(struct terminal *terminal)
{
    struct pump *input = &terminal->input;
    bool is_mid_line = input->end > 0 && input->buffer[input->end - 1] != '\n';

    terminal->has_ended_input = true;
    input->is_over = false;
    input->start = 0;
    input->end = 1 + is_mid_line;
    memset(input->buffer, CEOF, input->end);
}

void terminal_raise_signals(struct terminal *terminal)
{
    terminal->raises_signals = true;
}

static void foreground_signal(const struct terminal *terminal, int number)
{
    pid_t group = tcgetpgrp(terminal->slave_fd);

    if (group > 1)
        kill(-group, number);
}

/* Takes the characters that stand for signals out of the input that has just been read. */
static void signals_raise(struct terminal *terminal)
{
    struct pump *input = &terminal->input;
    struct termios modes;
    size_t kept = 0;

    if (tcgetattr(terminal->slave_fd, &modes) < 0 || !(modes.c_lflag & ISIG))
        return;
    for (size_t i = 0; i < input->end; i++) {
        cc_t character = (cc_t)input->buffer[i];
        int number = character == modes.c_cc[VINTR]   ? SIGINT
                     : character == modes.c_cc[VQUIT] ? SIGQUIT
                     : character == modes.c_cc[VSUSP] ? SIGTSTP
                                                      : 0;

        if (number != 0 && character != _POSIX_VDISABLE)
            foreground_signal(terminal, number);
        else
            input->buffer[kept++] = input->buffer[i];
    }
    input->end = kept;
}

void terminal_turn(struct terminal *terminal)
{
    if (terminal == NULL)
        return;

    bool reads = terminal->input.start == terminal->input.end;
    if (pump_turn(&terminal->input) && reads && !terminal->input.is_over &&
        terminal->raises_signals)
        signals_raise(terminal);
    pump_turn(&terminal->output);
    if (terminal->input.is_over && !terminal->has_ended_input)
        input_end(terminal);
}

void terminal_resize(const struct terminal *terminal, const struct order *order)
{
    if (terminal != NULL)
        ioctl(terminal->master_fd, TIOCSWINSZ, &(struct winsize){order->rows, order->columns});
    if (terminal != NULL && terminal->raises_signals)
        foreground_signal(terminal, SIGWINCH);
}

bool terminal_flush(struct terminal *terminal, int timeout_ms)
{
    struct pump *output = &terminal->output;

    for (int turn = 0; turn < FLUSH_TURNS_MAX && !output->is_over; turn++) {
        struct pollfd waited = pump_wait(output);

        if (waited.events == POLLOUT && poll(&waited, 1, timeout_ms) == 0)
            return false;
        if (!pump_turn(output) && waited.events == POLLIN)
            break;
    }
    return true;
}
