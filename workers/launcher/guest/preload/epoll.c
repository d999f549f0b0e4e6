/* Notes what a program adds to its epoll sets, since the kernel does not tell, and carries out a
 * process's part of detaching.h. It calls only functions that every release of the C library has.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "workers/launcher/guest/preload/detaching.h"
#include "workers/launcher/guest/preload/symbols.h"

#define FDS_MAX 65536
#define SETS_FOR_EACH_FD 2
#define PAUSE_NS 2000000

/* A closed descriptor leaves its entry behind. The kernel then refuses to remove it from the set.
 */
struct entry {
    bool is_used;
    int set_fd;
    struct epoll_event event;
    ino_t detached_inode; /* 0 unless it has been taken out. */
};

static struct entry entries[FDS_MAX][SETS_FOR_EACH_FD];
static atomic_int fd_end;
static atomic_bool has_missed_entry;
static atomic_bool has_handler;
static atomic_bool is_detaching;
static atomic_int calls_under_way;

static void pause_briefly(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

static bool path_exists(const char *path)
{
    return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

/* Returns 0 unless the descriptor is a socket of the Internet's families. */
static ino_t socket_inode(int fd)
{
    struct stat facts;
    int family = 0;

    syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)});
    if ((family != AF_INET && family != AF_INET6) || syscall(SYS_fstat, fd, &facts) < 0)
        return 0;
    return facts.st_ino;
}

/* A one-shot entry cannot be put back, because nobody knows whether it has fired. */
static bool sockets_detach(void)
{
    for (int fd = 0; fd < fd_end; fd++) {
        for (struct entry *entry = entries[fd]; entry < entries[fd] + SETS_FOR_EACH_FD; entry++) {
            ino_t inode = entry->is_used ? socket_inode(fd) : 0;

            if (inode != 0 && (entry->event.events & EPOLLONESHOT))
                return false;
            if (inode != 0 && syscall(SYS_epoll_ctl, entry->set_fd, EPOLL_CTL_DEL, fd, NULL) == 0)
                entry->detached_inode = inode;
        }
    }
    return true;
}

/* Another thread may have closed a socket meanwhile. */
static void sockets_attach(void)
{
    for (int fd = 0; fd < fd_end; fd++) {
        for (struct entry *entry = entries[fd]; entry < entries[fd] + SETS_FOR_EACH_FD; entry++) {
            if (entry->detached_inode != 0 && entry->detached_inode == socket_inode(fd))
                syscall(SYS_epoll_ctl, entry->set_fd, EPOLL_CTL_ADD, fd, &entry->event);
            entry->detached_inode = 0;
        }
    }
}

/* It waits on its own answer, because the agent may be asking again by the time that it looks. */
static void answer_and_wait(int number)
{
    char path[] = DETACHING_PATH "/0000000000";
    char *digit = path + sizeof(path) - 1;

    for (; number > 0; number /= 10)
        *--digit = (char)('0' + number % 10);
    syscall(SYS_mkdirat, AT_FDCWD, path, 0);
    while (path_exists(path))
        pause_briefly();
}

/* If a set is being changed just now, this does nothing, and the agent asks again. */
static void on_signal(int number, siginfo_t *facts, void *context)
{
    int saved_errno = errno;

    if (!has_missed_entry && path_exists(DETACHING_PATH) && !atomic_exchange(&is_detaching, true)) {
        if (calls_under_way == 0 && sockets_detach())
            answer_and_wait(facts->si_value.sival_int);
        sockets_attach();
        is_detaching = false;
    }
    errno = saved_errno;
}

/* A program's own handler is left in place. */
static void handler_install(void)
{
    static struct sigaction action;

    if (atomic_exchange(&has_handler, true) || sigaction(DETACHING_SIGNAL, NULL, &action) < 0 ||
        action.sa_handler != SIG_DFL)
        return;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_RESTART | SA_SIGINFO;
    sigfillset(&action.sa_mask);
    sigaction(DETACHING_SIGNAL, &action, NULL);
}

/* An entry that the kernel no longer has can be used again. */
static bool entry_is_live(const struct entry *entry, int fd)
{
    struct epoll_event event = entry->event;

    return entry->is_used && socket_inode(fd) != 0 &&
           ((event.events & (EPOLLONESHOT | EPOLLEXCLUSIVE)) ||
            syscall(SYS_epoll_ctl, entry->set_fd, EPOLL_CTL_MOD, fd, &event) == 0);
}

static struct entry *entry_find(int set_fd, int fd)
{
    if (fd >= FDS_MAX)
        return NULL;
    for (struct entry *entry = entries[fd]; entry < entries[fd] + SETS_FOR_EACH_FD; entry++)
        if (entry->is_used && entry->set_fd == set_fd)
            return entry;
    for (struct entry *entry = entries[fd]; entry < entries[fd] + SETS_FOR_EACH_FD; entry++)
        if (!entry_is_live(entry, fd))
            return entry;
    return NULL;
}

static void change_note(int set_fd, int operation, int fd, const struct epoll_event *event)
{
    struct entry *entry = entry_find(set_fd, fd);

    if (entry == NULL) {
        has_missed_entry = true;
        return;
    }
    entry->is_used = operation != EPOLL_CTL_DEL;
    entry->set_fd = set_fd;
    if (entry->is_used)
        entry->event = *event;
    for (int end = fd_end; end <= fd && !atomic_compare_exchange_weak(&fd_end, &end, fd + 1);)
        continue;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int epoll_ctl(int set_fd, int operation, int fd, struct epoll_event *event)
{
    int saved_errno = errno;

    handler_install();
    for (calls_under_way++; is_detaching; calls_under_way++) {
        calls_under_way--;
        pause_briefly();
    }

    int result = (int)syscall(SYS_epoll_ctl, set_fd, operation, fd, event);
    if (result == 0) {
        change_note(set_fd, operation, fd, event);
        errno = saved_errno;
    }
    calls_under_way--;
    return result;
}

/* The handler is there as soon as the process has a set, even an empty one. */
EXPORTED int epoll_create1(int flags)
{
    int fd = (int)syscall(SYS_epoll_create1, flags);

    handler_install();
    if (fd >= 0)
        syscall(SYS_fcntl, fd, F_SETFL, DETACHING_SET_MARK);
    return fd;
}

EXPORTED int epoll_create(int size)
{
    if (size > 0)
        return epoll_create1(0);
    errno = EINVAL;
    return -1;
}
