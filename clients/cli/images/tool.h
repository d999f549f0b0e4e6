/* tool.h: Runs skopeo, umoci and tar for 'sandgate image add', and reports why they failed. */
#pragma once
#include "proto/error.h"

/* What one 'image add' works with. */
struct image_import {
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
    int (*on_line)(struct image_import *import, const char *line, void *context);
    void *context;
};

int tool_run(struct image_import *import, const struct tool_call *call);

/* tool_say(import, "umoci", "init", ...) for the usual call. */
#define tool_say(import, ...) \
    tool_run((import), &(struct tool_call){(const char *const[]){__VA_ARGS__, NULL}})

/* `reason` does not end with a full stop. Returns a negative errno. */
static inline int image_import_refuse(struct image_import *import, const char *reason)
{
    return error_set(import->error, ERROR_IMAGE_UNUSABLE, import->source, reason);
}
