#include "broker/listeners/common/descriptor_set.h"

#include <string.h>

#include "base/index.h"
#include "base/memory.h"
#include "proto/message.h"

/* These are the field numbers of DeclaredFile's two lists, which a SourceNote's path starts
 * with. */
#define PATH_MESSAGES 4
#define PATH_SERVICES 6
#define PATH_MEMBERS 2

extern const char descriptor_set[];
extern const unsigned long descriptor_set_size;

struct file {
    Bytes packed;
    PbDeclaredFile *declared;
};

struct symbol {
    const struct file *file;
    const char *comment;
};

struct descriptor_set {
    struct arena *arena;
    struct index files;
    struct index symbols;
    struct string_list services;
};

static const char *comment_at(const PbDeclaredFile *file, const int32_t *path, size_t depth)
{
    for (size_t i = 0; file->source != NULL && i < file->source->n_notes; i++) {
        const PbSourceNote *note = file->source->notes[i];

        if (note->n_path == depth && memcmp(note->path, path, depth * sizeof(*path)) == 0)
            return note->comment;
    }
    return "";
}

static void symbol_add(struct descriptor_set *descriptors, const struct file *file,
                       const char *name, const int32_t *path, size_t depth)
{
    struct symbol symbol = {file, comment_at(file->declared, path, depth)};

    index_add(&descriptors->symbols, name, arena_copy(descriptors->arena, &symbol, sizeof(symbol)));
}

static void groups_add(struct descriptor_set *descriptors, const struct file *file, int32_t list,
                       PbDeclaredGroup *const *groups, size_t count)
{
    struct arena *arena = descriptors->arena;

    for (size_t i = 0; i < count; i++) {
        const char *name = arena_format(arena, "%s.%s", file->declared->package, groups[i]->name);

        symbol_add(descriptors, file, name, (int32_t[]){list, (int32_t)i}, 2);
        if (list == PATH_SERVICES)
            string_list_add(&descriptors->services, arena, "%s", name);
        for (size_t j = 0; j < groups[i]->n_members; j++)
            symbol_add(descriptors, file,
                       arena_format(arena, "%s.%s", name, groups[i]->members[j]->name),
                       (int32_t[]){list, (int32_t)i, PATH_MEMBERS, (int32_t)j}, 4);
    }
}

struct descriptor_set *descriptor_set_new(void)
{
    struct arena *arena = arena_new();
    struct descriptor_set *descriptors = arena_take(arena, sizeof(*descriptors));
    const PbReflectedFiles *set = memory_require(
        message_unpack(arena, PB_REFLECTED_FILES, bytes_of(descriptor_set, descriptor_set_size)));

    descriptors->arena = arena;
    for (size_t i = 0; i < set->n_files; i++) {
        struct file *file = arena_take(arena, sizeof(*file));
        PbDeclaredFile *declared =
            memory_require(message_unpack(arena, PB_DECLARED_FILE, set->files[i]));

        *file = (struct file){set->files[i], declared};
        index_add(&descriptors->files, declared->name, file);
        groups_add(descriptors, file, PATH_MESSAGES, declared->messages, declared->n_messages);
        groups_add(descriptors, file, PATH_SERVICES, declared->services, declared->n_services);
    }
    return descriptors;
}

void descriptor_set_free(struct descriptor_set *descriptors)
{
    if (descriptors == NULL)
        return;
    index_clear(&descriptors->files, NULL);
    index_clear(&descriptors->symbols, NULL);
    arena_free(descriptors->arena);
}

const struct string_list *descriptor_set_services(const struct descriptor_set *descriptors)
{
    return &descriptors->services;
}

const char *descriptor_set_file_of(const struct descriptor_set *descriptors, const char *symbol)
{
    const struct symbol *found = index_find(&descriptors->symbols, symbol);

    return found != NULL ? found->file->declared->name : NULL;
}

const char *descriptor_set_comment(const struct descriptor_set *descriptors, const char *symbol)
{
    const struct symbol *found = index_find(&descriptors->symbols, symbol);

    return found != NULL ? found->comment : "";
}

PbReflectedFiles *descriptor_set_files(const struct descriptor_set *descriptors, const char *name,
                                       struct arena *arena)
{
    PbReflectedFiles *files = pb_reflected_files_new(arena);
    struct string_list names = {0};

    string_list_add(&names, arena, "%s", name);
    for (size_t i = 0; i < names.count; i++) {
        const struct file *file = index_find(&descriptors->files, names.items[i]);

        if (file == NULL)
            return NULL;
        ARENA_APPEND(arena, files->files, files->n_files, file->packed);
        for (size_t j = 0; j < file->declared->n_imports; j++)
            if (!string_list_has(&names, file->declared->imports[j]))
                string_list_add(&names, arena, "%s", file->declared->imports[j]);
    }
    return files;
}
