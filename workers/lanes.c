#include "workers/lanes.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/words.h"
#include "workers/diagnosis.h"
#include "workers/reaper.h"
#include "workers/spawn.h"

/* How long a launcher may take to build its first sandbox. */
#define START_PATIENCE_MS 60000
#define STEP_START "start " LAUNCHER

#define TERMINAL_USUAL_ROWS 24
#define TERMINAL_USUAL_COLUMNS 80
/* How long a launcher's extra lanes outlast the need for them. */
#define EXTRA_LANES_KEPT_MS 15000

struct lane {
    TAILQ_ENTRY(lane) link; /* While it is parked. */
    struct lanes *lanes;
    int fd;
    struct event *readable;
    struct claim *claim;
    bool is_parked;
    bool is_tentative; /* A launcher's extra lane, which has yet to build a sandbox. */
};

TAILQ_HEAD(claims, claim);

struct lanes {
    struct lanes_settings settings;
    struct event_base *loop;
    pid_t launcher_pid;
    int keeper_fd;     /* -1 unless the lanes are a held sandbox's. */
    int orders_fd;     /* The launcher's; -1 if there is none. */
    unsigned open_end; /* No lane from here on has ever been opened. */
    struct report host;
    struct lane *all;
    TAILQ_HEAD(, lane) parked;
    struct claims waiting; /* No more than the worker has tasks. */
    bool has_started;
    bool is_broken;
    bool has_failed_to_grow;
    struct event *review;
    struct event *start_deadline; /* NULL unless the launcher is starting. */
    struct failure start_failure; /* Its step is empty unless the start has failed. */
    struct event *shrink;
};

static void claim_end(struct claim *claim, const struct report *report)
{
    if (claim->lane != NULL)
        claim->lane->claim = NULL;
    claim->lane = NULL;
    fds_release(claim->fds, JOB_FD_COUNT);
    claim->on_ended(claim->context, report);
}

static void waiting_end(struct lanes *lanes, struct claim *claim, const struct report *report)
{
    TAILQ_REMOVE(&lanes->waiting, claim, link);
    claim_end(claim, report);
}

