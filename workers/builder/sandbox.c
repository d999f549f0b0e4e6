#include "workers/builder/sandbox.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "proto/model/bases.h"
#include "proto/model/id_map.h"
#include "proto/model/image.h"
#include "workers/launcher/protocol/monitor_link.h"

const PbIdMap *sandbox_ids(const struct builder *builder)
{
    return builder->order->sandbox_has_image ? builder->order->ids : id_map_of_held(builder->arena);
}

char *sandbox_base_folder(const struct builder *builder, const char *id)
{
    const char *store = path_folder(builder->order->sandbox_folder, builder->arena);

    return arena_format(builder->arena, "%s/" BASES_NAME "/%s", path_folder(store, builder->arena),
                        id);
}

int sandbox_open(struct builder *builder, struct sandbox *ret_sandbox)
{
    const char *folder = builder->order->sandbox_folder;
    struct sandbox sandbox = {folder, sandbox_ids(builder),
                              .folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                              .pause_fd = -1};
    char digest[IMAGE_REFERENCE_SIZE] = "";

    if (sandbox.folder_fd < 0 || flock(sandbox.folder_fd, LOCK_EX) < 0 ||
        faccessat(sandbox.folder_fd, HELD_HOME_NAME, F_OK, 0) < 0)
        return builder_refuse(builder, ERROR_SANDBOX_LOST, "sandbox");
    if (builder->order->sandbox_has_image)
        file_peek(sandbox.folder_fd, HELD_HOME_NAME "/" HOME_DIGEST_NAME, digest, sizeof(digest));
    if (!text_is_empty(digest) && image_load_digest(builder, digest, &sandbox.image) < 0)
        return -EINVAL;

    int status = bases_read(sandbox.folder_fd, BASES_NAME, builder->arena, &sandbox.bases);
    if (status == 0)
        status = monitor_pause_sandbox(sandbox.folder_fd, MONITOR_ARCHIVING, &sandbox.pause_fd);
    *ret_sandbox = sandbox;
    return builder_check(builder, status, "pause the sandbox");
}

void sandbox_resume(struct sandbox *sandbox)
{
    fd_release(&sandbox->pause_fd);
    fd_release(&sandbox->folder_fd);
}

/* Each of a fork's bases becomes a layer, and so does the home itself. */
static int home_add(struct builder *builder, const struct sandbox *sandbox, const char *folder,
                    struct image *image)
{
    const struct pack_tree on_image[] = {
        {HOME_UPPER_PATH, ""}, {HOME_SANDBOX_NAME, &SANDBOX_HOME[1]}, {0}};
    const struct pack_tree on_host[] = {{"/", &SANDBOX_HOME[1]}, {0}};
    struct confinement confinement = {path_join(folder, HELD_HOME_NAME, builder->arena),
                                      .ids = sandbox->ids};
    PbLayer *layer = NULL;

    if (layer_make(builder, confinement, sandbox->image != NULL ? on_image : on_host,
                   (struct string_list){0}, &layer) < 0)
        return -EINVAL;
    return image_add_layer(builder, image, layer);
}

int sandbox_commit(struct builder *builder, struct image **ret_image)
{
    struct sandbox sandbox;

    if (sandbox_open(builder, &sandbox) < 0)
        return -EINVAL;
    if (sandbox.image == NULL && builder->order->sandbox_has_image)
        return builder_fail(builder, "the sandbox has not started yet");

    struct image *image = *ret_image = sandbox.image != NULL ? image_derive(builder, sandbox.image)
                                                             : image_new_on_host_programs(builder);
    int status = 0;

    builder_log("Saving the sandbox's files.");
    for (size_t i = 0; status == 0 && i < sandbox.bases.count; i++)
        status = home_add(builder, &sandbox, sandbox_base_folder(builder, sandbox.bases.items[i]),
                          image);
    if (status == 0)
        status = home_add(builder, &sandbox, sandbox.folder, image);
    sandbox_resume(&sandbox);
    return status;
}
