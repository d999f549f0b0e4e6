#include "clients/cli/images/unpack.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "authz/host/images.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/text.h"
#include "clients/cli/images/source.h"
#include "proto/image.h"
#include "proto/json.h"

#define DOCUMENT_BYTES_MAX (4 * MIB)
#define VARIABLES_BYTES_MAX (64 * KIB)

/* uname's word and OCI's. */
static const char *const architectures[][2] = {
    {"x86_64", "amd64"}, {"aarch64", "arm64"}, {"riscv64", "riscv64"}};

static const char *member_text(const json_t *object, const char *key)
{
    return text_or_empty(json_string_value(json_object_get(object, key)));
}

/* Relative to the workshop's folder; NULL if the descriptor has no digest. */
static const char *blob_path(const json_t *descriptor, struct arena *arena)
{
    const char *digest = member_text(descriptor, "digest");

    if (!image_digest_is_valid(digest))
        return NULL;
    return arena_format(arena, LAYOUT_NAME "/blobs/sha256/%s",
                        digest + strlen(IMAGE_DIGEST_PREFIX));
}

/* NULL if it cannot be read. The caller owns it. */
static json_t *document_read(struct workshop *workshop, const char *path)
{
    json_t *tree = NULL;
    char *text = NULL;
    size_t size = 0;

    if (path != NULL && file_read(AT_FDCWD, path_join(workshop->folder, path, workshop->arena),
                                  workshop->arena, DOCUMENT_BYTES_MAX, &text, &size) == 0)
        json_parse(text, size, &tree, workshop->error);
    return tree;
}

static json_t *manifest_read(struct workshop *workshop)
{
    AUTO_JSON json_t *index = document_read(workshop, LAYOUT_NAME "/index.json");

    return document_read(workshop, blob_path(json_array_get(json_object_get(index, "manifests"), 0),
                                             workshop->arena));
}

static int architecture_check(struct workshop *workshop, const char *architecture)
{
    struct utsname host = {0};

    uname(&host);
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (text_equal(host.machine, architectures[i][0]) &&
            !text_equal(architecture, architectures[i][1]))
            return workshop_refuse(
                workshop,
                arena_format(workshop->arena, "it is for '%.32s' processors, and this host has %s",
                             architecture, architectures[i][1]));
    return 0;
}

static int settings_take(struct workshop *workshop, const json_t *settings, PbImage *image)
{
    const json_t *variables = json_object_get(settings, "Env");
    const char *folder = member_text(settings, "WorkingDir");

    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = text_or_empty(json_string_value(json_array_get(variables, i)));

        if (strchr(variable, '=') != NULL)
            ARENA_APPEND(workshop->arena, image->env, image->n_env,
                         arena_string(workshop->arena, variable));
    }
    image->cwd = text_is_empty(folder) ? "" : path_absolute(folder, "/", workshop->arena);
    return message_size(image) > VARIABLES_BYTES_MAX
               ? workshop_refuse(workshop, "its variables are more than 64 KiB")
               : 0;
}

int unpack_describe(struct workshop *workshop, PbImage *image)
{
    AUTO_JSON json_t *manifest = manifest_read(workshop);
    const json_t *descriptor = json_object_get(manifest, "config");
    AUTO_JSON json_t *configuration =
        document_read(workshop, blob_path(descriptor, workshop->arena));

    if (configuration == NULL)
        return workshop_refuse(workshop, "its manifest or its configuration cannot be read");
    if (architecture_check(workshop, member_text(configuration, "architecture")) < 0)
        return -EINVAL;

    /* The digest covers the files only through this list, which umoci checks layer by layer. */
    if (json_array_size(json_object_get(json_object_get(configuration, "rootfs"), "diff_ids")) !=
        json_array_size(json_object_get(manifest, "layers")))
        return workshop_refuse(workshop,
                               "its manifest and its configuration list different layers");

    image->digest = arena_string(workshop->arena, member_text(descriptor, "digest"));
    return settings_take(workshop, json_object_get(configuration, "config"), image);
}

/* umoci keeps a path that leads outside within the root, and says nothing. Such an image is not
 * what its maker would have us think. */
static int layers_vet(struct workshop *workshop)
{
    AUTO_JSON json_t *manifest = manifest_read(workshop);
    const json_t *layers = json_object_get(manifest, "layers");
    int status = json_array_size(layers) > 0 ? 0 : workshop_refuse(workshop, "it has no files");

    for (size_t i = 0; status == 0 && i < json_array_size(layers); i++) {
        const char *path = blob_path(json_array_get(layers, i), workshop->arena);

        status = path != NULL ? source_vet_layer(workshop, path)
                              : workshop_refuse(workshop, "a layer has no SHA-256 digest");
    }
    return status;
}

/* With one id, every file becomes root's. */
static int layers_flatten(struct workshop *workshop)
{
    const PbIdMap *ids = workshop->ids;
    int status = tool_say(workshop, "umoci", "raw", "unpack", "--image", LAYOUT_IMAGE, "--rootless",
                          IMAGE_ROOT_NAME);

    if (status < 0 || ids->root_user == geteuid())
        return status;
    return tool_say(workshop, "chown", "-hR",
                    arena_format(workshop->arena, "%u:%u", ids->root_user, ids->root_group),
                    IMAGE_ROOT_NAME);
}

/* Root has umoci shift the ids. Anyone else runs it where they are shifted already. */
static int layers_unpack(struct workshop *workshop)
{
    const PbIdMap *ids = workshop->ids;
    const char *map = arena_format(workshop->arena, "0:%u:%u", geteuid() == 0 ? ids->root_user : 0,
                                   ids->other_count + 1);
    const char *const argv[] = {"umoci",      "raw",           "unpack", "--image",
                                LAYOUT_IMAGE, "--uid-map",     map,      "--gid-map",
                                map,          IMAGE_ROOT_NAME, NULL};

    return tool_run(workshop, &(struct tool_call){argv, .is_images_root = true});
}

int unpack_files(struct workshop *workshop)
{
    int status = layers_vet(workshop);

    if (status == 0)
        status =
            workshop->ids->other_count == 0 ? layers_flatten(workshop) : layers_unpack(workshop);
    tree_remove(AT_FDCWD, path_join(workshop->folder, LAYOUT_NAME, workshop->arena));
    return status;
}
