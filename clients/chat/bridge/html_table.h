/* html_table.h: Lays out a notebook's HTML table as text, which no vendor would show as HTML. */
#pragma once
#include "base/arena.h"

/* Returns the table in aligned columns, and then any text beside it. Returns NULL unless the HTML
 * has exactly one table, of at most 1,000 rows and 64 columns, in at most 1 MiB. */
char *html_table_to_text(const char *html, struct arena *arena);
