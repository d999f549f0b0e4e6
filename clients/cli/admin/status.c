/* These commands show the brokers and their workers, and drain a worker. */
#include "base/log.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/table.h"
#include "proto/codec/json.h"

static char *number(uint32_t value, struct arena *arena)
{
    return arena_format(arena, "%u", value);
}

static void brokers_print(const PbStatus *status, struct arena *arena)
{
    struct table table = {.arena = arena};

    table_add(&table, "BROKER", "HOST", "VERSION", "STORE", "POLICY", "RUNNING", "WAITING");
    for (size_t i = 0; i < status->n_brokers; i++) {
        const PbBrokerStatus *broker = status->brokers[i];

        table_add(&table, broker->broker_id, broker->name, broker->version, status->store,
                  broker->policy, number(broker->running_jobs, arena),
                  number(broker->waiting_jobs, arena));
    }
    table_print(&table);
}

static void workers_print(const PbListWorkersResponse *list, struct arena *arena)
{
    struct table table = {.arena = arena};

    table_add(&table, "WORKER", "HOST", "VERSION", "ENVIRONMENT", "STATE", "SLOTS", "SANDBOXES",
              "IMAGES", "LACKS");
    for (size_t i = 0; i < list->n_workers; i++) {
        const PbWorkerStatus *worker = list->workers[i];

        table_add(
            &table, worker->worker_id, worker->name, worker->version, worker->environment,
            worker->state, arena_format(arena, "%u/%u", worker->busy_slots, worker->slots),
            number(worker->running_sandboxes, arena), number((uint32_t)worker->n_images, arena),
            string_list_join(&(struct string_list){worker->lacks, worker->n_lacks}, ", ", arena));
    }
    table_print(&table);
    for (size_t i = 0; i < list->n_workers; i++)
        for (size_t j = 0; j < list->workers[i]->n_warnings; j++)
            printf("\n%s: %s\n", list->workers[i]->worker_id, list->workers[i]->warnings[j]);
}

static int workers_fetch(struct invocation *invocation, PbListWorkersResponse *all)
{
    PbListWorkersRequest *request = pb_list_workers_request_new(invocation->arena);
    PbListWorkersResponse *page = NULL;

    do {
        if (invocation_call(invocation, CALL_LIST_WORKERS, request, invocation->arena, &page) < 0)
            return -EREMOTEIO;
        for (size_t i = 0; i < page->n_workers; i++)
            ARENA_APPEND(invocation->arena, all->workers, all->n_workers, page->workers[i]);
        request->page_token = page->next_page_token;
    } while (!text_is_empty(request->page_token));
    return 0;
}

static int status_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    PbListWorkersResponse *workers = pb_list_workers_response_new(arena);
    PbStatus *status = NULL;

    if (invocation_call(invocation, CALL_GET_STATUS, pb_status_request_new(arena), arena, &status) <
            0 ||
        workers_fetch(invocation, workers) < 0)
        return -EREMOTEIO;
    if (invocation->json) {
        AUTO_JSON json_t *tree = json_from_message(status);
        AUTO_JSON json_t *list = json_from_message(workers);

        json_object_del(tree, "samples");
        json_object_set(tree, "workers", json_object_get(list, "workers"));
        json_dumpf(tree, stdout, 0);
        putchar('\n');
        return EXIT_SUCCESS;
    }
    brokers_print(status, arena);
    putchar('\n');
    workers_print(workers, arena);
    return EXIT_SUCCESS;
}

const struct command status_command = {
    .name = "status",
    .summary = "show the brokers, their queues and their workers",
    .details = "Lists every broker on the store, and every worker. Needs the route status:read.\n",
    .json_help = "print one JSON object",
    .run = status_run,
};

static int drain_run(struct invocation *invocation)
{
    PbDrainWorkerRequest *request = pb_drain_worker_request_new(invocation->arena);
    PbWorkerStatus *worker = NULL;

    request->worker = invocation->operands.items[0];
    if (invocation_call(invocation, CALL_DRAIN_WORKER, request, invocation->arena, &worker) < 0)
        return -EREMOTEIO;
    log_line("The worker %s is draining, with %u of its slots in use.", worker->worker_id,
             worker->busy_slots);
    return EXIT_SUCCESS;
}

const struct command drain_command = {
    .name = "drain",
    .summary = "have a worker finish its jobs and exit",
    .usage = "WORKER",
    .details = "The worker, given by its id or its host's name, takes no more jobs. It hands back "
               "those that\n"
               "outlast its --drain-time, at no cost in retries, and exits. Needs the route "
               "workers:drain.\n",
    .operands_min = 1,
    .operands_max = 1,
    .run = drain_run,
};
