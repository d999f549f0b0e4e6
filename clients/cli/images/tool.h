/* tool.h: runs skopeo, umoci and tar for 'sandgate image add', and passes on why they failed. */
#pragma once
#include "proto/error.h"

/* What one 'image add' works with. */
struct workshop {
    struct arena *arena;
    struct error *error;
    const char *source; /* As it was given, for errors. */
    /* Tools run in here and get relative paths, since they take a colon for the start of a tag. */
    const char *folder;
    const PbIdMap *ids;
};

struct tool_call {
    const char *const *argv;
    bool is_images_root; /* It needs the ids that the image's files will have. */
    bool may_fail;
    /* If not NULL, gets each line of its output, and returns a negative errno to stop it. */
    int (*on_line)(struct workshop *workshop, const char *line, void *context);
    void *context;
};

int tool_run(struct workshop *workshop, const struct tool_call *call);

/* tool_say(workshop, "umoci", "init", ...) for the usual call. */
#define tool_say(workshop, ...) \
    tool_run((workshop), &(struct tool_call){(const char *const[]){__VA_ARGS__, NULL}})

/* `reason` does not end with a full stop. Returns a negative errno. */
static inline int workshop_refuse(struct workshop *workshop, const char *reason)
{
    return error_set(workshop->error, ERROR_IMAGE_UNUSABLE, workshop->source, reason);
}
