#include "broker/pool/image_choice.h"

#include "base/text.h"

static bool image_is_newer(const PbImage *image, const PbImage *other)
{
    return other == NULL || strcmp(image->created_at, other->created_at) > 0;
}

static PbImage *image_from_reference(const char *reference, struct arena *arena)
{
    PbImage *image = pb_image_new(arena);

    image->name = image_unpin(reference, arena);
    image->digest = arena_string(arena, text_or_empty(image_pin(reference)));
    return image;
}

const PbImage *pool_find_host_image(const struct pool *pool, const char *wanted,
                                    struct arena *arena)
{
    const char *name = image_unpin(wanted, arena);
    const char *pin = image_pin(wanted);
    const PbImage *newest = NULL;
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link) {
        const PbImage *image = index_find(&worker->images.by_name, name);

        if (image != NULL && (pin == NULL || text_equal(pin, image->digest)) &&
            image_is_newer(image, newest))
            newest = image;
    }
    if (newest != NULL)
        return newest;

    const char *reference = NULL;
    return peers_find_image(&pool->peers, wanted, &reference) != NULL
               ? image_from_reference(reference, arena)
               : NULL;
}

static void name_list(const struct pool *pool, const char *reference, struct index *listed,
                      struct arena *arena, struct image_list *images)
{
    char *name = image_unpin(reference, arena);
    const PbImage *image =
        index_find(listed, name) == NULL ? pool_find_host_image(pool, name, arena) : NULL;

    if (image == NULL)
        return;
    index_add(listed, name, name);
    ARENA_APPEND(arena, images->items, images->count, message_copy(arena, image));
}

void pool_list_host_images(const struct pool *pool, struct arena *arena, struct image_list *images)
{
    struct index listed = {0};
    PbWorkerStatus **statuses = NULL;
    size_t count = 0;

    pool_describe(pool, arena, &statuses, &count);
    for (size_t i = 0; i < pool->peers.count; i++)
        for (size_t j = 0; j < pool->peers.items[i].status->n_workers; j++)
            ARENA_APPEND(arena, statuses, count, pool->peers.items[i].status->workers[j]);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < statuses[i]->n_images; j++)
            name_list(pool, statuses[i]->images[j], &listed, arena, images);
    index_clear(&listed, NULL);
}

static PbImage *stored_find(const PbJobMetadata *metadata, const char *wanted, struct arena *arena)
{
    for (size_t i = 0; i < metadata->n_stored_images; i++)
        if (image_matches(wanted, image_reference(metadata->stored_images[i], arena)))
            return message_copy(arena, metadata->stored_images[i]);
    return NULL;
}

static void choice_narrow(const struct pool *pool, const PbJobMetadata *metadata,
                          PbImageChoice *choice, struct arena *arena)
{
    for (size_t i = 0; i < choice->n_candidates; i++) {
        choice->stored = stored_find(metadata, choice->candidates[i], arena);
        if (choice->stored != NULL ||
            pool_find_host_image(pool, choice->candidates[i], arena) != NULL) {
            choice->candidates += i;
            choice->n_candidates = choice->stored == NULL;
            return;
        }
    }
}

PbImageGrant *images_choose(const struct pool *pool, const struct grant *grant,
                            const PbJobMetadata *metadata, struct arena *arena)
{
    PbImageGrant *granted = grant_images(grant, arena);

    for (size_t i = 0; i < granted->n_choices; i++)
        choice_narrow(pool, metadata, granted->choices[i], arena);
    return granted;
}

static void need_add(struct image_need *need, const struct pool *pool, const char *wanted,
                     struct arena *arena)
{
    const PbImage *image = pool_find_host_image(pool, wanted, arena);

    if (image != NULL && need->host_image == NULL)
        need->host_image = image_reference(image, arena);
    if (image_is_remote(wanted) && need->cache_key == NULL)
        need->cache_key = image_cache_key(wanted, arena);
}

/* A job that makes an image goes where the earlier one of that name is. That is where its steps are
 * cached, and without a registry it keeps the name on one host. */
struct image_need images_need(const struct pool *pool, const struct grant *grant,
                              const PbJobMetadata *metadata, struct arena *arena)
{
    const PbImageGrant *granted = images_choose(pool, grant, metadata, arena);
    const PbImageTarget *target = metadata->target;
    struct image_need need = {.needs_gvisor = grant_parameters(grant)->needs_gvisor};

    if (target != NULL && !text_is_empty(target->earlier_digest))
        need.cache_key = image_cache_key(target->earlier_digest, arena);
    for (size_t i = 0; i < granted->n_choices; i++) {
        const PbImageChoice *choice = granted->choices[i];

        if (choice->stored == NULL)
            need_add(&need, pool, choice->candidates[choice->n_candidates - 1], arena);
        else if (need.cache_key == NULL)
            need.cache_key = image_cache_key(choice->stored->digest, arena);
    }
    if (target != NULL && text_is_empty(target->registry))
        need_add(&need, pool, target->name, arena);
    return need;
}
