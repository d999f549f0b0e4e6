#include "workers/held/held_instance.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "authz/host/images.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/held/home.h"
#include "workers/held/sandbox_store.h"
#include "workers/plan.h"
#include "workers/worker.h"

static void state_enter(struct held_instance *instance, enum held_instance_state state)
{
    instance->state = MAX(instance->state, state);
    event_active(instance->changed, EV_TIMEOUT, 0);
}

static void on_readable(int fd, short what, void *context)
{
    struct held_instance *instance = context;
    AUTO_FD int listener_fd = -1;
    struct report report;

    if (packet_receive(fd, &report, sizeof(report), &listener_fd, 1) < 0) {
        loop_forget(&instance->readable);
        state_enter(instance, HELD_INSTANCE_GONE);
    } else if (report.kind == REPORT_LISTENING) {
        proxy_listen(instance->proxy, TAKE_FD(listener_fd));
    } else {
        instance->start = report;
        state_enter(instance,
                    report.kind == REPORT_READY ? HELD_INSTANCE_RUNNING : HELD_INSTANCE_STOPPING);
    }
}

static void on_executor_broken(void *context)
{
    held_instance_stop(context);
}

static void parameters_pack(const struct held_instance_parameters *parameters, struct arena *arena,
                            Bytes packed[3])
{
    packed[0] = message_pack(arena, parameters->layout);
    packed[1] = message_pack(arena, parameters->limits);
    packed[2] =
        parameters->network != NULL ? message_pack(arena, parameters->network) : bytes_of("", 0);
}

bool held_instance_has_parameters(const struct held_instance *instance,
                                  const struct held_instance_parameters *parameters)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed[COUNT_OF(instance->parameters)];

    parameters_pack(parameters, arena, packed);
    for (size_t i = 0; i < COUNT_OF(packed); i++)
        if (!bytes_equal(packed[i], instance->parameters[i]))
            return false;
    return true;
}

int held_instance_new(struct sandbox_store *sandbox_store, const char *home,
                      const struct held_instance_parameters *parameters, struct event *changed,
                      struct held_instance **ret_instance)
{
    struct worker *worker = sandbox_store->worker;
    struct order hold = {.kind = ORDER_HOLD,
                         .limits = plan_limits(parameters->limits),
                         .disk_parameters = parameters->disk};
    AUTO_FREE char *folder = string_format("%s/..", home);
    AUTO_FD int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    AUTO_FD int layout_fd = -1;
    AUTO_FD int image_lock_fd = -1;
    int status = folder_fd < 0 ? -errno : home_write_layout(home, parameters->layout, &layout_fd);

    proxy_list_ports(parameters->network, hold.ports);
    if (status == 0 && parameters->layout->image != NULL)
        status = image_lock(parameters->layout->image->folder, LOCK_SH, &image_lock_fd);
    if (status == 0)
        status = packet_pair(&fd, &far_fd);
    if (status == 0)
        status =
            sandbox_store_order_hold(sandbox_store, &hold, (int[]){far_fd, layout_fd, folder_fd});
    if (status < 0)
        return status;

    struct arena *arena = arena_new();
    struct held_instance *instance = arena_take(arena, sizeof(*instance));
    struct executors_settings executors = {HELD_EXECUTORS_MAX, .on_broken = on_executor_broken,
                                           .context = instance};

    instance->arena = arena;
    instance->start =
        (struct report){REPORT_FAILED, .failure = {"start the sandbox's init process", "", EPIPE}};
    instance->fd = TAKE_FD(fd);
    instance->image_lock_fd = TAKE_FD(image_lock_fd);
    instance->readable = loop_watch(worker->loop, instance->fd, EV_READ, on_readable, instance);
    instance->changed = changed;
    instance->executors = executors_new_held(worker->loop, &executors, instance->fd);
    instance->proxy =
        proxy_new(&worker->proxies, worker->loop, parameters->network, &worker->broker);
    parameters_pack(parameters, arena, instance->parameters);
    *ret_instance = instance;
    return 0;
}

void held_instance_free(struct held_instance *instance)
{
    if (instance == NULL)
        return;

    executors_free(instance->executors);
    proxy_release(instance->proxy);
    loop_forget(&instance->readable);
    fd_release(&instance->fd);
    fd_release(&instance->image_lock_fd);
    arena_free(instance->arena);
}

void held_instance_stop(struct held_instance *instance)
{
    if (instance == NULL || instance->state >= HELD_INSTANCE_STOPPING)
        return;

    shutdown(instance->fd, SHUT_WR);
    state_enter(instance, HELD_INSTANCE_STOPPING);
}

void held_instance_drain(const struct held_instance *instance, int fd)
{
    if (fd >= 0)
        packet_send(instance->fd, &(struct order){.kind = ORDER_DRAIN}, sizeof(struct order), &fd,
                    1);
}
