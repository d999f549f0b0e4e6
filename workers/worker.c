#include "workers/worker.h"

#include "workers/session.h"

void worker_drain(struct worker *worker, int exit_code)
{
    if (worker->is_draining)
        return;
    worker->is_draining = true;
    worker->exit_code = exit_code;
    /* Registering again tells the broker that we have no slots. */
    session_restart(worker->session);
}

void worker_review(struct worker *worker)
{
    if (worker->is_draining && TAILQ_EMPTY(&worker->tasks) && session_is_settled(worker->session))
        event_base_loopbreak(worker->loop);
}

void worker_quit(struct worker *worker, int exit_code)
{
    worker->exit_code = exit_code;
    event_base_loopbreak(worker->loop);
}
