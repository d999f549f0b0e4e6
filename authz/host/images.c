#include "authz/host/images.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/model/id_map.h"
#include "proto/model/image.h"

#define SUBORDINATES_BYTES_MAX (16 * MIB)

static const char *record_fault(const void *record)
{
    const PbImage *image = record;
    struct error error;

    if (image_reference_check("name", image->name, &error) < 0 || strchr(image->name, '@') != NULL)
        return "does not name an image";
    if (!image_digest_is_valid(image->digest))
        return "has no SHA-256 digest";
    for (size_t i = 0; i < image->n_env; i++)
        if (strchr(image->env[i], '=') == NULL)
            return "has a variable that is not NAME=VALUE";
    return text_is_empty(image->cwd) || image->cwd[0] == '/' ? NULL : "has no absolute cwd";
}

const struct record_file_type images_type = {"images.json", PB_IMAGES, "name", record_fault, 2};

char *image_reference(const PbImage *image, struct arena *arena)
{
    return arena_format(arena, "%s@%s", image->name, image->digest);
}

const PbImage *images_find(const struct record_file *record_file, const char *wanted)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbImage *image =
        record_file_find(record_file, arena_copy(arena, wanted, strcspn(wanted, "@")));

    return image != NULL && image_matches(wanted, image_reference(image, arena)) ? image : NULL;
}

char *image_folder(const char *state_path, const char *digest, struct arena *arena)
{
    return arena_format(arena, "%s/" IMAGES_FOLDER_NAME "/%s", state_path,
                        digest + strlen(IMAGE_DIGEST_PREFIX));
}

int image_lock(const char *folder, int operation, int *ret_fd)
{
    AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = errno_status(fd < 0 ? fd : flock(fd, operation | LOCK_NB));

    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}

/* Returns the size of the first id range that a file such as /etc/subuid gives to this user, or 0
 * if there is none. */
static uint32_t subordinates_find(const char *path, uint32_t *ret_first, struct arena *arena)
{
    const struct passwd *account = getpwuid(geteuid());
    const char *number = arena_format(arena, "%u", geteuid());
    char *text = NULL;
    uint32_t count = 0;

    file_read(AT_FDCWD, path, arena, SUBORDINATES_BYTES_MAX, &text, NULL);
    for (char *line; (line = strsep(&text, "\n")) != NULL;) {
        const char *owner = strsep(&line, ":");
        const char *first = strsep(&line, ":");
        bool is_ours =
            text_equal(owner, number) || (account != NULL && text_equal(owner, account->pw_name));

        if (is_ours && line != NULL && units_parse_count(first, ret_first) == 0 &&
            units_parse_count(line, &count) == 0)
            return MIN(count, ID_MAP_COUNT - 1);
    }
    return 0;
}

static int map_try(void *map)
{
    return id_map_enter(map);
}

PbIdMap *images_choose_ids(struct arena *arena)
{
    PbIdMap *map = id_map_of_self(arena);

    if (geteuid() == 0 && id_outside(IMAGE_ID_FIRST + ID_MAP_COUNT) >= 0) {
        map->root_user = map->root_group = IMAGE_ID_FIRST;
        map->first_other_user = map->first_other_group = IMAGE_ID_FIRST + 1;
        map->other_count = ID_MAP_COUNT - 1;
    } else if (geteuid() == 0 && id_outside(NOBODY_ID) >= 0) {
        map->root_user = map->root_group = NOBODY_ID;
    } else if (geteuid() != 0) {
        uint32_t user_count = subordinates_find("/etc/subuid", &map->first_other_user, arena);
        uint32_t group_count = subordinates_find("/etc/subgid", &map->first_other_group, arena);

        /* The map is tried in a child first, because newuidmap may be missing, or may lack its
         * privileges under no_new_privs. */
        map->other_count = MIN(user_count, group_count);
        if (map->other_count > 0 && child_run(map_try, map) < 0)
            map->other_count = 0;
    }
    return map;
}
