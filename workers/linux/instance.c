/* Holds sandboxes for the Linux back end. A running sandbox has an init process, which starts
 * executors inside it as they are needed. The sandbox's folder has these entries:
 *
 *     home           its files, as home.h describes
 *     checkpoints    as launcher/archive/checkpoint_store.h describes
 *     bases          in a fork, as proto/model/bases.h describes
 *     forked         as launcher/archive/fork.h describes
 *     saving         under gVisor, as launcher/disk/memory_image.h describes
 *     usage          as launcher/disk/quota.h describes
 *     monitor.sock   while it runs, as launcher/protocol/monitor_link.h describes
 */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/text.h"
#include "workers/launcher/protocol/monitor_link.h"
#include "workers/linux/archiver.h"
#include "workers/linux/diagnosis.h"
#include "workers/linux/home.h"
#include "workers/linux/private.h"
#include "workers/linux/run_request.h"
#include "workers/linux/spawn.h"

struct linux_instance {
    struct instance base;
    struct etc_snapshot *etc;
    struct executors *executors;
    int fd;            /* The socket to the init process. */
    int suspension_fd; /* The processes are suspended while this is open. */
    bool has_failed;   /* The init process has reported why it could not start. */
    struct event *readable;
    struct event *changed;
    void (*on_listening)(void *context, int listener_fd);
    void *context;
};

static struct linux_instance *linux_instance_of(struct instance *instance)
{
    return CONTAINER_OF(instance, struct linux_instance, base);
}

static int folder_create(const char *folder)
{
    AUTO_FREE char *home = string_format("%s/" HELD_HOME_NAME, folder);
    int status = folder_make_parents(AT_FDCWD, home, S_IRWXU);

    return status == 0 && mkdir(home, S_IRWXU) < 0 && errno != EEXIST ? -errno : status;
}

static bool folder_exists(const char *folder)
{
    AUTO_FREE char *home = string_format("%s/" HELD_HOME_NAME, folder);

    return access(home, F_OK) == 0;
}

static void state_enter(struct linux_instance *instance, enum instance_state state)
{
    instance->base.state = MAX(instance->base.state, state);
    event_active(instance->changed, EV_TIMEOUT, 0);
}

static void on_readable(int fd, short what, void *context)
{
    struct linux_instance *instance = context;
    AUTO_FD int listener_fd = -1;
    struct report report;

    if (packet_receive(fd, &report, sizeof(report), &listener_fd, 1) < 0) {
        if (!instance->base.has_started && !instance->has_failed)
            diagnosis_explain(&(struct failure){"start the sandbox's init process", "", EPIPE},
                              &instance->base.setup_error);
        loop_forget(&instance->readable);
        state_enter(instance, INSTANCE_GONE);
    } else if (report.kind == REPORT_LISTENING) {
        instance->on_listening(instance->context, TAKE_FD(listener_fd));
    } else if (report.kind == REPORT_FOOTPRINT) {
        instance->base.memory_bytes = report.footprint.memory_bytes;
        instance->base.disk_bytes = report.footprint.disk_bytes;
    } else if (report.kind == REPORT_READY) {
        instance->base.has_started = true;
        instance->base.features = features_of_host(&report.features);
        if (report.features.is_gvisor)
            text_copy(instance->base.processes_lost, sizeof(instance->base.processes_lost),
                      report.failure.path);
        state_enter(instance, INSTANCE_RUNNING);
    } else {
        instance->has_failed = true;
        diagnosis_explain(&report.failure, &instance->base.setup_error);
        state_enter(instance, INSTANCE_STOPPING);
    }
}

static void instance_stop(struct instance *instance)
{
    if (instance->state >= INSTANCE_STOPPING)
        return;
    shutdown(linux_instance_of(instance)->fd, SHUT_WR);
    state_enter(linux_instance_of(instance), INSTANCE_STOPPING);
}

static void instance_save(struct instance *instance)
{
    struct order order = {.kind = ORDER_SAVE};

    packet_send(linux_instance_of(instance)->fd, &order, sizeof(order), NULL, 0);
    instance_stop(instance);
}

static int instance_suspend(struct instance *instance, const char *folder)
{
    AUTO_FD int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int *fd = &linux_instance_of(instance)->suspension_fd;

    if (folder_fd < 0)
        return -errno;
    return *fd >= 0 ? 0 : monitor_suspend_sandbox(folder_fd, fd);
}

static void instance_resume(struct instance *instance)
{
    fd_release(&linux_instance_of(instance)->suspension_fd);
}

static void on_executor_broken(void *instance)
{
    instance_stop(instance);
}

