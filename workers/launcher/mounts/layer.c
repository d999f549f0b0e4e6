#include "workers/launcher/mounts/layer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>

#include "base/file.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/protocol/protocol.h"

/* The skeleton is an overlay layer between the image and the writable layer. It holds our mount
 * points, so they exist and are not symbolic links whatever the image has, and no sandbox has to
 * create them. */
#define SKELETON "/.skeleton"
#define STAGE "/.root"
#define UPPER IMAGE_LAYER_PATH "/upper"
#define WORK IMAGE_LAYER_PATH "/work"

/* In a user namespace, overlayfs can keep its metadata only in user attributes. */
#define OVERLAY_OPTIONS \
    "userxattr,lowerdir=" SKELETON ":" IMAGE_FILES_PATH ",upperdir=" UPPER ",workdir=" WORK

static const char *const carried_paths[] = {"/dev", "/proc", "/tmp", SANDBOX_HOME};

/* `path + 1` drops the leading slash, which makes a path relative. */
static int skeleton_folder_make(const char *path)
{
    AUTO_FREE char *whole = string_format(SKELETON "%s", path);

    return errno_status(mkdir(whole + 1, 0755) < 0 ? -1 : chown(whole + 1, 0, 0));
}

int layer_prepare(void *context)
{
    const char *hosts = &SKELETON "/etc/hosts"[1];

    if (mkdir(&STAGE[1], 0755) < 0 || mkdir(&IMAGE_LAYER_PATH[1], 0755) < 0)
        return errno_status(-1);

    int status = skeleton_folder_make("");
    for (size_t i = 0; status == 0 && i < COUNT_OF(carried_paths); i++)
        status = skeleton_folder_make(carried_paths[i]);
    if (status == 0)
        status = skeleton_folder_make("/etc");
    if (status == 0)
        status = file_create(AT_FDCWD, hosts, 0644, SANDBOX_HOSTS_TEXT, strlen(SANDBOX_HOSTS_TEXT));
    return status < 0 ? status : errno_status(chown(hosts, 0, 0));
}

int layer_enter(const PbLayoutImage *image)
{
    unsigned long flags = image->allows_setuid ? MS_NODEV : MS_NODEV | MS_NOSUID;

    if ((mkdir(UPPER, 0755) < 0 && errno != EEXIST) || (mkdir(WORK, 0700) < 0 && errno != EEXIST) ||
        mount("image", STAGE, "overlay", flags, OVERLAY_OPTIONS) < 0 || chdir(STAGE) < 0)
        return errno_status(-1);

    for (size_t i = 0; i < COUNT_OF(carried_paths); i++)
        if (mount(carried_paths[i], carried_paths[i] + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
            return errno_status(-1);
    return root_switch(NULL);
}
