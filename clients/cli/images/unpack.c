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
#include "proto/codec/json.h"
#include "proto/model/image.h"

#define DOCUMENT_BYTES_MAX (4 * MIB)
#define VARIABLES_BYTES_MAX (64 * KIB)

/* This table maps uname's architecture names to OCI's. */
static const char *const architectures[][2] = {
    {"x86_64", "amd64"}, {"aarch64", "arm64"}, {"riscv64", "riscv64"}};

static const char *member_text(const json_t *object, const char *key)
{
    return text_or_empty(json_string_value(json_object_get(object, key)));
}

/* Returns a blob's path relative to the import's folder, or NULL if the descriptor has no
 * digest. */
static const char *blob_path(const json_t *descriptor, struct arena *arena)
{
    const char *digest = member_text(descriptor, "digest");

    if (!image_digest_is_valid(digest))
        return NULL;
    return arena_format(arena, LAYOUT_NAME "/blobs/sha256/%s",
                        digest + strlen(IMAGE_DIGEST_PREFIX));
}

/* Reads a JSON file into a tree that the caller owns. Returns NULL if it cannot be read. */
static json_t *document_read(struct image_import *import, const char *path)
{
    json_t *tree = NULL;
    char *text = NULL;
    size_t size = 0;

    if (path != NULL && file_read(AT_FDCWD, path_join(import->folder, path, import->arena),
                                  import->arena, DOCUMENT_BYTES_MAX, &text, &size) == 0)
        json_parse(text, size, &tree, import->error);
    return tree;
}

static json_t *manifest_read(struct image_import *import)
{
    AUTO_JSON json_t *index = document_read(import, LAYOUT_NAME "/index.json");

    return document_read(
        import, blob_path(json_array_get(json_object_get(index, "manifests"), 0), import->arena));
}

static int architecture_check(struct image_import *import, const char *architecture)
{
    struct utsname host = {0};

    uname(&host);
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (text_equal(host.machine, architectures[i][0]) &&
            !text_equal(architecture, architectures[i][1]))
            return image_import_refuse(
                import,
                arena_format(import->arena, "it is for '%.32s' processors, and this host has %s",
                             architecture, architectures[i][1]));
    return 0;
}

static int settings_take(struct image_import *import, const json_t *settings, PbImage *image)
{
    const json_t *variables = json_object_get(settings, "Env");
    const char *folder = member_text(settings, "WorkingDir");

    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = text_or_empty(json_string_value(json_array_get(variables, i)));

        if (strchr(variable, '=') != NULL)
            ARENA_APPEND(import->arena, image->env, image->n_env,
                         arena_string(import->arena, variable));
    }
    image->cwd = text_is_empty(folder) ? "" : path_absolute(folder, "/", import->arena);
    return message_size(image) > VARIABLES_BYTES_MAX
               ? image_import_refuse(import, "its variables are more than 64 KiB")
               : 0;
}

int unpack_describe(struct image_import *import, PbImage *image)
{
    AUTO_JSON json_t *manifest = manifest_read(import);
    const json_t *descriptor = json_object_get(manifest, "config");
    AUTO_JSON json_t *configuration = document_read(import, blob_path(descriptor, import->arena));

    if (configuration == NULL)
        return image_import_refuse(import, "its manifest or its configuration cannot be read");
    if (architecture_check(import, member_text(configuration, "architecture")) < 0)
        return -EINVAL;

    /* Every layer must have a diff_id, because the image's digest covers the files only through
     * that list. */
    if (json_array_size(json_object_get(json_object_get(configuration, "rootfs"), "diff_ids")) !=
        json_array_size(json_object_get(manifest, "layers")))
        return image_import_refuse(import,
                                   "its manifest and its configuration list different layers");

    image->digest = arena_string(import->arena, member_text(descriptor, "digest"));
    return settings_take(import, json_object_get(configuration, "config"), image);
}

/* Refuses an image that has a path that leads outside its root. umoci would silently confine such a
 * path, but the image is then not what it appears to be. */
static int layers_validate(struct image_import *import)
{
    AUTO_JSON json_t *manifest = manifest_read(import);
    const json_t *layers = json_object_get(manifest, "layers");
    int status = json_array_size(layers) > 0 ? 0 : image_import_refuse(import, "it has no files");

    for (size_t i = 0; status == 0 && i < json_array_size(layers); i++) {
        const char *path = blob_path(json_array_get(layers, i), import->arena);

        status = path != NULL ? source_validate_layer(import, path)
                              : image_import_refuse(import, "a layer has no SHA-256 digest");
    }
    return status;
}

/* Unpacks the layers when only one id is available, so that every file belongs to the image's
 * root. */
static int layers_flatten(struct image_import *import)
{
    const PbIdMap *ids = import->ids;
    int status = tool_run_words(import, "umoci", "raw", "unpack", "--image", LAYOUT_IMAGE,
                                "--rootless", IMAGE_ROOT_NAME);

    if (status < 0 || ids->root_user == geteuid())
        return status;
    return tool_run_words(import, "chown", "-hR",
                          arena_format(import->arena, "%u:%u", ids->root_user, ids->root_group),
                          IMAGE_ROOT_NAME);
}

/* Unpacks the layers with their owners. Under root, umoci maps the ids itself. Otherwise it runs in
 * a user namespace that already maps them. */
static int layers_unpack(struct image_import *import)
{
    const PbIdMap *ids = import->ids;
    const char *map = arena_format(import->arena, "0:%u:%u", geteuid() == 0 ? ids->root_user : 0,
                                   ids->other_count + 1);
    const char *const argv[] = {"umoci",      "raw",           "unpack", "--image",
                                LAYOUT_IMAGE, "--uid-map",     map,      "--gid-map",
                                map,          IMAGE_ROOT_NAME, NULL};

    return tool_run(import, &(struct tool_call){argv, .is_images_root = true});
}

int unpack_files(struct image_import *import)
{
    int status = layers_validate(import);

    if (status == 0)
        status = import->ids->other_count == 0 ? layers_flatten(import) : layers_unpack(import);
    tree_remove(AT_FDCWD, path_join(import->folder, LAYOUT_NAME, import->arena));
    return status;
}
