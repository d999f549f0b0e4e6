#include "workers/launcher/protocol/step.h"

#include "base/clock.h"
#include "base/packet.h"
#include "base/text.h"

int steps_perform(const struct step *steps, void *context, struct failure *failure)
{
    int status = 0;

    for (; status == 0 && steps->name != NULL; steps++)
        status = failure_note(failure, steps->perform(context), steps->name, NULL);
    return status;
}

int failure_note(struct failure *failure, int status, const char *step, const char *path)
{
    if (status < 0) {
        text_copy(failure->step, sizeof(failure->step), step);
        text_copy(failure->path, sizeof(failure->path), path != NULL ? path : "");
        failure->error_number = -status;
    }
    return status;
}

int report_send(int socket_fd, struct report *report)
{
    report->at_us = clock_steady_us();
    return packet_send(socket_fd, report, sizeof(*report), NULL, 0);
}
