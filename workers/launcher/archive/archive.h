/* archive.h: Checkpoints, restores and removes held sandboxes, in a process of its own.
 *
 * This is the only code on the host that reads files which jobs control. It opens one name at a
 * time, relative to a folder's descriptor, and never follows a symbolic link. */
#pragma once

/* Reads an ArchiveOrder, carries it out, and writes an ArchiveReport. If the process is killed at
 * any point, each sandbox has either its old files or its new ones, never a mixture. */
int archive_serve(int order_fd, int report_fd);
