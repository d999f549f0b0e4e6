/* private_mount.h: Mounts a file system of gVisor's that only the agent can reach. */
#pragma once

/* Gives its top folder. The mount is detached again, so that no job can find it. */
int private_mount(const char *type, const char *options, int *ret_fd);
