#include "workers/linux/home.h"

#include <fcntl.h>

#include "authz/policy/rights.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/image.h"
#include "workers/launcher/protocol/protocol.h"
#include "workers/profile/layout.h"

#define DIGEST_NAME "image"
#define SANDBOX_FOLDER_NAME "sandbox"
#define LAYER_NAME "layer"

static int parts_make(const char *home, const char *digest, struct arena *arena)
{
    const char *sandbox = path_join(home, SANDBOX_FOLDER_NAME, arena);
    int status = folder_make(AT_FDCWD, path_join(home, LAYER_NAME, arena), S_IRWXU);

    if (status == 0)
        status = folder_make(AT_FDCWD, sandbox, S_IRWXU);
    if (status == 0)
        status = errno_status(chmod(sandbox, IMAGE_HOME_MODE));
    if (status < 0)
        return status;
    return file_replace(path_join(home, DIGEST_NAME, arena), S_IRUSR | S_IWUSR, digest,
                        strlen(digest));
}

int home_prepare(const char *home, const PbLayout *layout, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char digest[IMAGE_REFERENCE_SIZE];

    if (layout->image == NULL)
        return 0;

    int status = file_peek(AT_FDCWD, path_join(home, DIGEST_NAME, arena), digest, sizeof(digest));
    if (status == 0 && !text_equal(digest, layout->image->digest))
        return error_set(error, ERROR_IMAGE_CHANGED, digest);
    if (status == -ENOENT)
        status = parts_make(home, layout->image->digest, arena);
    return status < 0 ? error_set_file(error, "create", "the sandbox's layer", status) : 0;
}

static int root_add(PbLayout *layout, const char *host_path, char *path, struct arena *arena)
{
    PbLayoutRoot *root = NULL;
    int status = layout_root_new(host_path, RIGHT_READ | RIGHT_WRITE | RIGHT_DELETE | RIGHT_EXECUTE,
                                 arena, &root);
    if (status < 0)
        return status;

    root->path = path;
    root->is_home = true;
    root->is_covered = text_equal(path, SANDBOX_HOME);
    ARENA_APPEND(arena, layout->roots, layout->n_roots, root);
    return 0;
}

int home_write_layout(const char *home, const PbLayout *layout, int *ret_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool has_image = layout->image != NULL;
    PbLayout whole = *layout;

    whole.roots = NULL;
    whole.n_roots = 0;
    for (size_t i = 0; i < layout->n_roots; i++)
        ARENA_APPEND(arena, whole.roots, whole.n_roots, layout->roots[i]);

    int status = root_add(&whole, has_image ? path_join(home, SANDBOX_FOLDER_NAME, arena) : home,
                          SANDBOX_HOME, arena);
    if (status == 0 && has_image)
        status = root_add(&whole, path_join(home, LAYER_NAME, arena), IMAGE_LAYER_PATH, arena);
    if (status < 0)
        return status;

    Bytes packed = message_pack(arena, &whole);
    return file_in_memory("layout", packed.data, packed.len, ret_fd);
}
