/* heap.h: Prepares Python's heaps so that a restored job writes to few of their pages. */
#pragma once

/* Fills the gaps between the objects that exist. A job's new objects then lie together on a few new
 * pages. Otherwise nearly each would land on another page of the snapshot, and copy that. */
void heap_fill_gaps(void);
