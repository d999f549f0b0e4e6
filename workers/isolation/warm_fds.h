/* warm_fds.h: Gives the two descriptors that a warm Python starts with, besides its streams. */
#pragma once

#define WARM_NOTE_FD 3 /* A pipe on which the run says whether it started warm. */
#define WARM_FILE_FD 4 /* The sealed file of its snapshot. */
#define WARM_FILE_PATH "/proc/self/fd/4"
