/* results_file.h: the file that a batch's results go to. */
#pragma once

#include "clients/cli/batch/roll.h"
#include "clients/cli/batch/tally.h"

enum results_mode {
    RESULTS_NEW, /* A file that has something in it is refused. */
    RESULTS_OVERWRITE,
    /* What was judged stays, and goes on the roll and in the tally. Any other result is dropped,
     * and so is a last line that was cut short. */
    RESULTS_RESUME,
};

/* Gives a descriptor to add results to. The file is locked for as long as that is open. */
int results_file_open(const char *path, enum results_mode mode, struct roll *roll,
                      struct tally *tally, int *ret_fd, struct error *error);
