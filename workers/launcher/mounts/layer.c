#include "workers/launcher/mounts/layer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/string_list.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/protocol/protocol.h"

/* The skeleton is an overlay layer between the image and the writable layer. It holds our mount
 * points, so they exist and are not symbolic links whatever the image has, and no sandbox has to
 * create them. */
#define SKELETON "/.skeleton"
/* This folder has a link to each lower layer, named by its position. The options of a mount must
 * fit in one page, which the layers' own paths would not. */
#define LINKS "/.l"
#define STAGE "/.root"
#define UPPER IMAGE_LAYER_PATH "/upper"
#define WORK IMAGE_LAYER_PATH "/work"

static const struct {
    const char *path;
    mode_t mode;
} skeleton_folders[] = {
    {"", 0755},
    {"/dev", 0755},
    {"/proc", 0755},
    {"/tmp", 01777},
    {SANDBOX_HOME, IMAGE_HOME_MODE},
    {"/etc", 0755},
};

static const char *const host_paths[] = {"/etc", SANDBOX_RUNTIME_PATHS};

/* `path + 1` drops the leading slash, which makes a path relative. */
static int skeleton_folder_make(const char *path, mode_t mode)
{
    AUTO_FREE char *whole = string_format(SKELETON "%s", path);
    int status = folder_make(AT_FDCWD, whole + 1, 0755);

    return status < 0 ? status
                      : errno_status(chown(whole + 1, 0, 0) < 0 ? -1 : chmod(whole + 1, mode));
}

/* Each of the host's paths is a folder to mount on, a link into /usr, or absent. */
static int host_path_prepare(const char *path)
{
    AUTO_FREE char *whole = string_format(SKELETON "%s", path);
    char target[PATH_MAX] = "";

    if (readlink(path + 1, target, sizeof(target) - 1) > 0)
        return errno_status(symlink(target, whole + 1));
    return errno == ENOENT ? 0 : skeleton_folder_make(path, 0755);
}

static int skeleton_make(const PbLayoutImage *image)
{
    const char *hosts = &SKELETON "/etc/hosts"[1];
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(skeleton_folders); i++)
        status = skeleton_folder_make(skeleton_folders[i].path, skeleton_folders[i].mode);
    for (size_t i = 0; status == 0 && image->uses_host_programs && i < COUNT_OF(host_paths); i++)
        status = host_path_prepare(host_paths[i]);
    if (status == 0 && image->uses_host_programs)
        status = skeleton_folder_make("/var/tmp", 01777);
    if (status == 0)
        status = file_create(AT_FDCWD, hosts, 0644, SANDBOX_HOSTS_TEXT, strlen(SANDBOX_HOSTS_TEXT));
    return status < 0 ? status : errno_status(chown(hosts, 0, 0));
}

static size_t lower_count(const PbLayoutImage *image)
{
    return image->n_layers + 1 + image->n_bases;
}

static const char *lower_path(const PbLayoutImage *image, size_t position)
{
    if (position < image->n_layers)
        return image->layers[position];
    return position == image->n_layers ? SKELETON : image->bases[position - image->n_layers - 1];
}

int layer_prepare(const PbLayout *layout)
{
    const PbLayoutImage *image = layout->image;

    if (mkdir(&STAGE[1], 0755) < 0 || mkdir(&IMAGE_LAYER_PATH[1], 0755) < 0 ||
        mkdir(&LINKS[1], 0755) < 0)
        return errno_status(-1);
    for (size_t i = 0; i < lower_count(image); i++) {
        AUTO_FREE char *link = string_format(LINKS "/%zu", i);

        if (symlink(lower_path(image, i), link + 1) < 0)
            return errno_status(-1);
    }

    int status = skeleton_make(image);
    if (status < 0 || layout->gvisor == NULL)
        return status;
    return errno_status(symlink(SANDBOX_PRELOAD_PATH, &SKELETON "/etc/ld.so.preload"[1]));
}

/* In a user namespace, overlayfs can keep its metadata only in user attributes. */
static int overlay_mount(const PbLayoutImage *image)
{
    AUTO_ARENA struct arena *arena = arena_new();
    unsigned long flags = image->allows_setuid ? MS_NODEV : MS_NODEV | MS_NOSUID;
    struct string_list lowers = {0};

    for (size_t i = lower_count(image); i-- > 0;)
        string_list_add(&lowers, arena, LINKS "/%zu", i);
    if ((mkdir(UPPER, 0755) < 0 && errno != EEXIST) || (mkdir(WORK, 0700) < 0 && errno != EEXIST))
        return errno_status(-1);
    return errno_status(
        mount("image", STAGE, "overlay", flags,
              arena_format(arena, "%suserxattr,lowerdir=%s,upperdir=" UPPER ",workdir=" WORK,
                           image->is_volatile ? "volatile," : "",
                           string_list_join(&lowers, ":", arena))));
}

static int path_carry(const char *path)
{
    return errno_status(mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL));
}

static int host_paths_carry(void)
{
    struct stat facts;
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(host_paths); i++)
        if (lstat(host_paths[i], &facts) == 0 && S_ISDIR(facts.st_mode))
            status = path_carry(host_paths[i]);
    return status;
}

int layer_enter(const PbLayoutImage *image)
{
    const char *carried[] = {"/dev", "/proc", image->fills_tmp ? NULL : "/tmp",
                             image->fills_home ? NULL : SANDBOX_HOME};
    int status = overlay_mount(image);

    if (status == 0)
        status = errno_status(chdir(STAGE));
    for (size_t i = 0; status == 0 && i < COUNT_OF(carried); i++)
        status = carried[i] != NULL ? path_carry(carried[i]) : 0;
    if (status == 0 && image->uses_host_programs)
        status = host_paths_carry();
    return status < 0 ? status : root_switch(NULL);
}
