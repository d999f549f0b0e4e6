#include "broker/store/store.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mailbox.h"
#include "broker/store/sql/engine.h"

#define LOG_INTERVAL_MS 10000

struct item {
    TAILQ_ENTRY(item) link;
    struct store_operation operation;
    int status;
};
TAILQ_HEAD(items, item);

/* Holds the operations of one transaction, while they are reported back to the loop. */
struct batch {
    struct loop_message message;
    struct store *store;
    struct items items;
};

struct store {
    /* Only the loop uses these. Operations collect here during one turn of it, so that they share a
     * commit. */
    struct items gathered;
    struct event *handover;
    size_t unreported;
    struct notifier *notifier; /* Set if a notification should be sent after those operations. */
    bool has_failed;

    /* The lock protects these. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct items waiting;
    bool is_stopping;

    /* Only the store's thread uses these. */
    struct database *database;
    int64_t quiet_until_ms;

    struct mailbox *mailbox;
    pthread_t thread;
};

/* Runs the items from `first` up to `end` in one transaction. */
static int transaction_run(struct store *store, struct item *first, const struct item *end)
{
    bool is_durable = false;
    struct item *item;

    for (item = first; item != end; item = TAILQ_NEXT(item, link))
        is_durable |= item->operation.is_durable;

    int status = database_begin(store->database, is_durable);
    for (item = first; status == 0 && item != end; item = TAILQ_NEXT(item, link))
        if (item->operation.work != NULL)
            status = item->operation.work(store->database, item->operation.context);
    if (status == 0)
        status = database_commit(store->database);
    if (status < 0)
        database_rollback(store->database);
    return status;
}

static void failure_log(struct store *store, int status)
{
    if (status == 0 || clock_steady_ms() < store->quiet_until_ms)
        return;
    log_line("The store failed: %s.", status == -EIO || status == -ENOTCONN
                                          ? database_problem(store->database)
                                          : strerror(-status));
    store->quiet_until_ms = clock_steady_ms() + LOG_INTERVAL_MS;
}

/* A transaction that lost its connection may have been committed, and so is not run again. */
static void batch_run(struct store *store, struct items *items)
{
    int status = transaction_run(store, TAILQ_FIRST(items), NULL);
    struct item *item;

    TAILQ_FOREACH (item, items, link) {
        item->status = status == 0 || status == -ENOTCONN
                           ? status
                           : transaction_run(store, item, TAILQ_NEXT(item, link));
        failure_log(store, item->status);
    }
}

static void on_batch_done(void *context)
{
    AUTO_FREE struct batch *batch = context;
    struct item *next;

    for (struct item *item = TAILQ_FIRST(&batch->items); item != NULL; item = next) {
        next = TAILQ_NEXT(item, link);
        batch->store->has_failed = item->status == -EIO || item->status == -ENOTCONN;
        item->operation.on_done(item->operation.context, item->status);
        batch->store->unreported--;
        free(item);
    }
}

/* Returns NULL when it is time to stop. */
static struct batch *batch_await(struct store *store)
{
    struct batch *batch = NULL;

    pthread_mutex_lock(&store->lock);
    while (TAILQ_EMPTY(&store->waiting) && !store->is_stopping)
        pthread_cond_wait(&store->changed, &store->lock);
    if (!TAILQ_EMPTY(&store->waiting)) {
        batch = memory_new(sizeof(*batch));
        batch->message = (struct loop_message){.deliver = on_batch_done, .context = batch};
        batch->store = store;
        TAILQ_INIT(&batch->items);
        TAILQ_CONCAT(&batch->items, &store->waiting, link);
    }
    pthread_mutex_unlock(&store->lock);
    return batch;
}

static void *thread_main(void *context)
{
    struct store *store = context;
    struct batch *batch;

    pthread_setname_np(pthread_self(), "store");
    while ((batch = batch_await(store)) != NULL) {
        batch_run(store, &batch->items);
        mailbox_post(store->mailbox, &batch->message);
    }
    return NULL;
}

static void on_notification_due(void *notifier, int status)
{
    notifier_send(notifier);
}

void store_notify(struct store *store, struct notifier *notifier)
{
    store->notifier = notifier;
    event_active(store->handover, EV_TIMEOUT, 0);
}

bool store_is_working(const struct store *store)
{
    return !store->has_failed;
}

static void on_handover(int fd, short what, void *context)
{
    struct store *store = context;

    if (store->notifier != NULL)
        store_submit(store, &(struct store_operation){NULL, on_notification_due,
                                                      TAKE_POINTER(store->notifier)});

    pthread_mutex_lock(&store->lock);
    TAILQ_CONCAT(&store->waiting, &store->gathered, link);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->changed);
}

void store_submit(struct store *store, const struct store_operation *operation)
{
    struct item *item = memory_new(sizeof(*item));

    item->operation = *operation;
    TAILQ_INSERT_TAIL(&store->gathered, item, link);
    store->unreported++;
    event_active(store->handover, EV_TIMEOUT, 0);
}

void store_drain(struct store *store)
{
    while (store->unreported > 0) {
        on_handover(-1, 0, store);
        usleep(200);
        mailbox_deliver(store->mailbox);
    }
}

static void store_release(struct store *store)
{
    loop_forget(&store->handover);
    mailbox_free(store->mailbox);
    database_close(store->database);
    free(store);
}

int store_new(struct event_base *loop, struct database *database, struct store **ret_store)
{
    struct store *store = memory_new(sizeof(*store));

    store->database = database;
    store->handover = timer_new(loop, on_handover, store);
    store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    store->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    TAILQ_INIT(&store->gathered);
    TAILQ_INIT(&store->waiting);

    int status = mailbox_new(loop, &store->mailbox);
    if (status == 0)
        status = -pthread_create(&store->thread, NULL, thread_main, store);
    if (status != 0) {
        store_release(store);
        return status;
    }
    *ret_store = store;
    return 0;
}

void store_free(struct store *store)
{
    if (store == NULL)
        return;
    pthread_mutex_lock(&store->lock);
    store->is_stopping = true;
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->changed);
    pthread_join(store->thread, NULL);
    store_release(store);
}
