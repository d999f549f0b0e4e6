/* archive.h: Checkpoints, restores and removes held sandboxes, in a process of its own.
 *
 * This is the one place where code on the host reads what jobs have shaped. It goes from descriptor
 * to descriptor, one name at a time, and follows no link. */
#pragma once

/* Reads an ArchiveOrder, and writes an ArchiveReport. Killed at any point, it leaves each sandbox
 * either as it was or as it was to be. */
int archive_serve(int order_fd, int report_fd);
