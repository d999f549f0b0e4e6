/* cell.h: Has a session's Jupyter kernel run one cell. The job's process does this in place of a
 * program, and with exactly a program's rights.
 *
 * The kernel's manager, which is plan/jupyter/kernel_manager.py, listens on a Unix socket:
 *
 *     manager: one byte, when the kernel is idle
 *     cell:    its folder and a NUL, with descriptors for its three streams and its report
 *     cell:    each variable that the sandbox adds to the request's, and a NUL after each
 *     cell:    its request, as one line
 *     manager: one byte, which is the cell's exit code
 *
 * So a cell is ended like any other job, by killing its process. The manager then sees it hang up,
 * and interrupts the kernel. */
#pragma once
#include "base/string_list.h"
#include "proto/schema.h"

/* Waits until the kernel can take a cell. It fails if the session has no kernel. */
int cell_connect(const PbPlanCell *cell, int *ret_manager_fd);

/* Returns the cell's exit code. */
int cell_run(const PbPlanCell *cell, const struct string_list *added_variables, int manager_fd,
             int report_fd);
