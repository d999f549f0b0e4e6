#include "broker/store/files/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/identifier.h"
#include "proto/options/locations.h"

#define PRIVATE_MODE 0700

static int folders_make(const char *path, const char *spool)
{
    int status = locations_state_make(path);
    return status < 0 ? status : folder_make(AT_FDCWD, spool, PRIVATE_MODE);
}

/* Any other user who could write to the folder could add tokens, or replace the socket to steal
 * them. */
static int ownership_check(const char *path, struct error *error)
{
    struct stat facts;

    if (stat(path, &facts) < 0)
        return error_set_file(error, "use the state folder", path, -errno);
    if ((facts.st_uid != geteuid() && facts.st_uid != 0) || (facts.st_mode & S_IWOTH))
        return error_set(error, ERROR_INVALID_VALUE, path,
                         "belongs to another user, or anyone can write to it",
                         "Give --state a folder that only you can write to");
    return 0;
}

int state_folder_take(const char *path, int *ret_lock_fd, struct spool *ret_spool,
                      struct error *error)
{
    AUTO_FREE char *data = string_format("%s/data", path);
    AUTO_FREE char *spool = string_format("%s/spool", data);
    AUTO_FREE char *lock = string_format("%s/lock", data);

    if (access(path, F_OK) == 0 && ownership_check(path, error) < 0)
        return -EPERM;
    int status = folders_make(path, spool);
    if (status < 0)
        return error_set_file(error, "create the state folder", path, status);
    if (ownership_check(data, error) < 0)
        return -EPERM;

    /* The lock is taken before the broker listens, because listening replaces any socket in the
     * folder. */
    AUTO_FD int lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd < 0)
        return error_set_file(error, "open", lock, -errno);
    if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? error_set(error, ERROR_BROKER_ALREADY_RUNNING, path)
                                    : error_set_file(error, "lock", lock, -errno);

    int spool_fd = open(spool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool_fd < 0)
        return error_set_file(error, "open", spool, -errno);
    ret_spool->folder_fd = spool_fd;
    *ret_lock_fd = TAKE_FD(lock_fd);
    return 0;
}

char *state_folder_database(const char *path, struct arena *arena)
{
    return arena_format(arena, "%s/data/sandgate.db", path);
}

int state_folder_succeed(const char *path, const char *broker_id,
                         struct node_identity *ret_node_identity)
{
    AUTO_FREE char *file = string_format("%s/data/lineage", path);
    char text[128] = "";

    *ret_node_identity = (struct node_identity){0};
    if (file_peek(AT_FDCWD, file, text, sizeof(text)) < 0 ||
        sscanf(text, "1 %31s %31s", ret_node_identity->sandbox_store_id,
               ret_node_identity->previous_id) != 2)
        identifier_new('h', ret_node_identity->sandbox_store_id);
    snprintf(text, sizeof(text), "1 %s %s\n", ret_node_identity->sandbox_store_id, broker_id);
    return file_replace(file, 0600, text, strlen(text));
}

const char *file_system_if_remote(unsigned long type)
{
    static const struct {
        uint32_t type;
        const char *name;
    } remotes[] = {
        {0x6969, "NFS"},        {0x517b, "SMB"},        {0xff534d42, "SMB"},
        {0xfe534d42, "SMB"},    {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
        {0x00c36400, "CephFS"}, {0x19830326, "BeeGFS"}, {0x5346414f, "AFS"},
        {0x6b414653, "AFS"},    {0x01021997, "9P"},     {0xaad7aaea, "PanFS"},
    };

    for (size_t i = 0; i < COUNT_OF(remotes); i++)
        if (remotes[i].type == (uint32_t)type)
            return remotes[i].name;
    return NULL;
}

int state_folder_check_local(const char *path, struct error *error)
{
    AUTO_FREE char *data = string_format("%s/data", path);
    struct statfs facts;
    const char *name =
        statfs(data, &facts) == 0 ? file_system_if_remote((unsigned long)facts.f_type) : NULL;

    return name == NULL ? 0 : error_set(error, ERROR_STORE_REMOTE, path, name);
}
