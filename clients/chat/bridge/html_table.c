#include "clients/chat/bridge/html_table.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "clients/chat/api/payload.h"

#define ROWS_MAX 1000
#define COLUMNS_MAX 64
#define HTML_BYTES_MAX MIB

/* A longer cell is shown whole, but does not widen the other rows. */
#define WIDTH_MAX 40

struct row {
    const char *cells[COLUMNS_MAX];
};

struct html_table {
    struct arena *arena;
    struct row *rows;
    size_t row_count;
    size_t column_count;
    size_t next_column;
    size_t spanned_until_row[COLUMNS_MAX];
    size_t table_count;
    bool is_too_large;

    const char **cell;        /* This is the cell that is open, or NULL. */
    struct string_list parts; /* This is that cell's text so far. */
    struct string_list beside;
};

/* Joins the parts, with each run of white space as one space and none at the ends. */
static char *parts_flatten(const struct string_list *parts, struct arena *arena)
{
    static const char *const entities[] = {"&lt;",   "<", "&gt;",  ">", "&quot;", "\"",
                                           "&#x27;", "'", "&#39;", "'", "&#34;",  "\"",
                                           "&nbsp;", " ", "&amp;", "&", NULL};
    char *text = text_replace(string_list_join(parts, "", arena), entities, arena);
    size_t length = 0;

    for (const char *at = text; *at != '\0'; at++) {
        if (!isspace((unsigned char)*at))
            text[length++] = *at;
        else if (length > 0 && text[length - 1] != ' ')
            text[length++] = ' ';
    }
    text[length - (length > 0 && text[length - 1] == ' ')] = '\0';
    return text;
}

static void cell_close(struct html_table *table)
{
    if (table->cell != NULL)
        *TAKE_POINTER(table->cell) = parts_flatten(&table->parts, table->arena);
    table->parts = (struct string_list){0};
}

static size_t span_of(const char *tag, const char *attribute)
{
    const char *value = strcasestr(tag, attribute);

    if (value == NULL)
        return 1;
    value += strlen(attribute);

    size_t span = strtoul(value + strspn(value, "\"'"), NULL, 10);
    return MIN(MAX(span, 1), ROWS_MAX);
}

static void cell_open(struct html_table *table, const char *tag)
{
    size_t column = table->next_column;

    while (column < COLUMNS_MAX && table->spanned_until_row[column] >= table->row_count)
        column++;
    table->next_column = column + span_of(tag, "colspan=");
    table->is_too_large |= table->next_column > COLUMNS_MAX;
    if (table->is_too_large)
        return;
    for (size_t i = column; i < table->next_column; i++)
        table->spanned_until_row[i] = table->row_count + span_of(tag, "rowspan=") - 1;
    table->column_count = MAX(table->column_count, table->next_column);
    table->cell = &table->rows[table->row_count - 1].cells[column];
}

static bool tag_is(const char *tag, const char *name)
{
    return strncasecmp(tag, name, strlen(name)) == 0 && !isalnum((unsigned char)tag[strlen(name)]);
}

static void tag_read(struct html_table *table, const char *tag)
{
    const char *name = tag + (tag[0] == '/');
    bool is_cell = tag_is(name, "td") || tag_is(name, "th");

    if (is_cell || tag_is(name, "tr") || tag_is(name, "table"))
        cell_close(table);
    if (tag_is(tag, "table")) {
        table->table_count++;
    } else if (tag_is(tag, "tr")) {
        ARENA_APPEND(table->arena, table->rows, table->row_count, (struct row){0});
        table->is_too_large |= table->row_count > ROWS_MAX;
        table->next_column = 0;
    } else if (is_cell && tag == name && table->row_count > 0) {
        cell_open(table, tag);
    } else if (tag_is(tag, "br") && table->cell != NULL) {
        string_list_add(&table->parts, table->arena, " ");
    }
}

static void html_read(struct html_table *table, const char *html)
{
    bool is_hidden = false;

    while (*html != '\0' && !table->is_too_large) {
        size_t length = strcspn(html, "<");

        if (!is_hidden && length > 0)
            string_list_add(table->cell != NULL ? &table->parts : &table->beside, table->arena,
                            "%s", (char *)arena_copy(table->arena, html, length));
        html += length + (html[length] == '<');
        length = strcspn(html, ">");

        const char *tag = arena_copy(table->arena, html, length);
        is_hidden = tag_is(tag, "style") || tag_is(tag, "script");
        tag_read(table, tag);
        html += length + (html[length] == '>');
    }
    cell_close(table);
}

/* Characters from U+3000 on are mostly twice as wide as others. */
static size_t width_of(const char *text)
{
    size_t width = 0;

    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++)
        width += ((*at & 0xc0) != 0x80) + (*at >= 0xe3);
    return width;
}

static void row_write(const struct html_table *table, const struct row *row, const size_t *widths,
                      FILE *output)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const char *text = text_or_empty(row->cells[i]);
        int padding = (int)(widths[i] - MIN(width_of(text), widths[i]));
        bool is_number = *text != '\0' && text[strspn(text, "0123456789+-.,e%")] == '\0';
        bool is_last = i + 1 == table->column_count;

        fprintf(output, "%*s%s%*s%s", is_number ? padding : 0, "", text,
                is_number || is_last ? 0 : padding, "", is_last ? "\n" : " | ");
    }
}

char *html_table_to_text(const char *html, struct arena *arena)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    struct html_table table = {scratch};
    size_t widths[COLUMNS_MAX] = {0};

    if (strlen(html) <= HTML_BYTES_MAX)
        html_read(&table, html);
    if (table.table_count != 1 || table.is_too_large || table.column_count == 0)
        return NULL;
    for (size_t i = 0; i < table.row_count * table.column_count; i++) {
        size_t column = i % table.column_count;
        size_t width = width_of(text_or_empty(table.rows[i / table.column_count].cells[column]));

        widths[column] = MAX(widths[column], MIN(width, WIDTH_MAX));
    }

    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *output = memory_require(open_memstream(&text, &size));
    for (size_t i = 0; i < table.row_count; i++)
        row_write(&table, &table.rows[i], widths, output);
    fputs(parts_flatten(&table.beside, scratch), output);
    fclose(output);
    return arena_copy(arena, text, size);
}
