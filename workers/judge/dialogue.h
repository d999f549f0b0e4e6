/* dialogue.h: Connects a program and its interactor with a pipe in each direction.
 *
 * The worker keeps a copy of every end. So a side sees the end of its input only once the worker
 * knows that the other side has ended, and there is never a doubt about which ended first. Nor is a
 * side ever killed for writing to one that has ended. */
#pragma once
#include "base/loop.h"

enum side {
    SIDE_PROGRAM,
    SIDE_JUDGE,
    SIDE_COUNT,
};

struct dialogue;

int dialogue_new(struct event_base *loop, struct dialogue **ret_dialogue);

/* Accepts NULL. */
void dialogue_free(struct dialogue *dialogue);

/* Gives new descriptors for one side to read and to write. */
int dialogue_open_side(const struct dialogue *dialogue, enum side side, int *ret_input_fd,
                       int *ret_output_fd);

/* Call this when a side has ended. Whatever the other side writes from then on is dropped. */
void dialogue_end_side(struct dialogue *dialogue, enum side side);
