/* packet.h: Sends fixed-size messages with descriptors over a Unix packet socket. */
#pragma once
#include <stddef.h>

#define PACKET_FDS_MAX 16

/* Both ends are close-on-exec. */
int packet_pair(int *ret_one_fd, int *ret_other_fd);

/* `fds` may have gaps of -1, which arrive as gaps. */
int packet_send(int socket_fd, const void *packet, size_t size, const int *fds, size_t fd_count);

/* Waits for a packet: -EPIPE if the peer has gone, -EPROTO if the size is not `size`. All of `fds`
 * is set, to close-on-exec descriptors that the caller owns or to -1. */
int packet_receive(int socket_fd, void *packet, size_t size, int *fds, size_t fd_count);

/* Closes each descriptor that is not -1, and sets it to -1. */
void fds_release(int *fds, size_t count);
