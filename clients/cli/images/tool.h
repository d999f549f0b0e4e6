/* tool.h: Runs skopeo, umoci and tar for 'sandgate image add', and reports why they failed. */
#pragma once
#include "proto/error.h"

/* This holds the state of one 'sandgate image add'. */
struct image_import {
    struct arena *arena;
    struct error *error;
    const char *source; /* This is the source as the user typed it, for error messages. */
    /* Tools run in this folder and get relative paths, because they would read a colon in an
     * absolute path as the start of a tag. */
    const char *folder;
    const PbIdMap *ids;
};

struct tool_call {
    const char *const *argv;
    bool is_images_root; /* The tool runs as the image's root user, with the image's id map. */
    bool may_fail;
    /* If this callback is set, it gets each line of the tool's output. It returns a negative errno
     * to stop the tool. */
    int (*on_line)(struct image_import *import, const char *line, void *context);
    void *context;
};

int tool_run(struct image_import *import, const struct tool_call *call);

/* tool_run_words(import, "umoci", "init", ...) runs a tool with the default settings. */
#define tool_run_words(import, ...) \
    tool_run((import), &(struct tool_call){(const char *const[]){__VA_ARGS__, NULL}})

/* Fails the import, and returns a negative errno. `reason` must not end with a full stop. */
static inline int image_import_refuse(struct image_import *import, const char *reason)
{
    return error_set(import->error, ERROR_IMAGE_UNUSABLE, import->source, reason);
}
