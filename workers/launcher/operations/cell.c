#include "workers/launcher/operations/cell.h"

#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/packet.h"

/* The manager takes up to 10 s to give up on interrupting an earlier cell. */
#define IDLE_TIMEOUT_MS 15000

/* The socket is abstract, so it goes with its manager. On an image, each user has its own. */
static int manager_connect(int fd, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s/%u", name, geteuid());
    struct ucred peer;

    if (connect(fd, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return errno_status(-1);
    return peer.uid == geteuid() ? 0 : -EACCES;
}

static bool byte_receive(int fd, int wait_ms, uint8_t *ret_byte)
{
    return fd_await_readable(fd, wait_ms) && recv(fd, ret_byte, 1, 0) == 1;
}

int cell_connect(const PbPlanCell *cell, int *ret_manager_fd)
{
    /* The cell's wall clock has not started, so nothing here may wait without a limit. */
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int status = fd < 0 ? errno_status(fd) : manager_connect(fd, cell->socket_name);
    uint8_t unused = 0;

    if (status < 0)
        return status;
    if (!byte_receive(fd, IDLE_TIMEOUT_MS, &unused))
        return -ECONNRESET;
    *ret_manager_fd = TAKE_FD(fd);
    return 0;
}

static int variables_send(int manager_fd, const struct string_list *variables)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < variables->count; i++)
        status = fd_write_all(manager_fd, variables->items[i], strlen(variables->items[i]) + 1);
    return status;
}

int cell_run(const PbPlanCell *cell, const struct string_list *added_variables, int manager_fd,
             int report_fd)
{
    int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, report_fd};
    char folder[PATH_MAX];
    uint8_t exit_code = 0;

    if (getcwd(folder, sizeof(folder)) == NULL ||
        packet_send(manager_fd, folder, strlen(folder) + 1, fds, COUNT_OF(fds)) < 0 ||
        variables_send(manager_fd, added_variables) < 0 ||
        fd_write_all(manager_fd, cell->request.data, cell->request.len) < 0 ||
        !byte_receive(manager_fd, -1, &exit_code))
        return EXIT_FAILURE;
    return exit_code;
}
