/* agent.h: The agent is pid 1 of a gVisor sandbox. It starts jobs, measures them and stops them as
 * its supervisor orders, and carries their streams and connections through the tunnel. It judges
 * nothing itself. */
#pragma once

/* `arguments` has the mode, and then the links and bind mounts to make, as protocol.h describes.
 * It ends with NULL. Returns the exit code. */
int agent_serve(char *const *arguments);
