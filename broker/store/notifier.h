/* notifier.h: Notifies the other brokers on PostgreSQL that there may be something new. A
 * notification can be lost, so they look by themselves too. It has its own connection and thread,
 * because NOTIFY takes a lock that the jobs' transactions should not wait for. */
#pragma once
#include "base/loop.h"

struct notifier;

/* `on_notification` runs on the loop. */
int notifier_new(struct event_base *loop, const char *url, void (*on_notification)(void *context),
                 void *context, struct notifier **ret_notifier);

/* Accepts NULL. */
void notifier_free(struct notifier *notifier);

/* Sends a notification. Several that come close together are sent as one. */
void notifier_send(struct notifier *notifier);
