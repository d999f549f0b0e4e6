#include "workers/launcher/executor/handover.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/string_list.h"

/* Python chooses its buffering from what its standard streams are at start-up. It gets a file to
 * read and pipes to write, as most jobs do. */
static int streams_set_up(int ret_output_fds[2])
{
    int input_fd = -1;
    int status = file_in_memory("stdin", "", 0, &input_fd);

    if (status < 0 || dup2(input_fd, STDIN_FILENO) < 0)
        return status < 0 ? status : -errno;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0 || dup2(ends[1], fd) < 0)
            return -errno;
        ret_output_fds[fd - STDOUT_FILENO] = ends[0];
        if (fcntl(ends[0], F_SETFD, 0) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return -errno;
    }
    return 0;
}

/* The stack limit must be set before the exec, because it determines the address layout and the
 * size of each thread's stack. */
static int stack_set_up(uint64_t stack_bytes)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_STACK, &limit) < 0)
        return -errno;
    limit.rlim_cur = MIN(limit.rlim_max, stack_bytes != 0 ? stack_bytes : STACK_DEFAULT_BYTES);
    return errno_status(setrlimit(RLIMIT_STACK, &limit));
}

static void filter_copy(struct sock_filter *destination, const struct filter *filter)
{
    for (size_t i = 0; i < filter->program.len; i++)
        destination[i] = filter->program.filter[i];
}

int handover_exec(const struct host *host, unsigned executor_number, int worker_fd)
{
    Bytes library = host->warm_library;
    AUTO_ARENA struct arena *arena = arena_new();
    const PbWarmSettings *warm_pool = host->layout->warm_pool;
    struct handover *handover = arena_take(arena, sizeof(*handover));
    struct string_list variables = {0};
    int fd = -1;

    *handover = (struct handover){*host, executor_number, worker_fd};
    filter_copy(handover->job_filter, &host->job_filter);
    filter_copy(handover->affinity_filter, &host->affinity_filter);

    int status = library.len > 0
                     ? file_in_memory("warm", library.data, library.len, &handover->library_fd)
                     : -ENOSYS;
    if (status == 0)
        status = streams_set_up(handover->output_fds);
    if (status == 0)
        status = file_in_memory("handover", handover, sizeof(*handover), &fd);
    if (status == 0)
        status = stack_set_up(warm_pool->stack_bytes);
    if (status < 0)
        return status;

    fcntl(fd, F_SETFD, 0);
    fcntl(handover->library_fd, F_SETFD, 0);
    for (size_t i = 0; i < host->cgroups.hierarchy_count; i++)
        fcntl(host->cgroups.hierarchies[i].fd, F_SETFD, 0);

    for (size_t i = 0; i < warm_pool->n_environment; i++)
        string_list_add(&variables, arena, "%s", warm_pool->environment[i]);
    string_list_add(&variables, arena, "LD_PRELOAD=/proc/self/fd/%d", handover->library_fd);
    string_list_add(&variables, arena, HANDOVER_VARIABLE "=%d", fd);
    string_list_add(&variables, arena, "SANDGATE_PRELOAD=%s", warm_pool->preload);

    if (chdir(SANDBOX_HOME) == 0)
        execve(warm_pool->interpreter, (char *[]){warm_pool->interpreter, WARM_SOURCE_PATH, NULL},
               string_list_terminate(&variables, arena));
    return errno_status(-1);
}
