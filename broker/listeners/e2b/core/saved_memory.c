#include "broker/listeners/e2b/core/saved_memory.h"

#include "base/text.h"
#include "broker/listeners/e2b/core/sandbox.h"

/* The fork has the digest of its snapshot's image in this label. */
#define LABEL_SNAPSHOT E2B_LABEL_PREFIX "snapshot"

char *e2b_memory_key(const char *name, struct arena *arena)
{
    char digest[DIGEST_TEXT_SIZE];

    return arena_format(arena, "e2b-snapshot-%.32s", digest_of(bytes_of_text(name), digest));
}

void e2b_memory_save(struct e2b_request *request, const char *name, e2b_step_fn *next)
{
    PbForkRequest *fork = pb_fork_request_new(request->arena);

    fork->sandbox = request->key;
    fork->new_sandbox = e2b_memory_key(name, request->arena);
    fork->settings = pb_fork_settings_new(request->arena);
    fork->settings->is_template = true;
    message_map_put(fork->settings, "labels", LABEL_SNAPSHOT, request->image->digest,
                    request->arena);
    e2b_try(request, CALL_FORK, fork, next);
}

void e2b_memory_release(struct e2b_request *request, const char *name, e2b_step_fn *next)
{
    PbSandboxRequest *release = pb_sandbox_request_new(request->arena);

    release->sandbox = e2b_memory_key(name, request->arena);
    e2b_try(request, CALL_RELEASE, release, next);
}

void e2b_memory_find(struct e2b_request *request, const char *name, e2b_step_fn *next)
{
    PbGetSandboxRequest *get = pb_get_sandbox_request_new(request->arena);

    get->sandbox = e2b_memory_key(name, request->arena);
    e2b_try(request, CALL_GET_SANDBOX, get, next);
}

const PbSandbox *e2b_memory_found(const struct e2b_request *request)
{
    const PbSandbox *fork = request->error == NULL ? request->response : NULL;
    const char *digest = fork != NULL ? labels_find(LABELS_OF(fork), LABEL_SNAPSHOT) : NULL;

    return digest != NULL && text_equal(digest, request->image->digest) ? fork : NULL;
}
