/* inventory.h: Watches the images on a worker's host, which its administrator can change while it
 * runs. */
#pragma once
#include "base/loop.h"
#include "base/string_list.h"

struct inventory;

/* The path must outlive it. */
struct inventory *inventory_new(struct event_base *loop, const char *state_path,
                                void (*on_changed)(void *context), void *context);

/* Accepts NULL. */
void inventory_free(struct inventory *inventory);

/* Returns each image as NAME@DIGEST. The list is valid until the loop's next turn. */
struct string_list inventory_list(const struct inventory *inventory);
