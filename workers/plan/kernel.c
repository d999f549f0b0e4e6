#include "workers/plan/kernel.h"

#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/codec/json.h"
#include "proto/model/job.h"
#include "proto/model/language.h"

/* A report has this much besides the cell's displays, value and exception. */
#define REPORT_OVERHEAD_BYTES 256

/* The build embeds the files of jupyter/ here. */
extern const char kernel_manager[];
extern const char sandgate_cell[];
extern const char sandgate_kernel[];
extern const char sandgate_report[];
extern const char sandgate_setters[];

#define MANAGER_NAME "kernel_manager"

static const struct {
    const char *name;
    const char *text;
} manager_files[] = {
    {MANAGER_NAME, kernel_manager},
    {"sandgate_cell.py", sandgate_cell},
    {"sandgate_kernel.py", sandgate_kernel},
    {"sandgate_report.py", sandgate_report},
    {"sandgate_setters.py", sandgate_setters},
};

/* Each language has its own kernel under a session's name. */
static char *socket_name_of(const PbJob *job, struct arena *arena)
{
    const char *both = arena_format(arena, "%s %s", job->session, job->language);
    char digest[DIGEST_TEXT_SIZE];

    return arena_format(arena, "sandgate-kernel/%s", digest_of(bytes_of_text(both), digest));
}

static void manager_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                        const struct plan_setting *setting)
{
    const PbLanguage *language = setting->language;

    for (size_t i = 0; i < COUNT_OF(manager_files); i++) {
        PbFile *file = pb_file_new(arena);

        file->path = path_join(setting->code_folder, manager_files[i].name, arena);
        file->content = (char *)manager_files[i].text;
        ARENA_APPEND(arena, plan->files, plan->n_files, file);
    }

    char *words[] = {(char *)language_program_for(language, job),
                     path_join(setting->code_folder, MANAGER_NAME, arena),
                     socket_name_of(job, arena), language->name};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        ARENA_APPEND(arena, plan->argv, plan->n_argv, words[i]);
    for (size_t i = 0; i < language->n_aliases; i++)
        ARENA_APPEND(arena, plan->argv, plan->n_argv, language->aliases[i]);
}

static size_t shown_bytes_max(const PbLimits *limits)
{
    return MIN(limits->output_kib * KIB, CELL_BYTES_MAX);
}

static Bytes request_of(const PbPlan *plan, const PbJob *job, const PbLimits *limits,
                        struct arena *arena)
{
    Bytes code = job_code(job);
    size_t mark = text_mark_length(code.data, code.len);
    json_t *variables = json_array();

    for (size_t i = 0; i < plan->n_environment; i++)
        json_array_append_new(variables, json_string(plan->environment[i]));

    AUTO_JSON json_t *request = json_pack(
        "{sb sb ss so sb sI sI sI}", "resets", job->resets_env, "ends", job->ends_kernel, "code",
        text_from_bytes(arena, code.data + mark, code.len - mark), "env", variables, "moves",
        !text_is_empty(job->cwd), "cpu_ms", (json_int_t)limits->cpu_ms, "report_bytes",
        (json_int_t)shown_bytes_max(limits), "output_bytes",
        job->background ? INT64_MAX : (json_int_t)(limits->output_kib * KIB));
    AUTO_FREE char *text = json_encode_tree(request);
    return bytes_of_text(arena_format(arena, "%s\n", text));
}

void kernel_plan_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                     const struct plan_setting *setting)
{
    if (setting->starts_kernel) {
        manager_add(arena, plan, job, setting);
        return;
    }
    plan->cell = pb_plan_cell_new(arena);
    plan->cell->socket_name = socket_name_of(job, arena);
    plan->cell->report_bytes = (uint32_t)(shown_bytes_max(setting->limits) + REPORT_OVERHEAD_BYTES);
    plan->cell->request = request_of(plan, job, setting->limits, arena);
}
