#include "workers/warm/library/heap.h"

#include <stdint.h>
#include <stdlib.h>

#include "workers/warm/library/cpython.h"

#define GRAIN_BYTES 16
/* Python passes larger requests on to malloc. */
#define SMALL_BYTES_MAX 512
/* A larger gap holds enough objects to be worth its pages. */
#define GAP_BYTES_MAX 2048
#define STRETCH_BYTES 3072
#define BLOCKS_MAX 100000

/* Takes blocks of that size, and never frees them, until they come one after another. */
static void gaps_fill(void *(*allocate)(size_t), size_t size)
{
    uintptr_t last = 0;
    size_t stretch = 0;

    for (size_t i = 0; i < BLOCKS_MAX && stretch < STRETCH_BYTES; i++) {
        uintptr_t block = (uintptr_t)allocate(size);

        stretch = block - last <= size + GRAIN_BYTES ? stretch + size : 0;
        last = block;
    }
}

void heap_fill_gaps(void)
{
    for (size_t size = GAP_BYTES_MAX; size > 0; size -= GRAIN_BYTES)
        gaps_fill(malloc, size);
    for (size_t size = SMALL_BYTES_MAX; size > 0; size -= GRAIN_BYTES)
        gaps_fill(PyObject_Malloc, size);
}