/* Ends the waiting claims that will never get a sandbox. */
static void on_review(int fd, short what, void *context)
{
    struct lanes *lanes = context;
    struct claim *next;

    for (struct claim *claim = TAILQ_FIRST(&lanes->waiting); claim != NULL; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (claim->order.kind == ORDER_STOP)
            waiting_end(lanes, claim, &(struct report){.outcome.ending = ENDING_STOPPED});
        else if (lanes_start_failure(lanes) != NULL)
            waiting_end(lanes, claim,
                        &(struct report){.outcome.ending = ENDING_SETUP_FAILED,
                                         .failure = lanes->start_failure});
        else if (lanes->is_broken)
            waiting_end(lanes, claim, &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
    }
}

/* A send fails if its receiver has died or has stopped reading. The hang-up then ends the claim,
 * and later sends fail at once. */
static void order_send(int fd, const struct order *order, const int *fds, size_t fd_count)
{
    if (packet_send(fd, order, sizeof(*order), fds, fd_count) < 0)
        shutdown(fd, SHUT_RDWR);
}

static void claims_match(struct lanes *lanes)
{
    struct claim *claim;
    struct lane *lane;

    while ((claim = TAILQ_FIRST(&lanes->waiting)) != NULL && claim->order.kind == ORDER_START &&
           (lane = TAILQ_FIRST(&lanes->parked)) != NULL) {
        TAILQ_REMOVE(&lanes->waiting, claim, link);
        TAILQ_REMOVE(&lanes->parked, lane, link);
        lane->is_parked = false;
        lane->claim = claim;
        claim->lane = lane;
        order_send(lane->fd, &claim->order, claim->fds, JOB_FD_COUNT);
        fds_release(claim->fds, JOB_FD_COUNT);
        if (claim->order.signal != 0)
            lanes_signal(claim, claim->order.signal);
    }
}

static void lane_close(struct lane *lane)
{
    loop_forget(&lane->readable);
    fd_release(&lane->fd);
}

static void lane_park(struct lane *lane)
{
    struct lanes *lanes = lane->lanes;

    /* One is enough for a held sandbox whose jobs come one after another. */
    if (lanes->keeper_fd >= 0 && !TAILQ_EMPTY(&lanes->parked) && TAILQ_EMPTY(&lanes->waiting)) {
        lane_close(lane);
        return;
    }
    lane->is_parked = true;
    lane->is_tentative = false;
    TAILQ_INSERT_TAIL(&lane->lanes->parked, lane, link);
    on_review(-1, 0, lane->lanes);
    claims_match(lane->lanes);
}

static void lane_lose(struct lane *lane)
{
    struct lanes *lanes = lane->lanes;

    loop_forget(&lane->readable);
    if (lane->is_parked)
        TAILQ_REMOVE(&lanes->parked, lane, link);
    lane->is_parked = false;
    lanes->is_broken = true;
    timer_start(lanes->review, 0);
    lanes->settings.on_broken(lanes->settings.context);
    if (lane->claim != NULL)
        claim_end(lane->claim, &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
}

static void start_fail(struct lanes *lanes, const struct failure *failure)
{
    loop_forget(&lanes->start_deadline);
    for (unsigned i = 0; i < lanes->open_end; i++)
        lane_close(&lanes->all[i]);
    lanes->start_failure = *failure;
    lanes->is_broken = true;
    timer_start(lanes->review, 0);
    lanes->settings.on_broken(lanes->settings.context);
}

static void on_start_deadline(int fd, short what, void *context)
{
    struct lanes *lanes = context;

    start_fail(lanes, &lanes->host.failure);
}

/* Hears the first report of a launcher that nobody waits for. */
static void start_hear(struct lane *lane)
{
    struct lanes *lanes = lane->lanes;
    struct report *host = &lanes->host;
    int status = packet_receive(lane->fd, host, sizeof(*host), NULL, 0);

    if (status < 0) {
        start_fail(lanes, &(struct failure){STEP_START, .error_number = -status});
    } else if (host->kind != REPORT_READY ||
               (lanes->settings.needs_cgroup && host->abilities.cgroup_version == 0)) {
        start_fail(lanes, &host->failure);
    } else {
        loop_forget(&lanes->start_deadline);
        lanes->has_started = true;
        if (lanes->settings.on_started != NULL)
            lanes->settings.on_started(lanes->settings.context);
        lane_park(lane);
    }
}

/* The jobs that wanted it wait for the lanes that there are. */
static void lane_give_up(struct lane *lane, const struct failure *failure)
{
    if (!TAKE(lane->lanes->has_failed_to_grow, true))
        log_line("No more sandboxes can be built at once (%s: %s), so jobs wait for one.",
                 failure->step, strerror(failure->error_number));
    lane_close(lane);
}

static void on_readable(int fd, short what, void *context)
{
    struct lane *lane = context;
    struct claim *first_waiting = TAILQ_FIRST(&lane->lanes->waiting);
    struct report report;

    AUTO_FD int listener_fd = -1;

    if (lane->lanes->start_deadline != NULL) {
        start_hear(lane);
        return;
    }

    int status = packet_receive(fd, &report, sizeof(report), &listener_fd, 1);

    if (lane->is_tentative && status < 0) {
        lane_give_up(lane, &(struct failure){"start a lane", .error_number = -status});
    } else if (lane->is_tentative && report.kind == REPORT_FAILED) {
        lane_give_up(lane, &report.failure);
    } else if (status < 0) {
        lane_lose(lane);
    } else if (report.kind == REPORT_ACTIVITY && lane->claim != NULL) {
        lane->claim->on_activity(lane->claim->context, &report.activity);
    } else if (report.kind == REPORT_LISTENING && lane->claim != NULL && listener_fd >= 0) {
        lane->claim->on_listening(lane->claim->context, TAKE_FD(listener_fd));
    } else if (report.kind == REPORT_READY) {
        if (!TAKE(lane->lanes->has_started, true))
            lane->lanes->host = report;
        lane_park(lane);
    } else if (report.kind == REPORT_ENDED && lane->claim != NULL) {
        claim_end(lane->claim, &report);
    } else if (report.kind == REPORT_FAILED && first_waiting != NULL) {
        report.outcome.ending = ENDING_SETUP_FAILED;
        waiting_end(lane->lanes, first_waiting, &report);
    }
}

static void lane_watch(struct lanes *lanes, struct lane *lane, int fd)
{
    *lane = (struct lane){.lanes = lanes, .fd = fd};
    spawn_limit_sends(fd);
    lane->readable = loop_watch(lanes->loop, fd, EV_READ, on_readable, lane);
    lanes->open_end = MAX(lanes->open_end, (unsigned)(lane - lanes->all) + 1);
}

/* Asks the keeper or the launcher for a lane, unless those that are being built will do for the
 * waiting claims. */
static void lanes_grow(struct lanes *lanes)
{
    bool is_held = lanes->keeper_fd >= 0;
    struct lane *unused = lanes->all + lanes->open_end;
    const struct claim *claim;
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    int wanted = 0;

    TAILQ_FOREACH (claim, &lanes->waiting, link)
        wanted++;
    for (struct lane *lane = lanes->all; lane < lanes->all + lanes->open_end; lane++) {
        wanted -= lane->fd >= 0 && lane->claim == NULL;
        unused = lane->fd < 0 ? lane : unused;
    }
    if (wanted <= 0 || unused == lanes->all + lanes->settings.count_max)
        return;

    struct order order = {.kind = ORDER_LANE, .lane_number = (unsigned)(unused - lanes->all)};
    int order_fd = is_held ? lanes->keeper_fd : lanes->orders_fd;
    if (packet_pair(&fd, &far_fd) < 0 ||
        packet_send(order_fd, &order, sizeof(order), &far_fd, 1) < 0) {
        lanes->is_broken |= is_held;
        return;
    }
    lane_watch(lanes, unused, TAKE_FD(fd));
    unused->is_tentative = !is_held;
    if (!is_held)
        timer_start(lanes->shrink, EXTRA_LANES_KEPT_MS);
}

/* Closes a launcher's extra lanes that are parked, as long as its usual number stay ready. */
static void on_shrink(int fd, short what, void *context)
{
    struct lanes *lanes = context;
    struct lane *lane;
    unsigned parked = 0;

    TAILQ_FOREACH (lane, &lanes->parked, link)
        parked++;
    for (lane = lanes->all + lanes->settings.count; lane < lanes->all + lanes->open_end; lane++) {
        if (lane->is_parked && parked > lanes->settings.count) {
            TAILQ_REMOVE(&lanes->parked, lane, link);
            lane->is_parked = false;
            lane_close(lane);
            parked--;
        }
        if (lane->fd >= 0)
            timer_start(lanes->shrink, EXTRA_LANES_KEPT_MS);
    }
}

static int launcher_spawn(struct lanes *lanes)
{
    const struct lanes_settings *settings = &lanes->settings;
    struct spawn_settings spawn = {settings->is_unconfined ? MODE_UNCONFINED : MODE_SANDBOX,
                                   settings->count + 1, settings->hidden_paths, settings->layout};
    AUTO_FREE int *fds = memory_new(spawn.socket_count * sizeof(*fds));
    int status = spawn_launcher(&spawn, fds, &lanes->launcher_pid);

    if (fds[settings->count] > 0)
        lanes->orders_fd = fds[settings->count];
    for (unsigned i = 0; i < settings->count && fds[i] > 0; i++)
        lane_watch(lanes, &lanes->all[i], fds[i]);
    return status;
}

static int launcher_start(struct lanes *lanes, struct error *error)
{
    int status = launcher_spawn(lanes);

    lanes->has_started = true;

    if (status == 0 && !fd_await_readable(lanes->all[0].fd, START_PATIENCE_MS))
        status = -ETIMEDOUT;
    if (status == 0)
        status = packet_receive(lanes->all[0].fd, &lanes->host, sizeof(lanes->host), NULL, 0);
    if (status < 0)
        return error_set(error, ERROR_START_FAILED, LAUNCHER, strerror(-status));
    if (lanes->host.kind != REPORT_READY)
        return diagnosis_explain(&lanes->host.failure, error);
    return 0;
}

static struct lanes *lanes_make(struct event_base *loop, const struct lanes_settings *settings,
                                int keeper_fd)
{
    struct lanes *lanes = memory_new(sizeof(*lanes));

    lanes->settings = *settings;
    lanes->loop = loop;
    lanes->keeper_fd = keeper_fd;
    lanes->orders_fd = -1;
    lanes->settings.count_max = MAX(settings->count, settings->count_max);
    lanes->all = memory_new(lanes->settings.count_max * sizeof(*lanes->all));
    lanes->shrink = timer_new(loop, on_shrink, lanes);
    lanes->review = timer_new(loop, on_review, lanes);
    TAILQ_INIT(&lanes->parked);
    TAILQ_INIT(&lanes->waiting);
    return lanes;
}

struct lanes *lanes_new_held(struct event_base *loop, const struct lanes_settings *settings,
                             int keeper_fd)
{
    spawn_limit_sends(keeper_fd);
    return lanes_make(loop, settings, keeper_fd);
}

struct lanes *lanes_new_unawaited(struct event_base *loop, const struct lanes_settings *settings)
{
    struct lanes *lanes = lanes_make(loop, settings, -1);
    int status = launcher_spawn(lanes);

    /* This stands until the launcher reports. */
    lanes->host.failure =
        (struct failure){STEP_START, .error_number = status < 0 ? -status : ETIMEDOUT};
    lanes->start_deadline = timer_new(loop, on_start_deadline, lanes);
    timer_start(lanes->start_deadline, status < 0 ? 0 : START_PATIENCE_MS);
    return lanes;
}

const struct failure *lanes_start_failure(const struct lanes *lanes)
{
    return lanes->start_failure.step[0] != '\0' ? &lanes->start_failure : NULL;
}

bool lanes_have_started(const struct lanes *lanes)
{
    return lanes->has_started;
}

int lanes_new(struct event_base *loop, const struct lanes_settings *settings,
              struct lanes **ret_lanes, struct error *error)
{
    struct lanes *lanes = lanes_make(loop, settings, -1);
    int status = launcher_start(lanes, error);
    if (status < 0) {
        lanes_free(lanes);
        return status;
    }

    lane_park(&lanes->all[0]);
    *ret_lanes = lanes;
    return 0;
}

void lanes_free(struct lanes *lanes)
{
    if (lanes == NULL)
        return;
    for (unsigned i = 0; i < lanes->open_end; i++)
        lane_close(&lanes->all[i]);
    fd_release(&lanes->orders_fd);
    loop_forget(&lanes->shrink);
    if (lanes->launcher_pid > 0)
        program_reap(lanes->launcher_pid, LAUNCHER_PATIENCE_MS);
    loop_forget(&lanes->review);
    loop_forget(&lanes->start_deadline);
    free(lanes->all);
    free(lanes);
}

void lanes_free_unawaited(struct lanes *lanes)
{
    if (lanes != NULL && lanes->launcher_pid > 0)
        reaper_adopt(lanes->loop, TAKE(lanes->launcher_pid, 0), LAUNCHER_PATIENCE_MS);
    lanes_free(lanes);
}

const struct report *lanes_host(const struct lanes *lanes)
{
    return &lanes->host;
}

bool lanes_are_idle(const struct lanes *lanes)
{
    for (unsigned i = 0; i < lanes->open_end; i++)
        if (lanes->all[i].claim != NULL)
            return false;
    return TAILQ_EMPTY(&lanes->waiting);
}

void lanes_run(struct lanes *lanes, struct claim *claim)
{
    claim->order.kind = ORDER_START;
    claim->lane = NULL;
    TAILQ_INSERT_TAIL(&lanes->waiting, claim, link);
    claims_match(lanes);
    if (!TAILQ_EMPTY(&lanes->waiting) && !lanes->is_broken)
        lanes_grow(lanes);
    if (lanes->is_broken)
        timer_start(lanes->review, 0);
}

void lanes_order(const struct claim *claim, enum order_kind kind)
{
    if (claim->lane != NULL)
        order_send(claim->lane->fd, &(struct order){.kind = kind}, NULL, 0);
}

void lanes_signal(struct claim *claim, int signal)
{
    struct order order = {.kind = ORDER_SIGNAL, .signal = signal};

    if (claim->lane != NULL)
        order_send(claim->lane->fd, &order, NULL, 0);
    else
        claim->order.signal = signal;
}

void lanes_resize(struct claim *claim, const PbTerminal *size)
{
    struct order order = {
        .kind = ORDER_RESIZE,
        .rows = size->rows != 0 ? MIN(size->rows, UINT16_MAX) : TERMINAL_USUAL_ROWS,
        .columns = size->columns != 0 ? MIN(size->columns, UINT16_MAX) : TERMINAL_USUAL_COLUMNS,
    };

    claim->order.rows = order.rows;
    claim->order.columns = order.columns;
    if (claim->lane != NULL)
        order_send(claim->lane->fd, &order, NULL, 0);
}

void lanes_stop(struct lanes *lanes, struct claim *claim)
{
    claim->order.kind = ORDER_STOP;
    if (claim->lane != NULL)
        order_send(claim->lane->fd, &claim->order, NULL, 0);
    else
        timer_start(lanes->review, 0);
}
