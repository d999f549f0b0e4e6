#include "workers/task/provision.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define RETRY_MS 100
/* Another fetch may evict an image before the jobs that waited for it have locked it. */
#define FETCHES_MAX 3

struct provision {
    struct transfer_wait wait;
    struct channel_call *arrival;
    bool has_imported;
    bool has_files;
    unsigned fetch_count;
    int image_lock_fd;
};

static const char *sandbox_id_of(const PbPlacement *placement)
{
    return text_is_empty(placement->source_id) ? placement->sandbox_id : placement->source_id;
}

const char *provision_sandbox_folder(const struct task *task, struct arena *arena)
{
    return path_join(task->worker->sandbox_store->path, sandbox_id_of(task->assignment->placement),
                     arena);
}

static int transfer_start(struct task *task, const char *key, PbBuilderOrder *order)
{
    const struct task_events *events = &task->worker->events;

    order->target = task->assignment->target;
    transfers_run(task->worker->transfers, key,
                  arena_format(task->arena, "fetches of %s", task->assignment->owner), order,
                  &task->provision->wait);
    events->on_status_changed(events->context);
    return 0;
}

static void on_arrival_reported(void *context, void *response, const struct error *error)
{
    struct task *task = context;
    struct provision *provision = task->provision;
    const struct task_events *events = &task->worker->events;

    provision->has_files = error == NULL;
    provision->wait.has_failed = error != NULL && !error->retryable;
    error_set(&provision->wait.error, ERROR_SANDBOX_NOT_MOVED, "sandbox",
              "they were sent to another worker meanwhile");
    /* A worker that drains registers again, to be told that this sandbox must move on too. */
    if (error != NULL ? error->retryable : task->worker->is_draining)
        events->on_call_failed(events->context);
    timer_start(task->next_stage, error != NULL ? RETRY_MS : 0);
}

static int arrival_report(struct task *task)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbMoveSandboxRequest *request = pb_move_sandbox_request_new(arena);

    request->worker_id = task->worker->id;
    request->sandbox_id = (char *)sandbox_id_of(task->assignment->placement);
    request->manifest = task->assignment->placement->manifest;
    request->has_arrived = true;
    channel_call(task->worker->channel, CALL_MOVE_SANDBOX, request, on_arrival_reported, task,
                 &task->provision->arrival);
    return 0;
}

static int files_advance(struct task *task, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbPlacement *placement = task->assignment->placement;
    char origin[IMAGE_REFERENCE_SIZE];

    if (placement == NULL || task->provision->has_files)
        return 1;
    if (task->worker->sandbox_store == NULL || !sandbox_id_is_valid(sandbox_id_of(placement)))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    sandbox_store_take_over(task->worker->sandbox_store, sandbox_id_of(placement));
    if (text_is_empty(placement->manifest))
        return 1;

    const char *folder = provision_sandbox_folder(task, arena);
    file_peek(AT_FDCWD, path_join(folder, SANDBOX_ORIGIN_NAME, arena), origin, sizeof(origin));
    if (text_equal(origin, placement->manifest))
        return arrival_report(task);
    if (TAKE(task->provision->has_imported, true))
        return error_set(error, ERROR_SANDBOX_NOT_MOVED, "sandbox", "their copy here was removed");

    PbBuilderOrder *order = pb_builder_order_new(arena);
    order->work_case = PB_BUILDER_ORDER_WORK_IMPORT;
    order->import = placement->manifest;
    order->sandbox_folder = (char *)folder;
    order->sandbox_has_image = !text_is_empty(task->assignment->image);
    return transfer_start(task, folder, order);
}

/* A held sandbox stays on the image that it was made on, even if that image's name now means
 * another, or none. Only a request for another digest is refused. */
static PbLocalImage *earlier_image_open(struct task *task, const PbImageChoice *choice,
                                        const char *digest)
{
    const char *name = choice->stored != NULL ? choice->stored->name : choice->candidates[0];

    if (image_pin(name) != NULL && !text_equal(image_pin(name), digest))
        return NULL;

    PbLocalImage *image = image_open(&task->worker->host_policy.images, digest, task->arena,
                                     &task->provision->image_lock_fd);
    if (image != NULL)
        image->reference =
            image_is_remote(name)
                ? (char *)name
                : arena_format(task->arena, "%s@%s", image_unpin(name, task->arena), digest);
    return image;
}

static PbLocalImage *image_find(struct task *task, const PbImageChoice *choice)
{
    const struct record_file *named = &task->worker->host_policy.images;
    const struct sandbox_store *store =
        task->assignment->placement != NULL ? task->worker->sandbox_store : NULL;
    const char *digest =
        store != NULL
            ? store->backend->find_image(provision_sandbox_folder(task, task->arena), task->arena)
            : NULL;
    PbLocalImage *image = digest != NULL ? earlier_image_open(task, choice, digest) : NULL;

    if (image == NULL)
        image = image_open_choice(named, choice, task->arena, &task->provision->image_lock_fd);
    if (image != NULL && store != NULL && digest == NULL)
        images_note_user(named->state_path, path_folder(store->path, task->arena));
    return image;
}

/* An unconfined worker gets no image. The job is refused later, with the reason. */
static int image_advance(struct task *task, struct error *error)
{
    const PbAssignment *assignment = task->assignment;
    PbImageChoice *choice = assignment->n_images > 0 ? assignment->images[0] : NULL;

    if (text_is_empty(assignment->image) || !task->isolation->features.confines)
        return 1;
    if (choice == NULL || (choice->stored == NULL && choice->n_candidates == 0))
        return error_set(error, ERROR_IMAGE_MISSING, assignment->image);
    if (record_file_refresh(&task->worker->host_policy.images, error) < 0)
        return -EINVAL;
    task->image = image_find(task, choice);
    if (task->image != NULL)
        return 1;

    const char *origin = image_choice_origin(choice);
    if (origin == NULL || task->provision->fetch_count++ == FETCHES_MAX)
        return error_set(error, ERROR_IMAGE_MISSING,
                         choice->n_candidates == 1 ? choice->candidates[0] : assignment->image);

    PbBuilderOrder *order = pb_builder_order_new(task->arena);
    order->work_case = PB_BUILDER_ORDER_WORK_FETCH;
    order->fetch = true;
    order->images = &choice;
    order->n_images = 1;
    return transfer_start(task, origin, order);
}

int provision_advance(struct task *task, struct error *error)
{
    if (task->assignment->placement == NULL && text_is_empty(task->assignment->image))
        return 1;
    if (task->provision == NULL) {
        task->provision = arena_take(task->arena, sizeof(*task->provision));
        *task->provision = (struct provision){{task->next_stage}, .image_lock_fd = -1};
    }
    if (provision_is_fetching(task) || task->provision->arrival != NULL)
        return 0;
    if (task->provision->wait.has_failed) {
        *error = task->provision->wait.error;
        return -EREMOTEIO;
    }

    int status = files_advance(task, error);
    return status <= 0 ? status : image_advance(task, error);
}

bool provision_is_fetching(const struct task *task)
{
    return task->provision != NULL && transfer_is_awaited(&task->provision->wait);
}

void provision_end(struct task *task)
{
    if (task->provision == NULL)
        return;
    transfer_abandon(&task->provision->wait);
    channel_abandon(&task->provision->arrival);
    fd_release(&task->provision->image_lock_fd);
}