void held_launcher_end(struct linux_isolation *isolation, int timeout_ms)
{
    fd_release(&isolation->held_launcher_fd);
    if (isolation->held_launcher_pid > 0)
        program_reap(TAKE(isolation->held_launcher_pid, 0), timeout_ms);
}

static int hold_send(struct linux_isolation *isolation, const struct order *hold, const int *fds)
{
    struct spawn_settings launcher = {MODE_HELD, 1, etc_snapshot_path(isolation->etc),
                                      isolation->settings.hidden_paths};

    if (isolation->held_launcher_fd >= 0 &&
        packet_send(isolation->held_launcher_fd, hold, sizeof(*hold), fds, HOLD_FD_COUNT) == 0)
        return 0;

    /* If the launcher has died, a new one replaces it. The sandboxes that it started run on. */
    held_launcher_end(isolation, 0);
    int status =
        spawn_launcher(&launcher, &isolation->held_launcher_fd, &isolation->held_launcher_pid);
    if (status < 0)
        return status;
    return packet_send(isolation->held_launcher_fd, hold, sizeof(*hold), fds, HOLD_FD_COUNT);
}

/* Asks for an init process, and gives our end of its socket. */
static int init_order(struct linux_isolation *isolation, const struct instance_settings *settings,
                      int *ret_fd)
{
    struct order hold = {.kind = ORDER_HOLD,
                         .limits = job_limits_of(settings->limits),
                         .disk_parameters = settings->disk};
    AUTO_FD int folder_fd = open(settings->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int far_fd = -1;
    AUTO_FD int layout_fd = -1;

    memcpy(hold.ports, settings->ports, sizeof(hold.ports));
    int status =
        folder_fd < 0 ? -errno : home_write_layout(settings->folder, settings->layout, &layout_fd);
    if (status == 0)
        status = packet_pair(ret_fd, &far_fd);
    return status < 0 ? status : hold_send(isolation, &hold, (int[]){far_fd, layout_fd, folder_fd});
}

static int instance_start(struct isolation *base, const struct instance_settings *settings,
                          struct instance **ret_instance, struct error *error)
{
    struct linux_isolation *isolation = linux_isolation_of(base);
    struct event_base *loop = isolation->settings.loop;
    AUTO_FD int fd = -1;

    if (home_prepare(settings->folder, settings->layout, error) < 0)
        return -EINVAL;
    int status = init_order(isolation, settings, &fd);
    if (status < 0)
        return error_set(error, ERROR_WORKER_LOST, "sandbox", strerror(-status));

    struct linux_instance *instance = memory_new(sizeof(*instance));
    struct executors_settings executors = {HELD_EXECUTORS_MAX, .on_broken = on_executor_broken,
                                           .context = &instance->base};

    isolation->may_be_saving |= settings->layout->gvisor != NULL;
    instance->etc = isolation->etc;
    instance->fd = TAKE_FD(fd);
    instance->suspension_fd = -1;
    instance->readable = loop_watch(loop, instance->fd, EV_READ, on_readable, instance);
    instance->executors = executors_new_held(loop, &executors, instance->fd);
    instance->changed = settings->changed;
    instance->on_listening = settings->on_listening;
    instance->context = settings->context;
    *ret_instance = &instance->base;
    return 0;
}

static int instance_exec(struct instance *instance, struct run *run)
{
    etc_snapshot_refresh(linux_instance_of(instance)->etc);
    return executors_start(linux_instance_of(instance)->executors, run, run->temporary_path);
}

static void instance_discard_output(struct instance *instance, int fd)
{
    struct order order = {.kind = ORDER_DRAIN};

    packet_send(linux_instance_of(instance)->fd, &order, sizeof(order), &fd, 1);
}

static void instance_free(struct instance *base)
{
    struct linux_instance *instance = linux_instance_of(base);

    instance_resume(base);
    executors_free(instance->executors);
    loop_forget(&instance->readable);
    fd_release(&instance->fd);
    free(instance);
}

static struct archiving *archive_start(struct isolation *isolation, const PbArchiveOrder *order,
                                       struct event *done)
{
    return archiver_new(linux_isolation_of(isolation)->settings.loop, order, done);
}

const struct held_backend linux_held_backend = {
    .create = folder_create,
    .exists = folder_exists,
    .find_image = home_find_image,
    .start = instance_start,
    .exec = instance_exec,
    .discard_output = instance_discard_output,
    .suspend = instance_suspend,
    .resume = instance_resume,
    .stop = instance_stop,
    .save = instance_save,
    .free = instance_free,
    .archive = archive_start,
    .archiving_free = archiver_free,
};
