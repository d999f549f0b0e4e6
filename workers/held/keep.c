#include "workers/held/keep.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "authz/host/images.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/held/home.h"
#include "workers/held/shelf.h"
#include "workers/plan.h"
#include "workers/worker.h"

static void state_enter(struct keep *keep, enum keep_state state)
{
    keep->state = MAX(keep->state, state);
    event_active(keep->changed, EV_TIMEOUT, 0);
}

static void on_readable(int fd, short what, void *context)
{
    struct keep *keep = context;
    AUTO_FD int listener_fd = -1;
    struct report report;

    if (packet_receive(fd, &report, sizeof(report), &listener_fd, 1) < 0) {
        loop_forget(&keep->readable);
        state_enter(keep, KEEP_GONE);
    } else if (report.kind == REPORT_LISTENING) {
        proxy_listen(keep->proxy, TAKE_FD(listener_fd));
    } else {
        keep->start = report;
        state_enter(keep, report.kind == REPORT_READY ? KEEP_RUNNING : KEEP_STOPPING);
    }
}

static void on_lane_broken(void *context)
{
    keep_stop(context);
}

static void terms_pack(const struct keep_terms *terms, struct arena *arena, Bytes packed[3])
{
    packed[0] = message_pack(arena, terms->layout);
    packed[1] = message_pack(arena, terms->limits);
    packed[2] = terms->network != NULL ? message_pack(arena, terms->network) : bytes_of("", 0);
}

bool keep_has_terms(const struct keep *keep, const struct keep_terms *terms)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed[COUNT_OF(keep->terms)];

    terms_pack(terms, arena, packed);
    for (size_t i = 0; i < COUNT_OF(packed); i++)
        if (!bytes_equal(packed[i], keep->terms[i]))
            return false;
    return true;
}

int keep_new(struct shelf *shelf, const char *home, const struct keep_terms *terms,
             struct event *changed, struct keep **ret_keep)
{
    struct worker *worker = shelf->worker;
    struct order hold = {
        .kind = ORDER_HOLD, .limits = plan_limits(terms->limits), .disk_terms = terms->disk};
    AUTO_FREE char *folder = string_format("%s/..", home);
    AUTO_FD int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    AUTO_FD int layout_fd = -1;
    AUTO_FD int image_lock_fd = -1;
    int status = folder_fd < 0 ? -errno : home_write_layout(home, terms->layout, &layout_fd);

    proxy_list_ports(terms->network, hold.ports);
    if (status == 0 && terms->layout->image != NULL)
        status = image_lock(terms->layout->image->folder, LOCK_SH, &image_lock_fd);
    if (status == 0)
        status = packet_pair(&fd, &far_fd);
    if (status == 0)
        status = shelf_order_hold(shelf, &hold, (int[]){far_fd, layout_fd, folder_fd});
    if (status < 0)
        return status;

    struct arena *arena = arena_new();
    struct keep *keep = arena_take(arena, sizeof(*keep));
    struct lanes_settings lanes = {HELD_LANES_MAX, .on_broken = on_lane_broken, .context = keep};

    keep->arena = arena;
    keep->start =
        (struct report){REPORT_FAILED, .failure = {"start the sandbox's keeper", "", EPIPE}};
    keep->fd = TAKE_FD(fd);
    keep->image_lock_fd = TAKE_FD(image_lock_fd);
    keep->readable = loop_watch(worker->loop, keep->fd, EV_READ, on_readable, keep);
    keep->changed = changed;
    keep->lanes = lanes_new_held(worker->loop, &lanes, keep->fd);
    keep->proxy = proxy_new(&worker->proxies, worker->loop, terms->network, &worker->broker);
    terms_pack(terms, arena, keep->terms);
    *ret_keep = keep;
    return 0;
}

void keep_free(struct keep *keep)
{
    if (keep == NULL)
        return;

    lanes_free(keep->lanes);
    proxy_release(keep->proxy);
    loop_forget(&keep->readable);
    fd_release(&keep->fd);
    fd_release(&keep->image_lock_fd);
    arena_free(keep->arena);
}

void keep_stop(struct keep *keep)
{
    if (keep == NULL || keep->state >= KEEP_STOPPING)
        return;

    shutdown(keep->fd, SHUT_WR);
    state_enter(keep, KEEP_STOPPING);
}

void keep_drain(const struct keep *keep, int fd)
{
    if (fd >= 0)
        packet_send(keep->fd, &(struct order){.kind = ORDER_DRAIN}, sizeof(struct order), &fd, 1);
}
