/* Makes and lists snapshots. A snapshot is an image that Commit has made. Under gVisor it has its
 * sandbox's processes too, as core/saved_memory.h describes. */
#include "base/text.h"
#include "broker/listeners/e2b/control/handlers.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/input.h"
#include "broker/listeners/e2b/core/saved_memory.h"
#include "broker/listeners/e2b/core/template.h"
#include "proto/model/image.h"
#include "proto/model/result.h"

#define UNNAMED_PREFIX "snapshot-"
#define RANDOM_PART_SIZE 17

struct listing {
    const char *source;
    const char *name;
    const char *last_name;
};

static json_t *snapshot_json(const char *name)
{
    return json_pack("{ss so}", "snapshotID", name, "names",
                     text_starts_with(name, UNNAMED_PREFIX) ? json_array()
                                                            : json_pack("[s]", name));
}

static const char *name_of(const struct e2b_request *request)
{
    return ((const PbCommitRequest *)request->state)->name;
}

static bool memory_can_be_saved(const struct e2b_request *request)
{
    return text_equal(request->sandbox->isolation, ISOLATION_GVISOR);
}

static void on_saved(struct e2b_request *request)
{
    e2b_answer(request, HTTP_STATUS_CREATED, snapshot_json(name_of(request)));
}

static void on_half_removed(struct e2b_request *request)
{
    e2b_refuse(request, request->state);
}

/* A snapshot that should have had processes is not left with only its files. */
static void on_memory_saved(struct e2b_request *request)
{
    PbRemoveImageRequest *removal = pb_remove_image_request_new(request->arena);

    if (request->error == NULL) {
        on_saved(request);
        return;
    }
    removal->name = (char *)name_of(request);
    request->state = arena_copy(request->arena, request->error, sizeof(*request->error));
    e2b_try(request, CALL_REMOVE_IMAGE, removal, on_half_removed);
}

static void on_image_found(struct e2b_request *request)
{
    if (request->image == NULL)
        e2b_fail(request, ERROR_E2B_NOT_FOUND, name_of(request), "snapshot");
    else
        e2b_memory_save(request, name_of(request), on_memory_saved);
}

static void on_earlier_memory_released(struct e2b_request *request)
{
    const PbE2bSnapshot *wanted = request->body;

    if (memory_can_be_saved(request) && (wanted->mode_case == 0 || wanted->memory))
        e2b_image_find(request, name_of(request), on_image_found);
    else
        on_saved(request);
}

static void on_committed(struct e2b_request *request)
{
    struct error error;

    if (result_check(((const PbProgress *)request->response)->result, &error) < 0)
        e2b_refuse(request, &error);
    else
        e2b_memory_release(request, name_of(request), on_earlier_memory_released);
}

static void on_commit_begun(struct e2b_request *request)
{
    e2b_follow_job(request, NULL, on_committed);
}

void e2b_snapshot(struct e2b_request *request)
{
    const PbE2bSnapshot *wanted = request->body;
    PbCommitRequest *commit = request->state = pb_commit_request_new(request->arena);
    char random_part[RANDOM_PART_SIZE];

    identifier_random(random_part, sizeof(random_part));
    commit->sandbox = request->key;
    commit->name = text_is_empty(wanted->name)
                       ? arena_format(request->arena, UNNAMED_PREFIX "%s", random_part)
                       : e2b_image_name(wanted->name, request->arena);
    if (wanted->mode_case != 0 && wanted->memory && !memory_can_be_saved(request))
        e2b_fail(request, ERROR_E2B_UNSUPPORTED, "a snapshot of memory without gVisor");
    else
        e2b_call(request, CALL_COMMIT, commit, on_commit_begun);
}

static const char *short_name_of(const PbImage *image)
{
    const char *slash = strrchr(image->name, '/');

    return slash != NULL ? slash + 1 : image->name;
}

static bool image_is_wanted(const struct listing *listing, const PbImage *image)
{
    return text_starts_with(image->source, IMAGE_SOURCE_SANDBOX) &&
           (text_is_empty(listing->source) ||
            text_equal(image->source + strlen(IMAGE_SOURCE_SANDBOX), listing->source)) &&
           (text_is_empty(listing->name) || text_equal(short_name_of(image), listing->name));
}

static void on_page_read(struct e2b_request *request);

static void page_read(struct e2b_request *request, char *token)
{
    PbListImagesRequest *next = pb_list_images_request_new(request->arena);

    next->page_token = token;
    e2b_call(request, CALL_LIST_IMAGES, next, on_page_read);
}

static void on_page_read(struct e2b_request *request)
{
    const PbListImagesResponse *page = request->response;
    struct listing *listing = request->state;
    size_t page_size = e2b_page_size(request);
    bool has_more = false;

    for (size_t i = 0; i < page->n_images; i++) {
        if (!image_is_wanted(listing, page->images[i]))
            continue;
        has_more = json_array_size(request->result) == page_size;
        if (has_more)
            break;
        listing->last_name = arena_string(request->arena, page->images[i]->name);
        json_array_append_new(request->result, snapshot_json(short_name_of(page->images[i])));
    }
    if (has_more)
        http_peer_add_field(request->peer, "X-Next-Token", listing->last_name);
    if (has_more || text_is_empty(page->next_page_token))
        e2b_answer(request, HTTP_STATUS_OK, TAKE_POINTER(request->result));
    else
        page_read(request, page->next_page_token);
}

void e2b_list_snapshots(struct e2b_request *request)
{
    E2B_SET_STATE(request, struct listing, e2b_query(request, "sandboxID"),
                  e2b_image_name(e2b_query(request, "name"), request->arena));
    request->result = json_array();
    page_read(request, e2b_query(request, "nextToken"));
}
