#include "workers/launcher/gvisor/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/string_list.h"
#include "base/text.h"

#define READ_ONLY "\"ro\""
#define WRITABLE "\"rw\""

/* The agent has these in gVisor's kernel, and none on the host. */
#define CAPABILITIES                                                                            \
    "[\"CAP_CHOWN\",\"CAP_DAC_OVERRIDE\",\"CAP_FOWNER\",\"CAP_FSETID\",\"CAP_KILL\","           \
    "\"CAP_SETGID\",\"CAP_SETUID\",\"CAP_SETPCAP\",\"CAP_NET_BIND_SERVICE\",\"CAP_SYS_ADMIN\"," \
    "\"CAP_SYS_PTRACE\",\"CAP_SYS_RESOURCE\"]"

struct builder {
    struct bundle bundle;
    const PbLayout *layout;
    const struct order *hold;
    struct arena *arena;
};

static char *json_string(const char *text, struct arena *arena)
{
    struct string_list parts = {0};

    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++)
        string_list_add(&parts, arena, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c",
                        *at);
    return arena_format(arena, "\"%s\"", string_list_join(&parts, "", arena));
}

static void mount_add(struct builder *builder, struct bundle_mount mount)
{
    ARENA_APPEND(builder->arena, builder->bundle.mounts, builder->bundle.mount_count, mount);
}

/* A job may have put a link in the place of a folder, and runsc would follow it. */
static void folder_add(struct builder *builder, const char *path, const char *options)
{
    AUTO_FD int fd = path_open_linkless(path, O_PATH);

    if (fd >= 0)
        mount_add(builder, (struct bundle_mount){path, false, options});
}

/* gVisor cannot save a process that uses a deleted file of the host, as programs often do in these
 * folders. So a held sandbox has them in gVisor's own memory. */
static void scratch_add(struct builder *builder, const char *path)
{
    if (builder->hold == NULL) {
        folder_add(builder, path, WRITABLE);
        return;
    }

    const char *options = arena_format(builder->arena, "\"mode=1777\",\"size=%" PRIu64 "\"",
                                       builder->hold->limits.disk_bytes);
    mount_add(builder, (struct bundle_mount){path, true, options});
}

static void own_folders_add(struct builder *builder)
{
    const PbLayoutImage *image = builder->layout->image;

    folder_add(builder, GVISOR_AGENT_PATH, READ_ONLY);
    scratch_add(builder, "/dev/shm");
    if (image != NULL && image->fills_tmp)
        folder_add(builder, "/tmp", WRITABLE);
    else
        scratch_add(builder, "/tmp");
    if (image == NULL)
        scratch_add(builder, "/var/tmp");
    /* gVisor caches what it knows of the root, but the worker changes /etc as packages come. */
    if (image == NULL && builder->hold != NULL)
        folder_add(builder, "/etc", READ_ONLY);
    if (image == NULL || !image->fills_home)
        folder_add(builder, SANDBOX_HOME, WRITABLE);
}

static void profile_folders_add(struct builder *builder)
{
    const PbLayout *layout = builder->layout;
    struct arena *arena = builder->arena;

    for (size_t i = 0; i < layout->n_roots; i++) {
        const PbLayoutRoot *root = layout->roots[i];

        if (root->is_home || (root->is_image && !root->is_covered))
            continue;
        folder_add(builder, root->path,
                   arena_format(arena, "%s,\"%s\"", root->may_write ? WRITABLE : READ_ONLY,
                                root->may_execute ? "exec" : "noexec"));
        builder->bundle.has_shared_files = true;
    }
    if (!text_is_empty(layout->login))
        folder_add(builder, path_join(SANDBOX_HOMES_PATH, layout->login, arena), WRITABLE);
    /* A view's folder is a mount too, so that a job cannot remove it. */
    for (size_t i = 0; i < layout->n_views; i++) {
        const PbView *view = layout->views[i];

        folder_add(builder, path_join(SANDBOX_HOME, view->folder, arena), WRITABLE);
        folder_add(builder, path_join(SANDBOX_VIEWS_PATH, view->name, arena),
                   view->read_only ? READ_ONLY : WRITABLE);
    }
}

