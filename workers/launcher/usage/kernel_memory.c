#include "workers/launcher/usage/kernel_memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define SEMAPHORE_BYTES 64
#define MESSAGE_HEADER_BYTES 64
#define SOCKET_BUFFER_BYTES (256 * KIB)
#define SOCKETS_UNCOUNTED 24
#define TABLE_BYTES_MAX (64 * MIB)
/* These are columns of /proc/net/protocols and /proc/net/tcp, counted from zero. */
#define COLUMN_SOCKETS 2
#define COLUMN_QUEUES 4

static uint64_t system_v_bytes(void)
{
    struct shm_info memory = {0};
    struct msginfo queues = {0};
    struct seminfo semaphores = {0};

    shmctl(0, SHM_INFO, (struct shmid_ds *)(void *)&memory);
    msgctl(0, MSG_INFO, (struct msqid_ds *)(void *)&queues);
    semctl(0, 0, SEM_INFO, &semaphores);
    return (memory.shm_rss + memory.shm_swp) * (uint64_t)getpagesize() + (uint64_t)queues.msgtql +
           (uint64_t)queues.msgmap * MESSAGE_HEADER_BYTES +
           (uint64_t)semaphores.semaem * SEMAPHORE_BYTES;
}

static const char *column_find(const char *line, int position)
{
    line += strspn(line, " ");
    for (int i = 0; i < position; i++) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

static char *table_read(const char *name, struct arena *arena)
{
    char *text = NULL;

    file_read(AT_FDCWD, arena_format(arena, "/proc/self/net/%s", name), arena, TABLE_BYTES_MAX,
              &text, NULL);
    /* The first line has the columns' names. */
    strsep(&text, "\n");
    return text;
}

/* Each socket's two queues are written as SENT:RECEIVED, in hexadecimal. */
static uint64_t queued_bytes(const char *table, struct arena *arena)
{
    char *rest = table_read(table, arena);
    uint64_t total = 0;

    for (const char *line; !text_is_empty(line = strsep(&rest, "\n"));) {
        char *end = NULL;

        total += strtoull(column_find(line, COLUMN_QUEUES), &end, 16);
        total += *end == ':' ? strtoull(end + 1, NULL, 16) : 0;
    }
    return total;
}

/* A table of sockets is slow to read, so it is read only if its protocol is in use. */
static uint64_t socket_bytes(void)
{
    static const char *const tables[][2] = {
        {"TCP ", "tcp"}, {"TCPv6 ", "tcp6"}, {"UDP ", "udp"}, {"UDPv6 ", "udp6"}};
    AUTO_ARENA struct arena *arena = arena_new();
    char *rest = table_read("protocols", arena);
    uint64_t unseen_count = 0;
    uint64_t total = 0;

    for (const char *line; !text_is_empty(line = strsep(&rest, "\n"));) {
        uint64_t count = strtoull(column_find(line, COLUMN_SOCKETS), NULL, 10);
        size_t i = 0;

        while (i < COUNT_OF(tables) && !text_starts_with(line, tables[i][0]))
            i++;
        if (i == COUNT_OF(tables))
            unseen_count += count;
        else if (count > 0)
            total += queued_bytes(tables[i][1], arena);
    }
    return unseen_count > SOCKETS_UNCOUNTED
               ? total + (unseen_count - SOCKETS_UNCOUNTED) * SOCKET_BUFFER_BYTES
               : total;
}

uint64_t kernel_memory_bytes(void)
{
    return system_v_bytes() + socket_bytes();
}
