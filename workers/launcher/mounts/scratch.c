#include "workers/launcher/mounts/scratch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "workers/launcher/protocol/protocol.h"

#define SPARE_INODES 1024
#define MEMINFO_NAME "meminfo"

/* The file system is first mounted at the home, and each part is then bound from there. The home's
 * own part comes last, because it hides the others. The first part is only for an image. */
static const struct part {
    const char *name;
    const char *staged_path;
    const char *path;
    mode_t mode;
} parts[] = {
    {"layer", SANDBOX_HOME "/layer", IMAGE_LAYER_PATH, 0700},
    {"tmp", SANDBOX_HOME "/tmp", "/tmp", 01777},
    {"var-tmp", SANDBOX_HOME "/var-tmp", "/var/tmp", 01777},
    {"shm", SANDBOX_HOME "/shm", "/dev/shm", 01777},
    {"home", SANDBOX_HOME "/home", SANDBOX_HOME, 0755},
};

static int number_set(const struct scratch *scratch, const char *name, uint64_t value)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, value);
    return errno_status(fsconfig(scratch->settings_fd, FSCONFIG_SET_STRING, name, text, 0));
}

int scratch_init(struct scratch *scratch, unsigned job_id, bool has_layer)
{
    *scratch = SCRATCH_NONE;
    scratch->has_layer = has_layer;
    scratch->settings_fd = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (scratch->settings_fd < 0 ||
        fsconfig(scratch->settings_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    scratch->mount_fd =
        fsmount(scratch->settings_fd, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (scratch->mount_fd < 0)
        return -errno;

    int status = file_create(scratch->mount_fd, MEMINFO_NAME, 0644, "", 0);
    if (status < 0)
        return status;
    for (size_t i = !has_layer; i < COUNT_OF(parts); i++)
        if (mkdirat(scratch->mount_fd, parts[i].name, parts[i].mode) < 0 ||
            fchownat(scratch->mount_fd, parts[i].name, job_id, job_id, 0) < 0)
            return -errno;
    return has_layer ? errno_status(fchmodat(scratch->mount_fd, "home", IMAGE_HOME_MODE, 0)) : 0;
}

void scratch_done(struct scratch *scratch)
{
    fd_release(&scratch->settings_fd);
    fd_release(&scratch->mount_fd);
}

/* Runtimes such as Node size their heap from /proc/meminfo, so a sandbox has its own. The lines
 * that are zero are there for the programs that require them. */
static int meminfo_write(const struct scratch *scratch, uint64_t limit_bytes, uint64_t host_bytes)
{
    uint64_t kib = MIN(limit_bytes, host_bytes) / KIB;
    AUTO_FREE char *text = string_format(
        "MemTotal: %14" PRIu64 " kB\nMemFree: %15" PRIu64 " kB\nMemAvailable: %10" PRIu64 " kB\n"
        "Buffers:               0 kB\nCached:                0 kB\nSwapCached:            0 kB\n"
        "Active:                0 kB\nInactive:              0 kB\nSwapTotal:             0 kB\n"
        "SwapFree:              0 kB\nShmem:                 0 kB\nSlab:                  0 kB\n"
        "SReclaimable:          0 kB\n",
        kib, kib, kib);

    return file_set(scratch->mount_fd, MEMINFO_NAME, text);
}

static int limits_apply(const struct scratch *scratch, const struct job_limits *limits,
                        uint64_t host_memory_bytes)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t size_bytes = limits->disk_bytes;
    /* The size is two pages more than the limit. One holds /proc/meminfo. The other lets us tell a
     * job that is exactly at its limit from one that is past it. */
    int status = number_set(scratch, "size", size_bytes + 2 * page_bytes);

    if (status == 0)
        status = meminfo_write(scratch, limits->memory_bytes, host_memory_bytes);
    if (status == 0)
        status = number_set(scratch, "nr_inodes", size_bytes / page_bytes + SPARE_INODES);
    if (status < 0)
        return status;
    return errno_status(fsconfig(scratch->settings_fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
}

int scratch_limit(struct scratch *scratch, const struct job_limits *limits,
                  uint64_t host_memory_bytes)
{
    if (scratch->disk_bytes != 0 && scratch->disk_bytes == limits->disk_bytes &&
        scratch->memory_bytes == limits->memory_bytes)
        return 0;

    int status = limits_apply(scratch, limits, host_memory_bytes);
    scratch->disk_bytes = status == 0 ? limits->disk_bytes : 0;
    scratch->memory_bytes = limits->memory_bytes;
    return status;
}

uint64_t scratch_used_bytes(const struct scratch *scratch)
{
    struct statfs facts;

    if (fstatfs(scratch->mount_fd, &facts) < 0)
        return 0;
    return (facts.f_blocks - facts.f_bfree) * (uint64_t)facts.f_bsize;
}

uint64_t scratch_attached_bytes(void)
{
    AUTO_FD int fd = open("/dev/shm", O_PATH | O_CLOEXEC);

    return scratch_used_bytes(&(struct scratch){.mount_fd = fd});
}

bool scratch_is_overfull(const struct scratch *scratch)
{
    struct statfs facts;

    return fstatfs(scratch->mount_fd, &facts) == 0 && (facts.f_bfree == 0 || facts.f_ffree == 0);
}

int scratch_attach(const struct scratch *scratch)
{
    if (move_mount(scratch->mount_fd, "", AT_FDCWD, SANDBOX_HOME, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mount(SANDBOX_HOME "/" MEMINFO_NAME, "/proc/meminfo", NULL, MS_BIND, NULL) < 0)
        return -errno;
    for (size_t i = !scratch->has_layer; i < COUNT_OF(parts); i++)
        if (mount(parts[i].staged_path, parts[i].path, NULL, MS_BIND, NULL) < 0)
            return -errno;
    return 0;
}
