/* These commands manage the container images on this host. */
#include <signal.h>

#include "base/text.h"
#include "clients/cli/images/image_store.h"
#include "clients/command/command.h"
#include "clients/command/table.h"
#include "proto/model/image.h"
#include "proto/options/options.h"

struct add_settings {
    bool is_insecure;
};

static void images_print(struct invocation *invocation, void *const *records, size_t count)
{
    struct table table = {.arena = invocation->arena, .keeps_long_cells = true};

    table_add(&table, "IMAGE", "DIGEST", "ADDED", "SOURCE");
    for (size_t i = 0; i < count; i++) {
        const PbImage *image = records[i];

        if (invocation->json)
            json_print(image);
        table_add(&table, image->name, image->digest,
                  table_time(image->created_at, invocation->arena), image->source);
    }
    if (!invocation->json)
        table_print(&table);
}

/* This handler does nothing. Ctrl-C ends the tool that is running, and this process survives to
 * clean up. */
static void on_interrupt(int number)
{
}

static int add_run(struct invocation *invocation)
{
    const struct add_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    struct error *error = &invocation->error;
    PbImage *image = pb_image_new(arena);

    image->name = invocation->operands.items[0];
    image->source = invocation->operands.items[1];
    if (strchr(image->name, '@') != NULL || image_reference_check("name", image->name, error) < 0)
        return invocation_refuse(
            invocation, "That cannot be an image's name",
            "Use one like debian-12: up to 64 lower-case letters, digits and ._-");

    AUTO_IMAGE_STORE struct image_store store;
    if (image_store_init(&store, locations_state(&invocation->locations, arena), arena, error) < 0)
        return -EINVAL;
    signal(SIGINT, on_interrupt);
    if (image_store_add(&store, image, settings->is_insecure, error) < 0)
        return -EINVAL;
    images_print(invocation, (void *[]){image}, 1);
    return EXIT_SUCCESS;
}

static const struct option add_options[] = {
    {"insecure", 0, OPTION_FLAG, offsetof(struct add_settings, is_insecure), NULL,
     "accept a registry with plain HTTP or an unknown certificate"},
    {0},
};

const struct command image_add_command = {
    .name = "image add",
    .summary = "unpack a container image for jobs to run on",
    .usage = "NAME SOURCE",
    .details = "SOURCE is one of:\n"
               "  docker://REGISTRY/NAME:TAG   an image in a registry; 'skopeo login' gives it a "
               "password\n"
               "  FOLDER[:TAG]                 an OCI layout\n"
               "  FILE[:TAG]                   an OCI archive, or one from 'docker save'\n"
               "  FOLDER                       the files of a root\n"
               "\n"
               "NAME then means that image until it is removed. Run it on each worker's host, as "
               "the worker's\n"
               "user and with its state folder. It needs skopeo and umoci.\n",
    .options = {add_options},
    .settings_size = sizeof(struct add_settings),
    .operands_min = 2,
    .operands_max = 2,
    .json_help = "print JSON",
    .run = add_run,
};

static int list_run(struct invocation *invocation)
{
    AUTO_RECORD_FILE struct record_file record_file = {
        &images_type, locations_state(&invocation->locations, invocation->arena)};

    if (record_file_refresh(&record_file, &invocation->error) < 0)
        return -EINVAL;
    images_print(invocation, record_file.records, record_file.count);
    return EXIT_SUCCESS;
}

const struct command image_list_command = {
    .name = "image list",
    .summary = "list the images on this host",
    .details =
        "Lists the images on this host. 'sandgate status --json' lists those of every worker.\n",
    .json_help = "print JSON Lines",
    .run = list_run,
};

static int remove_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    AUTO_IMAGE_STORE struct image_store store;

    if (image_store_init(&store, locations_state(&invocation->locations, arena), arena,
                         &invocation->error) < 0)
        return -EINVAL;
    return image_store_remove(&store, invocation->operands.items[0], &invocation->error);
}

const struct command image_remove_command = {
    .name = "image remove",
    .summary = "remove an image from this host",
    .usage = "NAME",
    .details = "Refuses while a job or a held sandbox is running on it. A stopped sandbox keeps "
               "its layer, and\n"
               "works again once the same image is added again.\n",
    .operands_min = 1,
    .operands_max = 1,
    .run = remove_run,
};
