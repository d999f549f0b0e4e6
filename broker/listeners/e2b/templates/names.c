/* Handles the requests that name a finished template, which is an image. */
#include "base/text.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/saved_memory.h"
#include "broker/listeners/e2b/core/template.h"
#include "broker/listeners/e2b/templates/handlers.h"

static void on_found(struct e2b_request *request)
{
    char *alias = request->parameters[0];

    if (request->image == NULL && !e2b_template_is_default(alias))
        e2b_fail(request, ERROR_E2B_NOT_FOUND, alias, "template");
    else
        e2b_answer(request, HTTP_STATUS_OK,
                   json_pack("{ss sb}", "templateID", e2b_image_name(alias, request->arena),
                             "public", false));
}

void e2b_find_template(struct e2b_request *request)
{
    e2b_image_find(request, request->parameters[0], on_found);
}

static void on_removed(struct e2b_request *request)
{
    e2b_memory_release(request, e2b_image_name(request->parameters[0], request->arena),
                       e2b_answer_nothing);
}

void e2b_remove_template(struct e2b_request *request)
{
    PbRemoveImageRequest *removal = pb_remove_image_request_new(request->arena);

    removal->name = e2b_image_name(request->parameters[0], request->arena);
    /* E2B's route for removing tags looks like this one. */
    if (text_equal(request->parameters[0], "tags"))
        e2b_fail(request, ERROR_E2B_UNSUPPORTED, "DELETE /templates/tags");
    else
        e2b_call(request, CALL_REMOVE_IMAGE, removal, on_removed);
}
