#include "broker/listeners/http/page.h"

#include <assert.h>

#include "base/text.h"
#include "broker/listeners/exchange/exchange.h"

/* With no Trusted Types policy allowed, the browser refuses to parse any string as markup. */
#define PAGE_POLICY                                                                               \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:;" \
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"                               \
    " require-trusted-types-for 'script'; trusted-types 'none'"

const struct page_file *page_file_find(const char *path)
{
    for (const struct page_file *file = page_files; file->path != NULL; file++)
        if (text_equal(file->path, path))
            return file;
    return NULL;
}

/* Anyone may fetch these files, because they hold no data. The page gets its data by calls, with a
 * token. */
void page_serve(struct exchange *exchange)
{
    const struct page_file *file = page_file_find(exchange->path);

    assert(file != NULL);
    exchange_add_header(exchange, "Content-Security-Policy", PAGE_POLICY);
    exchange_reply(exchange, HTTP_OK, file->type, bytes_of_text(file->text));
}
