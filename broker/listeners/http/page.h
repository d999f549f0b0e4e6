/* page.h: Serves the files of the operator's page, which are built into the broker. */
#pragma once

struct exchange;

struct page_file {
    const char *path;
    const char *type;
    const char *text;
};

/* embed_page.py makes this from the folder `page`. The last entry is zeroed. */
extern const struct page_file page_files[];

/* Returns NULL if the page has no file at that path. */
const struct page_file *page_file_find(const char *path);

/* The exchange's path must be that of a file. */
void page_serve(struct exchange *exchange);
