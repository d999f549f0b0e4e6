#include "workers/launcher/gvisor/supervisor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "workers/launcher/gvisor/image_version.h"

/* A restore gets a millisecond more for this much of the sandbox's memory limit. */
#define RESTORED_BYTES_EACH_MS (16 * KIB)
/* The agent keeps to half of this, and a few more may be closing. */
#define CONNECTIONS_MAX 512

static bool port_is_open(const struct supervisor *supervisor, uint16_t port)
{
    for (size_t i = 0; supervisor->ports != NULL && i < SANDBOX_PORTS_MAX; i++)
        if (supervisor->ports[i] == port)
            return port != 0;
    return false;
}

static int address_connect(const void *address, socklen_t size)
{
    const struct sockaddr *named = address;
    AUTO_FD int fd = socket(named->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || (connect(fd, named, size) < 0 && errno != EINPROGRESS))
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return TAKE_FD(fd);
}

/* The supervisor's network namespace has only a loopback, on which the worker's proxy listens. */
static int loopback_connect(const struct frame_connect *wanted)
{
    struct sockaddr_in version4 = {AF_INET, htons(wanted->port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 version6 = {AF_INET6, htons(wanted->port),
                                    .sin6_addr = IN6ADDR_LOOPBACK_INIT};

    return wanted->family == AF_INET6 ? address_connect(&version6, sizeof(version6))
                                      : address_connect(&version4, sizeof(version4));
}

static bool connection_open(struct supervisor *supervisor, uint32_t id, Bytes payload)
{
    struct frame_connect wanted;

    if (!payload_take(payload, &wanted, sizeof(wanted)) || id < CONNECTION_ID_FIRST ||
        !port_is_open(supervisor, wanted.port))
        return false;

    int fd = tunnel_count_connections(supervisor->tunnel) < CONNECTIONS_MAX
                 ? loopback_connect(&wanted)
                 : -1;
    if (fd >= 0) {
        stream_add(supervisor->tunnel, id, fd, true, UINT64_MAX);
        return true;
    }
    tunnel_send(supervisor->tunnel, FRAME_END, id, NULL, 0);
    tunnel_send(supervisor->tunnel, FRAME_RESET, id, NULL, 0);
    return true;
}

static void file_note(struct supervisor *supervisor, Bytes path)
{
    supervisor->files_bytes += path.len + 1;
    if (supervisor->files_arena != NULL && supervisor->files_bytes <= IMAGE_FILES_BYTES_MAX)
        string_list_add(&supervisor->files, supervisor->files_arena, "%.*s", (int)path.len,
                        (const char *)path.data);
}

static bool on_frame(void *context, enum frame_kind kind, uint32_t id, Bytes payload)
{
    struct supervisor *supervisor = context;

    if (kind == FRAME_CONNECT)
        return connection_open(supervisor, id, payload);
    if (kind == FRAME_PATH) {
        file_note(supervisor, payload);
        return true;
    }
    if (kind != FRAME_READY && kind != FRAME_QUIET && kind != FRAME_DONE)
        return supervisor->on_job_frame(supervisor->context, kind, id, payload);

    if (kind == FRAME_QUIET) {
        supervisor->has_processes = id != 0;
        snprintf(supervisor->obstacle, sizeof(supervisor->obstacle), "%.*s", (int)payload.len,
                 (const char *)payload.data);
    }
    if (kind == FRAME_READY &&
        !payload_take(payload, &supervisor->agent_failure, sizeof(supervisor->agent_failure)))
        return false;
    failure_sanitize(&supervisor->agent_failure);
    return supervisor->unanswered-- > 0;
}

void supervisor_init(struct supervisor *supervisor, const struct host *host,
                     const struct order *hold, frame_fn *on_job_frame, void *context)
{
    *supervisor = (struct supervisor){.on_job_frame = on_job_frame, .context = context};
    runsc_init(&supervisor->runsc, host, hold);
}

void supervisor_done(struct supervisor *supervisor)
{
    supervisor_stop(supervisor);
    cgroup_files_remove_all(&supervisor->runsc.cgroup.files);
}

void supervisor_turn(struct supervisor *supervisor, struct pollfd *others, size_t other_count,
                     int timeout_ms)
{
    supervisor->is_lost |= !tunnel_turn(supervisor->tunnel, others, other_count, timeout_ms);
}

void supervisor_ask(struct supervisor *supervisor, enum frame_kind kind, uint32_t id)
{
    supervisor->unanswered++;
    tunnel_send(supervisor->tunnel, kind, id, NULL, 0);
}

static void answers_await(struct supervisor *supervisor, int64_t timeout_ms)
{
    int64_t until_ms = clock_steady_ms() + timeout_ms;

    while (supervisor->unanswered > 0 && !supervisor->is_lost) {
        supervisor_turn(supervisor, NULL, 0, SECOND_MS);
        supervisor->is_lost |= clock_steady_ms() > until_ms;
    }
}

void supervisor_await(struct supervisor *supervisor)
{
    answers_await(supervisor, ANSWER_TIMEOUT_MS);
}

/* A filter that is too long is sent empty, and no job can load that. */
static void filter_copy(const struct filter *filter, struct frame_filter *copy)
{
    copy->length = filter->program.len <= COUNT_OF(copy->code) ? filter->program.len : 0;
    memcpy(copy->code, filter->program.filter, copy->length * sizeof(*copy->code));
}

static void hello_ask(struct supervisor *supervisor, bool continues)
{
    const struct order *hold = supervisor->runsc.hold;
    const PbLayout *layout = supervisor->runsc.host->layout;
    struct frame_hello hello = {continues, hold != NULL, layout->image != NULL,
                                layout->image != NULL && layout->image->allows_setuid,
                                layout->may_share_proc};
    int64_t timeout_ms = ANSWER_TIMEOUT_MS;

    if (hold != NULL) {
        hello.tasks = hold->limits.tasks;
        memcpy(hello.ports, hold->ports, sizeof(hello.ports));
        timeout_ms += (int64_t)(hold->limits.memory_bytes / RESTORED_BYTES_EACH_MS);
    }
    filter_copy(&supervisor->runsc.host->job_filter, &hello.job_filter);
    filter_copy(&supervisor->runsc.host->inline_filter, &hello.inline_filter);
    supervisor->unanswered++;
    tunnel_send(supervisor->tunnel, FRAME_HELLO, 0, &hello, sizeof(hello));
    answers_await(supervisor, timeout_ms);
}

int supervisor_start(struct supervisor *supervisor, enum start_kind kind, struct failure *failure)
{
    AUTO_FD int in_fd = -1;
    AUTO_FD int out_fd = -1;

    if (kind != START_CONTINUED) {
        supervisor_stop(supervisor);
        supervisor->tunnel = tunnel_new(on_frame, supervisor);
        supervisor->frozen_since_us = kind == START_RESTORED ? clock_steady_us() : 0;
    }
    supervisor->unanswered = 0;
    supervisor->is_lost =
        runsc_start(&supervisor->runsc, kind != START_NEW, &in_fd, &out_fd, failure) < 0;
    if (supervisor->is_lost)
        return -ECANCELED;

    tunnel_connect(supervisor->tunnel, TAKE_FD(in_fd), TAKE_FD(out_fd));
    hello_ask(supervisor, kind == START_CONTINUED);
    if (supervisor->is_lost)
        return runsc_explain(&supervisor->runsc, failure);
    *failure = supervisor->agent_failure;
    supervisor->is_lost = failure->step[0] != '\0';
    return supervisor->is_lost ? -ECANCELED : 0;
}

void supervisor_stop(struct supervisor *supervisor)
{
    runsc_stop(&supervisor->runsc);
    tunnel_free(TAKE_POINTER(supervisor->tunnel));
    arena_free(TAKE_POINTER(supervisor->files_arena));
}

int64_t supervisor_frozen_us(const struct supervisor *supervisor, int64_t now_us)
{
    return supervisor->frozen_us +
           (supervisor->frozen_since_us != 0 ? MAX(now_us - supervisor->frozen_since_us, 0) : 0);
}

void supervisor_freeze(struct supervisor *supervisor, bool is_frozen)
{
    if (is_frozen == (supervisor->frozen_since_us != 0))
        return;

    int64_t now_us = clock_steady_us();
    supervisor->frozen_us = supervisor_frozen_us(supervisor, now_us);
    supervisor->frozen_since_us = is_frozen ? now_us : 0;
    if (is_frozen)
        supervisor_ask(supervisor, FRAME_FREEZE, 0);
    else
        tunnel_send(supervisor->tunnel, FRAME_THAW, 0, NULL, 0);
}

void supervisor_quiesce(struct supervisor *supervisor)
{
    arena_free(TAKE(supervisor->files_arena, arena_new()));
    supervisor->files = (struct string_list){0};
    supervisor->files_bytes = 0;
    supervisor_freeze(supervisor, true);
    supervisor_ask(supervisor, FRAME_QUIESCE, 0);
    tunnel_mute(supervisor->tunnel, true);
    supervisor_await(supervisor);
}

void supervisor_continue(struct supervisor *supervisor)
{
    tunnel_mute(supervisor->tunnel, false);
    hello_ask(supervisor, true);
}

struct report supervisor_ready_report(const struct supervisor *supervisor)
{
    struct report report = {REPORT_READY, supervisor->runsc.host->features};

    report.features.is_gvisor = true;
    return report;
}
