/* catalogues (calls | open-calls | errors)
 *
 * Prints the list of calls, or the manual's page of errors: build/tests/catalogues errors >
 * docs/errors.md */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "authz/gate.h"
#include "base/text.h"
#include "broker/api/methods.h"
#include "proto/calls.h"
#include "proto/catalogue.h"

static const char page_start[] =
    "# Errors\n"
    "\n"
    "Every refusal has a stable `code`, a `category`, a `target`, a `message` that says what\n"
    "happened, a `resolution` that says what to do, and `retryable` with `retry_after_ms`. Match "
    "on\n"
    "the code. Commands exit with 77 for the categories `denied` and `unauthenticated`, and with "
    "125\n"
    "for the others.\n"
    "\n"
    "This page is made from `proto/catalogue.h` by `build/tests/catalogues errors > "
    "docs/errors.md`.\n"
    "Words in braces are filled in.\n"
    "\n"
    "The command and the C library show these texts in Japanese or Simplified Chinese if "
    "`LANGUAGE`,\n"
    "`LC_ALL`, `LC_MESSAGES` or `LANG` asks for that. The translations in `po/` are model-written. "
    "What\n"
    "fills `{problem}`, `{cure}` and `{reason}` is mostly left in English, as is all that a broker "
    "sends.\n"
    "\n"
    "| Code | Category | Retryable | Message | Resolution |\n"
    "|---|---|---|---|---|\n";

static void errors_print(void)
{
    fputs(page_start, stdout);
#define X(name, code, category, retryable, message, resolution)         \
    printf("| `%s` | %s | %s | %s | %s |\n", code, CATEGORY_##category, \
           (retryable) ? "yes" : "no", message, resolution);
    ERROR_CATALOGUE(X)
#undef X
}

static void calls_print(void)
{
    for (enum call_id id = 0; id < CALL_COUNT; id++) {
        const struct call_type *type = call_type_of(id);
        printf("%s %s %s\n", type->name, type->request->name, type->response->name);
    }
}

/* These are the calls for which being known is the whole right. */
static void open_calls_print(void)
{
    for (enum call_id id = 0; id < CALL_COUNT; id++)
        if (methods[id].stage.permission <= PERMISSION_QUERY)
            puts(call_type_of(id)->name);
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "calls"))
        calls_print();
    else if (argc == 2 && text_equal(argv[1], "open-calls"))
        open_calls_print();
    else if (argc == 2 && text_equal(argv[1], "errors"))
        errors_print();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
