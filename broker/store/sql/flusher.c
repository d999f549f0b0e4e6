#include "broker/store/sql/flusher.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

struct flusher {
    int fd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_due;
    bool is_stopping;
};

/* Returns false when it is time to stop. */
static bool write_await(struct flusher *flusher)
{
    pthread_mutex_lock(&flusher->lock);
    while (!flusher->is_due && !flusher->is_stopping)
        pthread_cond_wait(&flusher->changed, &flusher->lock);

    bool is_due = flusher->is_due;
    pthread_mutex_unlock(&flusher->lock);
    return is_due;
}

static void flag_set(struct flusher *flusher, bool *flag, bool value)
{
    pthread_mutex_lock(&flusher->lock);
    bool has_changed = TAKE(*flag, value) != value;
    pthread_mutex_unlock(&flusher->lock);
    if (has_changed)
        pthread_cond_signal(&flusher->changed);
}

static void *thread_main(void *context)
{
    struct flusher *flusher = context;
    bool was_failing = false;

    pthread_setname_np(pthread_self(), "flusher");
    while (write_await(flusher)) {
        usleep(FLUSH_DELAY_MS * 1000);
        flag_set(flusher, &flusher->is_due, false);

        int status = errno_status(fdatasync(flusher->fd));
        if (!TAKE(was_failing, status < 0) && status < 0)
            log_line("The store cannot be flushed to its disk: %s.", strerror(-status));
    }
    return NULL;
}

int flusher_new(const char *path, struct flusher **ret_flusher)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    AUTO_FREE struct flusher *flusher = memory_new(sizeof(*flusher));
    *flusher = (struct flusher){fd, .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    int status = -pthread_create(&flusher->thread, NULL, thread_main, flusher);
    if (status != 0) {
        close(fd);
        return status;
    }
    *ret_flusher = TAKE_POINTER(flusher);
    return 0;
}

void flusher_free(struct flusher *flusher)
{
    if (flusher == NULL)
        return;
    flag_set(flusher, &flusher->is_stopping, true);
    pthread_join(flusher->thread, NULL);
    close(flusher->fd);
    free(flusher);
}

void flusher_note_write(struct flusher *flusher)
{
    if (flusher != NULL)
        flag_set(flusher, &flusher->is_due, true);
}
