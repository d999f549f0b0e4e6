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
    struct string_list arguments; /* The agent's, as JSON. */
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

/* A job may have put a link in the place of a folder, and runsc would follow it. runsc cannot
 * restore two mounts at one path, as two views of one folder would ask for. */
static void folder_add(struct builder *builder, const char *path, const char *options)
{
    AUTO_FD int fd = path_open_linkless(path, O_PATH);

    for (size_t i = 0; i < builder->bundle.mount_count; i++)
        if (text_equal(builder->bundle.mounts[i].path, path) &&
            text_equal(builder->bundle.mounts[i].options, options))
            return;
    if (fd >= 0)
        mount_add(builder, (struct bundle_mount){path, false, options});
}

static void alias_add(struct builder *builder, const char *kind, const char *path,
                      const char *target)
{
    string_list_add(&builder->arguments, builder->arena, "\"%s\",%s,%s", kind,
                    json_string(path, builder->arena), json_string(target, builder->arena));
}

/* Each of runsc's mounts has file locks and watches of its own. A bind mount that the agent makes
 * shares those of its source. */
static void bind_add(struct builder *builder, const char *kind, const char *path,
                     const char *source)
{
    AUTO_FD int fd = path_open_linkless(path, O_PATH | O_DIRECTORY);
    AUTO_FD int source_fd = path_open_linkless(source, O_PATH | O_DIRECTORY);

    if (fd >= 0 && source_fd >= 0)
        alias_add(builder, kind, path, source);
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
    /* The agent makes the links that lie in gVisor's own memory. */
    for (size_t i = 0; i < layout->n_links; i++)
        if (bundle_keeps_in_memory(&builder->bundle, layout->links[i]->path))
            alias_add(builder, AGENT_LINK, layout->links[i]->path, layout->links[i]->target);
}

/* A view's folder is a mount too, so that a job cannot remove it. */
static void views_add(struct builder *builder)
{
    const PbLayout *layout = builder->layout;
    struct arena *arena = builder->arena;
    const char *login_home =
        text_is_empty(layout->login) ? NULL : path_join(SANDBOX_HOMES_PATH, layout->login, arena);

    if (login_home != NULL)
        bind_add(builder, AGENT_BIND, login_home, SANDBOX_HOME);
    for (size_t i = 0; i < layout->n_views; i++) {
        const PbView *view = layout->views[i];
        const char *folder = path_join(SANDBOX_HOME, view->folder, arena);
        const char *place = path_join(SANDBOX_VIEWS_PATH, view->name, arena);

        folder_add(builder, folder, WRITABLE);
        if (view->read_only && view->local_locks) {
            folder_add(builder, place, READ_ONLY);
            bind_add(builder, AGENT_REBIND_READ_ONLY, place, folder);
        } else {
            bind_add(builder, view->read_only ? AGENT_BIND_READ_ONLY : AGENT_BIND, place, folder);
        }
        if (login_home != NULL)
            bind_add(builder, AGENT_BIND, path_join(login_home, view->folder, arena), folder);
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
    string_list_add(&builder.arguments, arena, "\"" GVISOR_AGENT_PATH "\",\"" MODE_AGENT "\"");
    own_folders_add(&builder);
    profile_folders_add(&builder);
    views_add(&builder);
    builder.bundle.text = arena_format(
        arena,
        "{\"ociVersion\":\"1.0.0\",\"hostname\":\"" SANDBOX_NAME "\",\"linux\":{},\n"
        "\"annotations\":{\"sandgate.settings\":\"%s\"},\n"
        "\"root\":{\"path\":\"" BUNDLE_VIEW_PATH "\",\"readonly\":%s},\n"
        "\"process\":{\"args\":[%s],\"cwd\":\"/\",\"user\":{\"uid\":0,\"gid\":0},\n"
        "\"rlimits\":[{\"type\":\"RLIMIT_NOFILE\",\"soft\":65536,\"hard\":65536}],\n"
        "\"capabilities\":{\"bounding\":" CAPABILITIES ",\"permitted\":" CAPABILITIES
        ",\"effective\":" CAPABILITIES "}},\n"
        "\"mounts\":[%s]}\n",
        settings_format(&builder), layout->image == NULL ? "true" : "false",
        string_list_join(&builder.arguments, ",", arena), mounts_format(&builder.bundle, arena));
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
