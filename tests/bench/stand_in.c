/* stand_in WORKERS SLOTS JOBS
 *
 * Workers that speak the real protocol, each on its own connection, and run nothing. They keep
 * their first jobs, and print a line when every slot is taken. After a line on standard input they
 * finish each job as it comes, and at the end print how many that was each second. */
#include "base/clock.h"
#include "base/identifier.h"
#include "base/log.h"
#include "base/program.h"
#include "base/units.h"
#include "proto/link/channel.h"
#include "proto/message.h"
#include "proto/model/result.h"
#include "proto/options/locations.h"

#define HEARTBEAT_MS 5000

struct fleet {
    struct event_base *loop;
    struct arena *arena;
    uint32_t slots;
    uint32_t held_count;
    uint32_t finished_count;
    bool is_released;
};

struct stand_in {
    struct fleet *fleet;
    struct channel *channel;
    char id[IDENTIFIER_SIZE];
    PbHold **holds;
    size_t hold_count;
};

static void success_require(const struct error *error)
{
    if (error == NULL)
        return;
    error_log(error);
    exit(EXIT_FAILURE);
}

static void on_finished(void *context, void *response, const struct error *error);

static void hold_finish(struct stand_in *worker, PbHold *hold)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbFinishRequest *request = pb_finish_request_new(arena);

    request->hold = hold;
    request->result = pb_result_new(arena);
    request->result->verdict = VERDICT_OK;
    channel_call(worker->channel, CALL_FINISH, request, on_finished, worker, NULL);
}

static void orders_obey(struct stand_in *worker, const PbOrders *orders)
{
    struct fleet *fleet = worker->fleet;

    for (size_t i = 0; i < orders->n_orders; i++) {
        if (fleet->is_released) {
            hold_finish(worker, orders->orders[i]->hold);
        } else {
            ARENA_APPEND(fleet->arena, worker->holds, worker->hold_count,
                         message_copy(fleet->arena, orders->orders[i]->hold));
            fleet->held_count++;
        }
    }
}

static void on_finished(void *context, void *response, const struct error *error)
{
    struct stand_in *worker = context;

    success_require(error);
    worker->fleet->finished_count++;
    orders_obey(worker, response);
}

static void on_leased(void *context, void *response, const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct stand_in *worker = context;
    PbLeaseRequest *request = pb_lease_request_new(arena);

    success_require(error);
    if (((const ProtobufCMessage *)response)->descriptor == PB_ORDERS)
        orders_obey(worker, response);
    request->worker_id = worker->id;
    request->epoch = 1;
    channel_call(worker->channel, CALL_LEASE, request, on_leased, worker, NULL);
}

static void on_heartbeat(void *context, void *response, const struct error *error)
{
    success_require(error);
}

static void on_heartbeat_due(int fd, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct stand_in *worker = context;
    PbHeartbeatRequest *request = pb_heartbeat_request_new(arena);

    request->worker_id = worker->id;
    channel_call(worker->channel, CALL_HEARTBEAT, request, on_heartbeat, worker, NULL);
}

static void stand_in_start(struct stand_in *worker, struct fleet *fleet)
{
    const struct locations locations = {0};
    struct channel_settings settings = {.url = locations_named_broker(&locations)};
    PbRegisterRequest *request = pb_register_request_new(fleet->arena);
    struct error error;

    worker->fleet = fleet;
    identifier_new('w', worker->id);
    if (locations_token(&locations, fleet->arena, (char **)&settings.token, &error) < 0 ||
        channel_new(fleet->loop, &settings, &worker->channel, &error) < 0)
        success_require(&error);
    request->protocol_version = WORKER_PROTOCOL_VERSION;
    request->worker_id = worker->id;
    request->slots = fleet->slots;
    request->epoch = 1;
    request->shelf = pb_shelf_new(fleet->arena);
    request->shelf->shelf_id = worker->id;
    channel_call(worker->channel, CALL_REGISTER, request, on_leased, worker, NULL);
    loop_repeat(fleet->loop, HEARTBEAT_MS, on_heartbeat_due, worker);
}

int main(int argc, char **argv)
{
    struct fleet fleet = {loop_new(), arena_new()};
    uint32_t worker_count = 0;
    uint32_t job_count = 0;

    if (argc != 4 || units_parse_count(argv[1], &worker_count) < 0 ||
        units_parse_count(argv[2], &fleet.slots) < 0 ||
        units_parse_count(argv[3], &job_count) < 0) {
        log_line("usage: stand_in WORKERS SLOTS JOBS");
        return EXIT_FAILURE;
    }
    program_raise_file_limit();

    struct stand_in *workers = arena_take(fleet.arena, worker_count * sizeof(*workers));
    for (uint32_t i = 0; i < worker_count; i++) {
        stand_in_start(&workers[i], &fleet);
        while (fleet.held_count < (i + 1) * fleet.slots)
            event_base_loop(fleet.loop, EVLOOP_ONCE);
    }
    puts("full");
    fflush(stdout);
    getchar();

    int64_t started_us = clock_steady_us();
    fleet.is_released = true;
    for (uint32_t i = 0; i < worker_count; i++)
        for (size_t j = 0; j < workers[i].hold_count; j++)
            hold_finish(&workers[i], workers[i].holds[j]);
    while (fleet.finished_count < job_count)
        event_base_loop(fleet.loop, EVLOOP_ONCE);
    printf("%.0f\n", job_count / ((double)(clock_steady_us() - started_us) / 1e6));
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
