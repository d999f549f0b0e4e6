#include <ctype.h>
#include <signal.h>

#include "base/memory.h"
#include "base/text.h"
#include "broker/listeners/compat/piston_messages.h"
#include "proto/codec/base64.h"
#include "proto/model/result.h"

#define COMPILE_USUAL_MS 10000
#define RUN_USUAL_MS 3000

static const struct ending {
    const char *verdict;
    const char *status;
    const char *message;
} endings[] = {
    {VERDICT_FAILED, "RE", "The program exited with an error."},
    {VERDICT_SIGNALED, "SG", "A signal ended the program."},
    {VERDICT_WALL_LIMIT, "TO", "The program reached its limit on wall time."},
    {VERDICT_CPU_LIMIT, "TO", "The program reached its limit on processor time."},
    {VERDICT_OUTPUT_LIMIT, "OL", "The program reached its limit on output."},
    {VERDICT_MEMORY_LIMIT, "SG", "The program reached its limit on memory."},
    {VERDICT_TASK_LIMIT, "SG", "The program reached its limit on processes."},
    {VERDICT_DISK_LIMIT, "SG", "The program reached its limit on files."},
};

static int hex_decode(struct arena *arena, Bytes text, Bytes *ret_bytes)
{
    Bytes bytes = bytes_of(arena_take(arena, text.len / 2 + 1), text.len / 2);

    if (text.len % 2 != 0 || strspn((const char *)text.data, "0123456789abcdefABCDEF") != text.len)
        return -EINVAL;
    for (size_t i = 0; i < bytes.len; i++)
        bytes.data[i] = (uint8_t)strtoul(
            (char[]){(char)text.data[2 * i], (char)text.data[2 * i + 1], '\0'}, NULL, 16);
    *ret_bytes = bytes;
    return 0;
}

static PbFile *file_read_one(struct members *members, const json_t *given, size_t position)
{
    PbFile *file = pb_file_new(members->arena);
    Bytes *content = &file->content_bytes;
    char *encoding = "utf8";
    int status = 0;

    member_text(members, json_object_get(given, "name"), "files.name", &file->path);
    member_text(members, json_object_get(given, "encoding"), "files.encoding", &encoding);
    member_bytes(members, json_object_get(given, "content"), "files.content", content);
    if (text_is_empty(file->path))
        file->path = arena_format(members->arena, "file%zu.code", position);
    if (content->data == NULL)
        members_reject(members, "files.content", "is missing", "Give each file a string");
    else if (text_equal(encoding, "base64"))
        status = base64_decode(members->arena, (const char *)content->data, content);
    else if (text_equal(encoding, "hex"))
        status = hex_decode(members->arena, *content, content);
    else if (!text_equal(encoding, "utf8"))
        status = -EINVAL;
    if (status < 0)
        members_reject(members, "files.encoding", "does not fit the content",
                       "Use utf8, base64 or hex");
    return file;
}

static void code_set(PbJob *job, const PbFile *file, const json_t *name, struct arena *arena)
{
    Bytes code = file->content_bytes;

    if (json_string_length(name) > 0)
        job->code_name = file->path;
    if (text_is_valid(code.data, code.len))
        job->code = arena_copy(arena, code.data, code.len);
    else
        job->code_bytes = code;
}

/* The first file is the program. */
static void files_read(struct members *members, PbJob *job)
{
    const json_t *files = json_object_get(members->object, "files");

    if (json_array_size(files) == 0)
        members_reject(members, "files", "is missing", "Give a list, with the program first");
    for (size_t i = 0; i < json_array_size(files) && members->status == 0; i++) {
        PbFile *file = file_read_one(members, json_array_get(files, i), i);

        if (i > 0)
            ARENA_APPEND(members->arena, job->files, job->n_files, file);
        else
            code_set(job, file, json_object_get(json_array_get(files, 0), "name"), members->arena);
    }
}

static void limits_read(struct members *members, const char *stage, uint32_t usual_ms,
                        PbLimits *limits)
{
    limits->wall_ms = limits->cpu_ms = usual_ms;
    member_limit(members, arena_format(members->arena, "%s_timeout", stage), 1, &limits->wall_ms);
    member_limit(members, arena_format(members->arena, "%s_cpu_time", stage), 1, &limits->cpu_ms);
    member_limit(members, arena_format(members->arena, "%s_memory_limit", stage), 1.0 / MIB,
                 &limits->memory_mib);
}

int piston_job_read(struct members *members, PbJob *job)
{
    Bytes *input = &job->stdin_bytes;

    files_read(members, job);
    limits_read(members, "compile", COMPILE_USUAL_MS, job->compile_limits);
    limits_read(members, "run", RUN_USUAL_MS, job->limits);
    member_texts(members, json_object_get(members->object, "args"), "args", &job->args,
                 &job->n_args);
    *input = bytes_copy(members->arena, bytes_of("", 0));
    member_bytes(members, json_object_get(members->object, "stdin"), "stdin", input);
    /* Piston adds a newline to input that lacks one. There is room, in place of the copy's final
     * NUL. */
    if (input->len == 0 || input->data[input->len - 1] != '\n')
        input->data[input->len++] = '\n';
    return members->status;
}

static json_t *signal_describe(int number)
{
    const char *name = sigabbrev_np(number);

    return name != NULL ? json_sprintf("SIG%s", name) : json_sprintf("SIG%d", number);
}

static json_t *stage_describe(const PbStage *stage, const char *output, struct arena *arena)
{
    const PbUsage *usage = stage->usage != NULL ? stage->usage : pb_usage_new(arena);
    bool has_exited =
        text_equal(stage->verdict, VERDICT_OK) || text_equal(stage->verdict, VERDICT_FAILED);
    int signal = stage->ending_case == PB_STAGE_ENDING_SIGNAL ? stage->signal : SIGKILL;
    struct ending ending = {0};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_equal(endings[i].verdict, stage->verdict))
            ending = endings[i];

    json_t *described =
        json_pack("{s:s, s:s, s:s, s:s?, s:s?}", "stdout", stage->stdout, "stderr", stage->stderr,
                  "output", output, "status", ending.status, "message", ending.message);
    json_object_set_new(described, "code",
                        has_exited ? json_integer(stage->exit_code) : json_null());
    json_object_set_new(described, "signal", has_exited ? json_null() : signal_describe(signal));
    json_object_set_new(described, "cpu_time", json_integer((json_int_t)usage->cpu_ms));
    json_object_set_new(described, "wall_time", json_integer((json_int_t)usage->wall_ms));
    json_object_set_new(described, "memory",
                        json_integer((json_int_t)(usage->memory_peak_mib * MIB)));
    return described;
}

void piston_result_write(json_t *reply, const PbResult *result, const char *interleaved,
                         struct arena *arena)
{
    const PbStage *compile = result->compile;
    const PbStage *run = result_run_stage(result, arena);

    if (compile != NULL)
        json_object_set_new(
            reply, "compile",
            stage_describe(compile, arena_format(arena, "%s%s", compile->stdout, compile->stderr),
                           arena));
    /* If compilation failed, Piston reports the compiler's stage as `run` too. */
    if (run != NULL)
        json_object_set_new(reply, "run", stage_describe(run, interleaved, arena));
    else
        json_object_set(reply, "run", json_object_get(reply, "compile"));
}
