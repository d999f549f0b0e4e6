#include "broker/doors/blueprint.h"

#include <string.h>

#include "base/index.h"
#include "base/memory.h"

/* The numbers of DeclaredFile's two lists, as they appear in a SourceNote's path. */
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

struct blueprint {
    struct arena *arena;
    struct index files;
    struct index symbols;
    struct words services;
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

static void symbol_add(struct blueprint *blueprint, const struct file *file, const char *name,
                       const int32_t *path, size_t depth)
{
    struct symbol symbol = {file, comment_at(file->declared, path, depth)};

    index_add(&blueprint->symbols, name, arena_copy(blueprint->arena, &symbol, sizeof(symbol)));
}

static void groups_add(struct blueprint *blueprint, const struct file *file, int32_t list,
                       PbDeclaredGroup *const *groups, size_t count)
{
    struct arena *arena = blueprint->arena;

    for (size_t i = 0; i < count; i++) {
        const char *name = arena_format(arena, "%s.%s", file->declared->package, groups[i]->name);

        symbol_add(blueprint, file, name, (int32_t[]){list, (int32_t)i}, 2);
        if (list == PATH_SERVICES)
            words_add(&blueprint->services, arena, "%s", name);
        for (size_t j = 0; j < groups[i]->n_members; j++)
            symbol_add(blueprint, file,
                       arena_format(arena, "%s.%s", name, groups[i]->members[j]->name),
                       (int32_t[]){list, (int32_t)i, PATH_MEMBERS, (int32_t)j}, 4);
    }
}

struct blueprint *blueprint_new(void)
{
    struct arena *arena = arena_new();
    struct blueprint *blueprint = arena_take(arena, sizeof(*blueprint));
    const PbReflectedFiles *set = memory_require(
        message_unpack(arena, PB_REFLECTED_FILES, bytes_of(descriptor_set, descriptor_set_size)));

    blueprint->arena = arena;
    for (size_t i = 0; i < set->n_files; i++) {
        struct file *file = arena_take(arena, sizeof(*file));
        PbDeclaredFile *declared =
            memory_require(message_unpack(arena, PB_DECLARED_FILE, set->files[i]));

        *file = (struct file){set->files[i], declared};
        index_add(&blueprint->files, declared->name, file);
        groups_add(blueprint, file, PATH_MESSAGES, declared->messages, declared->n_messages);
        groups_add(blueprint, file, PATH_SERVICES, declared->services, declared->n_services);
    }
    return blueprint;
}

void blueprint_free(struct blueprint *blueprint)
{
    if (blueprint == NULL)
        return;
    index_clear(&blueprint->files, NULL);
    index_clear(&blueprint->symbols, NULL);
    arena_free(blueprint->arena);
}

const struct words *blueprint_services(const struct blueprint *blueprint)
{
    return &blueprint->services;
}

const char *blueprint_file_of(const struct blueprint *blueprint, const char *symbol)
{
    const struct symbol *found = index_find(&blueprint->symbols, symbol);

    return found != NULL ? found->file->declared->name : NULL;
}

const char *blueprint_comment(const struct blueprint *blueprint, const char *symbol)
{
    const struct symbol *found = index_find(&blueprint->symbols, symbol);

    return found != NULL ? found->comment : "";
}

PbReflectedFiles *blueprint_files(const struct blueprint *blueprint, const char *name,
                                  struct arena *arena)
{
    PbReflectedFiles *files = pb_reflected_files_new(arena);
    struct words names = {0};

    words_add(&names, arena, "%s", name);
    for (size_t i = 0; i < names.count; i++) {
        const struct file *file = index_find(&blueprint->files, names.items[i]);

        if (file == NULL)
            return NULL;
        ARENA_APPEND(arena, files->files, files->n_files, file->packed);
        for (size_t j = 0; j < file->declared->n_imports; j++)
            if (!words_have(&names, file->declared->imports[j]))
                words_add(&names, arena, "%s", file->declared->imports[j]);
    }
    return files;
}
