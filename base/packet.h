/* packet.h: Sends fixed-size messages with descriptors over a Unix packet socket. */
#pragma once
#include <stddef.h>

#define PACKET_FDS_MAX 16

/* Makes a socket pair. Both ends are close-on-exec. */
int packet_pair(int *ret_one_fd, int *ret_other_fd);

/* Sends a packet. Entries of `fds` may be -1, and arrive as -1 in the same positions. */
int packet_send(int socket_fd, const void *packet, size_t size, const int *fds, size_t fd_count);

/* Waits for a packet. Returns -EPIPE if the peer has gone, and -EPROTO if the packet's size is not
 * `size`. Each entry of `fds` is set to -1 or to a close-on-exec descriptor that the caller
 * owns. */
int packet_receive(int socket_fd, void *packet, size_t size, int *fds, size_t fd_count);

/* Closes each descriptor that is not -1, and sets it to -1. */
void fds_release(int *fds, size_t count);
