#include "broker/store/files/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"

/* A disk with fewer free inodes counts as full. */
#define INODES_MIN 32

struct name {
    char text[64];
};

static struct name name_of(const char *job_id, enum stream stream)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s.%s", job_id, stream_name(stream));
    return name;
}

static int stream_open(const struct spool *spool, const char *job_id, enum stream stream, int flags)
{
    struct name name = name_of(job_id, stream);

    return openat(spool->folder_fd, name.text, flags | O_CLOEXEC, 0600);
}

int spool_write(const struct spool *spool, const char *job_id, enum stream stream, uint64_t offset,
                Bytes data)
{
    /* A write at offset 0 truncates the file, so that a new attempt does not keep the end of an
     * earlier one's output. */
    AUTO_FD int fd =
        stream_open(spool, job_id, stream, O_WRONLY | O_CREAT | (offset == 0 ? O_TRUNC : 0));

    if (fd < 0 || lseek(fd, (off_t)offset, SEEK_SET) < 0)
        return errno_status(-1);
    return fd_write_all(fd, data.data, data.len);
}

void spool_discard(const struct spool *spool, const char *job_id, enum stream stream, uint64_t end)
{
    AUTO_FD int fd = stream_open(spool, job_id, stream, O_WRONLY);

    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)end);
}

int spool_read(const struct spool *spool, const char *job_id, enum stream stream, uint64_t offset,
               size_t size, struct arena *arena, Bytes *ret_data)
{
    AUTO_FD int fd = stream_open(spool, job_id, stream, O_RDONLY);
    void *data = arena_take_raw(arena, size);
    ssize_t got = fd < 0 ? fd : pread(fd, data, size, (off_t)offset);

    if (got < 0)
        return errno_status(got);
    if ((size_t)got < size)
        return -ENODATA;
    *ret_data = bytes_of(data, size);
    return 0;
}

uint64_t spool_size(const struct spool *spool, const char *job_id, enum stream stream)
{
    struct name name = name_of(job_id, stream);
    struct stat facts;

    return fstatat(spool->folder_fd, name.text, &facts, 0) == 0 ? (uint64_t)facts.st_size : 0;
}

uint64_t spool_room(const struct spool *spool)
{
    struct statfs facts;

    if (fstatfs(spool->folder_fd, &facts) < 0 || facts.f_blocks == 0)
        return UINT64_MAX;
    if (facts.f_files != 0 && facts.f_ffree < INODES_MIN)
        return 0;
    return facts.f_bavail * (uint64_t)facts.f_bsize;
}

void spool_clear(const struct spool *spool)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char **names = NULL;
    size_t count = 0;

    folder_list(spool->folder_fd, ".", arena, SIZE_MAX, &names, &count);
    for (size_t i = 0; i < count; i++)
        unlinkat(spool->folder_fd, names[i], 0);
}

int spool_flush(const struct spool *spool, const char *job_id)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        AUTO_FD int fd = stream_open(spool, job_id, stream, O_RDONLY);
        if (fd < 0 ? errno != ENOENT : fdatasync(fd) < 0)
            return errno_status(-1);
    }
    return errno_status(fsync(spool->folder_fd));
}

void spool_remove(const struct spool *spool, const char *job_id, enum stream first, enum stream end)
{
    for (enum stream stream = first; stream < end; stream++) {
        struct name name = name_of(job_id, stream);
        unlinkat(spool->folder_fd, name.text, 0);
    }
}
