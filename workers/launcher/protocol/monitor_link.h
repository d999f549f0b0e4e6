/* monitor_link.h: Defines the messages that executors and the archiver exchange with a held
 * sandbox's monitor.
 *
 * For each job, its executor sends a request with a new socket. The monitor answers on that socket
 * with START, and then sends notices until the executor shuts its end down. It checks the disk once
 * more, and closes the socket.
 *
 * The archiver connects to the socket MONITOR_SOCKET_NAME in the sandbox's folder, and sends its
 * purpose. It gets one notice once the sandbox is paused, and the pause ends when it hangs up. The
 * worker suspends a sandbox in the same way, but gets no notice. */
#pragma once
#include <sys/types.h>
#include <sys/un.h>

#include "workers/launcher/protocol/protocol.h"

#define MONITOR_SOCKET_NAME "monitor.sock"

enum monitor_purpose {
    MONITOR_ARCHIVING,
    MONITOR_SUSPENDING,
    MONITOR_SAVING,  /* Like the first, and a sandbox that can stages a memory image too. */
    MONITOR_FORKING, /* Like that, and more forks may follow. */
};

struct monitor_request {
    pid_t executor_pid; /* As seen inside the sandbox. */
    uint64_t write_bytes;
    bool writes_only_that;
};

struct monitor_notice {
    enum {
        NOTICE_START,
        NOTICE_PAUSED,
        NOTICE_CONTINUED,
        NOTICE_OVER_QUOTA, /* This job took the sandbox over its quota. */
    } kind;
    int64_t at_us;
    struct disk_status disk; /* Comes with START. */
};

/* One job's connection to the monitor. */
struct monitor_link {
    int fd;
    int64_t paused_since_us; /* 0 unless the job is paused. */
    int64_t paused_us;
    bool is_over_quota;
};

#define MONITOR_LINK_NONE ((struct monitor_link){.fd = -1})

/* Asks the monitor for leave to start a job. This blocks while the sandbox is paused. */
int monitor_link_open(struct monitor_link *link, int monitor_fd, const struct order *order,
                      struct disk_status *ret_disk);

/* Reads the notices that have come. This function and the next two do nothing for
 * MONITOR_LINK_NONE. */
void monitor_link_receive(struct monitor_link *link);

/* Waits for the monitor's last check of the disk, and closes the link. */
void monitor_link_finish(struct monitor_link *link);

int64_t monitor_link_paused_us(const struct monitor_link *link, int64_t now_us);

/* Returns the address of the monitor's socket in that folder. */
struct sockaddr_un monitor_address(int folder_fd);

/* Waits for any checkpoint or restore of the sandbox to end, and then listens on that socket. */
int monitor_listen(int folder_fd, int *ret_fd);

/* Pauses the sandbox until the descriptor is closed. The descriptor is -1 if the sandbox is not
 * running. The caller must have locked the folder, which keeps a stopped sandbox from starting. */
int monitor_pause_sandbox(int folder_fd, enum monitor_purpose purpose, int *ret_fd);

/* Has a running sandbox's processes suspended until the descriptor is closed. This does not block.
 * Unlike a pause, a suspension may be long, so the monitor goes on with its work. */
int monitor_suspend_sandbox(int folder_fd, int *ret_fd);