static char *mounts_format(const struct bundle *bundle, struct arena *arena)
{
    struct string_list mounts = {0};

    for (size_t i = 0; i < bundle->mount_count; i++) {
        const struct bundle_mount *mount = &bundle->mounts[i];

        string_list_add(&mounts, arena,
                        "{\"destination\":%s,\"source\":%s,\"type\":\"%s\",\"options\":[%s%s]}",
                        json_string(mount->path, arena),
                        json_string(arena_format(arena, BUNDLE_VIEW_PATH "%s", mount->path), arena),
                        mount->is_in_memory ? "tmpfs" : "bind",
                        mount->is_in_memory ? "" : "\"rbind\",", mount->options);
    }
    return string_list_join(&mounts, ",\n", arena);
}

/* The agent makes the profile's links that lie in gVisor's own memory. */
static char *arguments_format(const struct builder *builder)
{
    struct arena *arena = builder->arena;
    struct string_list arguments = {0};

    string_list_add(&arguments, arena, "\"" GVISOR_AGENT_PATH "\",\"" MODE_AGENT "\"");
    for (size_t i = 0; i < builder->layout->n_links; i++) {
        const PbLayoutLink *link = builder->layout->links[i];

        if (bundle_keeps_in_memory(&builder->bundle, link->path))
            string_list_add(&arguments, arena, "%s,%s", json_string(link->path, arena),
                            json_string(link->target, arena));
    }
    return string_list_join(&arguments, ",", arena);
}

/* runsc ignores this text. It makes two sandboxes' configurations differ if a memory image of one
 * would not suit the other. */
static char *settings_format(const struct builder *builder)
{
    const struct order *hold = builder->hold;
    struct string_list words = {0};

    if (hold == NULL)
        return "";
    string_list_add(&words, builder->arena, "rights %s memory %" PRIu64 " tasks %" PRIu64 " ports",
                    builder->layout->gvisor->rights_digest, hold->limits.memory_bytes,
                    hold->limits.tasks);
    for (size_t i = 0; i < SANDBOX_PORTS_MAX && hold->ports[i] != 0; i++)
        string_list_add(&words, builder->arena, "%u", hold->ports[i]);
    return string_list_join(&words, " ", builder->arena);
}

struct bundle bundle_make(const PbLayout *layout, const struct order *hold, struct arena *arena)
{
    struct builder builder = {{.has_shared_files = hold != NULL}, layout, hold, arena};

    builder.bundle.allows_setuid = layout->image != NULL && layout->image->allows_setuid;
    own_folders_add(&builder);
    profile_folders_add(&builder);
    builder.bundle.text =
        arena_format(arena,
                     "{\"ociVersion\":\"1.0.0\",\"hostname\":\"" SANDBOX_NAME "\",\"linux\":{},\n"
                     "\"annotations\":{\"sandgate.settings\":\"%s\"},\n"
                     "\"root\":{\"path\":\"" BUNDLE_VIEW_PATH "\",\"readonly\":%s},\n"
                     "\"process\":{\"args\":[%s],\"cwd\":\"/\",\"user\":{\"uid\":0,\"gid\":0},\n"
                     "\"rlimits\":[{\"type\":\"RLIMIT_NOFILE\",\"soft\":65536,\"hard\":65536}],\n"
                     "\"capabilities\":{\"bounding\":" CAPABILITIES ",\"permitted\":" CAPABILITIES
                     ",\"effective\":" CAPABILITIES "}},\n"
                     "\"mounts\":[%s]}\n",
                     settings_format(&builder), layout->image == NULL ? "true" : "false",
                     arguments_format(&builder), mounts_format(&builder.bundle, arena));
    return builder.bundle;
}

/* Mounts that are inside others come later. */
bool bundle_keeps_in_memory(const struct bundle *bundle, const char *path)
{
    for (size_t i = bundle->mount_count; i-- > 0;)
        if (path_is_within(path, bundle->mounts[i].path))
            return bundle->mounts[i].is_in_memory;
    return path_is_within(path, "/dev") || path_is_within(path, "/proc") ||
           path_is_within(path, "/sys") || text_starts_with(path, "/memfd:") ||
           text_starts_with(path, "/SYSV");
}
