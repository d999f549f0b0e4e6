#include "workers/held/unlocked_stores.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/model/sandbox_store_file.h"

#define POLL_MS 500

struct unlocked_stores {
    const char *state_path;
    struct event *poll;
    char described[DIGEST_TEXT_SIZE]; /* A digest of the list that the broker was last sent. */
    void (*on_changed)(void *context);
    void *context;
};

/* The lock is a shared one, so that two workers which test it at once do not see each other as its
 * holder. */
static bool sandbox_store_is_vacant(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
}

static PbShelf *unlocked_stores_find(const char *state_path, struct arena *arena)
{
    PbShelf *found = pb_shelf_new(arena);
    char **names = NULL;
    size_t count = 0;

    folder_list(AT_FDCWD, path_join(state_path, "held", arena), arena, 2 * SANDBOX_STORES_MAX,
                &names, &count);
    for (size_t i = 0; i < count; i++) {
        const char *path = sandbox_store_file_path(state_path, names[i], arena);
        char *id = arena_take(arena, IDENTIFIER_SIZE);

        if (!sandbox_store_is_vacant(path) || sandbox_store_file_read(path, id) < 0)
            continue;
        ARENA_APPEND(arena, found->vacant_ids, found->n_vacant_ids, id);
        if (text_equal(names[i], SANDBOX_STORE_LOCAL_NAME))
            found->vacant_local_id = id;
    }
    return found;
}

static void on_poll(int fd, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct unlocked_stores *unlocked_stores = context;
    char digest[DIGEST_TEXT_SIZE];

    digest_of(message_pack(arena, unlocked_stores_find(unlocked_stores->state_path, arena)),
              digest);
    if (!text_equal(digest, unlocked_stores->described))
        unlocked_stores->on_changed(unlocked_stores->context);
}

void unlocked_stores_describe(struct unlocked_stores *unlocked_stores, PbShelf *sandbox_store,
                              struct arena *arena)
{
    const PbShelf *found = unlocked_stores_find(unlocked_stores->state_path, arena);

    digest_of(message_pack(arena, found), unlocked_stores->described);
    sandbox_store->vacant_ids = found->vacant_ids;
    sandbox_store->n_vacant_ids = found->n_vacant_ids;
    sandbox_store->vacant_local_id = found->vacant_local_id;
}

struct unlocked_stores *unlocked_stores_new(struct event_base *loop, const char *state_path,
                                            void (*on_changed)(void *context), void *context)
{
    struct unlocked_stores *unlocked_stores = memory_new(sizeof(*unlocked_stores));

    unlocked_stores->state_path = state_path;
    unlocked_stores->poll = loop_repeat(loop, POLL_MS, on_poll, unlocked_stores);
    unlocked_stores->on_changed = on_changed;
    unlocked_stores->context = context;
    return unlocked_stores;
}

void unlocked_stores_free(struct unlocked_stores *unlocked_stores)
{
    if (unlocked_stores != NULL)
        loop_forget(&unlocked_stores->poll);
    free(unlocked_stores);
}
