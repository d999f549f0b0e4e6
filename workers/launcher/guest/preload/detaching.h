/* detaching.h: Defines how the agent asks a process to take its TCP sockets out of its epoll sets.
 *
 * gVisor releases before May 2023 crash if they save a TCP socket that is in such a set. So the
 * agent makes this folder, and queues the signal with a number. The process takes the sockets out,
 * makes a folder named by that number in the agent's, and waits. When the agent has removed the
 * folder, it puts them back. The signal is one that a process without the handler ignores. */
#pragma once

#define DETACHING_PATH "/dev/.saving"
#define DETACHING_SIGNAL SIGURG
/* The library gives this flag, which means nothing for a set, to the sets that it knows of. */
#define DETACHING_SET_MARK O_APPEND
