#include "clients/cli/images/unpack.h"

#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#include "authz/host/images.h"
#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/text.h"
#include "clients/cli/images/source.h"
#include "proto/codec/json.h"
#include "proto/model/id_map.h"
#include "proto/model/image.h"

#define DOCUMENT_BYTES_MAX (4 * MIB)
#define VARIABLES_BYTES_MAX (64 * KIB)
#define LARGE_IDS_MAX 256
#define OPEN_FOLDERS_MAX 64
#define CAPABILITY_ATTRIBUTE "security.capability"
#define IMAGE_NOBODY_ID 65534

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

static void words_take(const json_t *list, struct arena *arena, char ***ret_words,
                       size_t *ret_count)
{
    struct string_list words = {0};

    for (size_t i = 0; i < json_array_size(list); i++)
        string_list_add(&words, arena, "%s",
                        text_or_empty(json_string_value(json_array_get(list, i))));
    *ret_words = words.items;
    *ret_count = words.count;
}

static PbImageProcess *process_of(const json_t *settings, struct arena *arena)
{
    PbImageProcess *process = pb_image_process_new(arena);
    json_t *ports = json_object_get(settings, "ExposedPorts");

    for (void *at = json_object_iter(ports); at != NULL; at = json_object_iter_next(ports, at))
        process->exposes_low_port |= strtoul(json_object_iter_key(at), NULL, 10) < IPPORT_RESERVED;
    process->user = arena_string(arena, member_text(settings, "User"));
    words_take(json_object_get(settings, "Entrypoint"), arena, &process->entry_point,
               &process->n_entry_point);
    /* Docker takes one empty word to mean that there is no entry point. */
    if (process->n_entry_point == 1 && text_is_empty(process->entry_point[0]))
        process->n_entry_point = 0;
    words_take(json_object_get(settings, "Cmd"), arena, &process->command, &process->n_command);
    return process;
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
    image->process = process_of(settings, import->arena);
    return message_size(image) > VARIABLES_BYTES_MAX
               ? image_import_refuse(import, "its variables and its command are more than 64 KiB")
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

/* Takes the owner and the group from a line of tar's long listing, if they are beyond the map. */
static int large_ids_note(struct image_import *import, const char *line, void *context)
{
    struct string_list *large_ids = context;
    char *rest = strchr(line, ' ');

    for (int i = 0; i < 2 && rest != NULL && *rest != '\0'; i++) {
        unsigned long id = strtoul(rest + 1, &rest, 10);
        char text[sizeof("18446744073709551615")];

        snprintf(text, sizeof(text), "%lu", id);
        if (id > import->ids->other_count && !string_list_has(large_ids, text))
            string_list_add(large_ids, import->arena, "%s", text);
    }
    return large_ids->count <= LARGE_IDS_MAX
               ? 0
               : image_import_refuse(import, "its files have more than 256 owners with large ids");
}

static int large_ids_find(struct image_import *import, struct string_list *large_ids)
{
    AUTO_JSON json_t *manifest = manifest_read(import);
    const json_t *layers = json_object_get(manifest, "layers");
    int status = 0;

    for (size_t i = 0; status == 0 && i < json_array_size(layers); i++) {
        const char *path = blob_path(json_array_get(layers, i), import->arena);
        const char *const argv[] = {"tar",    "--list", "--verbose", "--numeric-owner",
                                    "--file", path,     NULL};

        status =
            tool_run(import, &(struct tool_call){argv, .may_fail = true, .on_line = large_ids_note,
                                                 .context = large_ids});
    }
    return status;
}

static void id_range_add(struct string_list *argv, const char *first, uint32_t outside,
                         uint32_t count, struct arena *arena)
{
    string_list_add(argv, arena, "--uid-map=%s:%u:%u", first, outside, count);
    string_list_add(argv, arena, "--gid-map=%s:%u:%u", first, outside, count);
}

/* Unpacks the layers with their owners. Under root, umoci maps the ids itself. Otherwise it runs in
 * a user namespace that already maps them. Files with one of the large ids become nobody's. */
static int layers_unpack(struct image_import *import, const struct string_list *large_ids)
{
    const PbIdMap *ids = import->ids;
    struct arena *arena = import->arena;
    uint32_t root = geteuid() == 0 ? ids->root_user : 0;
    char *start[] = {"umoci", "raw", "unpack", "--image", LAYOUT_IMAGE};
    struct string_list argv = {0};

    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(&argv, arena, "%s", start[i]);
    id_range_add(&argv, "0", root, ids->other_count + 1, arena);
    for (size_t i = 0; i < large_ids->count; i++)
        id_range_add(&argv, large_ids->items[i], root + MIN(IMAGE_NOBODY_ID, ids->other_count), 1,
                     arena);
    string_list_add(&argv, arena, IMAGE_ROOT_NAME);
    return tool_run(import,
                    &(struct tool_call){(const char *const *)string_list_terminate(&argv, arena),
                                        .is_images_root = true});
}

/* Finding large ids takes another pass over every layer, and few images have any. So it is done
 * only after umoci has failed. */
static int layers_unpack_with_owners(struct image_import *import)
{
    const char *const removal[] = {"rm", "-rf", IMAGE_ROOT_NAME, NULL};
    struct string_list large_ids = {0};
    int status = layers_unpack(import, &large_ids);

    if (status == 0 || large_ids_find(import, &large_ids) < 0 || large_ids.count == 0)
        return status;
    status = tool_run(import, &(struct tool_call){removal, .is_images_root = true});
    return status < 0 ? status : layers_unpack(import, &large_ids);
}

struct image_files {
    const char *root;
    const PbIdMap *ids;
};

static int file_remove_capabilities(const char *path, const struct stat *facts, int type,
                                    struct FTW *place)
{
    if (type != FTW_F || lgetxattr(path, CAPABILITY_ATTRIBUTE, NULL, 0) < 0)
        return 0;
    return errno_status(lremovexattr(path, CAPABILITY_ATTRIBUTE));
}

static int tree_remove_capabilities(void *context)
{
    const struct image_files *files = context;
    int status = geteuid() != 0 && files->ids->other_count > 0 ? id_map_enter(files->ids) : 0;

    return status < 0 ? status
                      : nftw(files->root, file_remove_capabilities, OPEN_FOLDERS_MAX, FTW_PHYS);
}

int unpack_remove_capabilities(struct image_import *import, const char *folder)
{
    struct image_files files = {path_join(folder, IMAGE_ROOT_NAME, import->arena), import->ids};
    int status = child_run(tree_remove_capabilities, &files);

    return status < 0 ? error_set_file(import->error, "change", files.root, status) : 0;
}

int unpack_files(struct image_import *import)
{
    int status = layers_validate(import);

    if (status == 0)
        status = import->ids->other_count == 0 ? layers_flatten(import)
                                               : layers_unpack_with_owners(import);
    tree_remove(AT_FDCWD, path_join(import->folder, LAYOUT_NAME, import->arena));
    return status;
}
