#include "clients/core/submission.h"

#include "base/file.h"
#include "base/text.h"
#include "proto/message.h"

static void piece_add(struct submission *submission, struct input *input, struct piece piece)
{
    ARENA_APPEND(submission->arena, input->pieces, input->count, piece);
}

/* Returns a file's content from its text or its bytes. If both are set, it returns nothing, so that
 * the broker sees both and refuses the job. */
static Bytes sole_content(Bytes bytes, const char *text)
{
    return bytes.len > 0 && !text_is_empty(text) ? bytes_of(NULL, 0) : bytes_or_text(bytes, text);
}

void submission_add_file(struct submission *submission, PbFile *file)
{
    Bytes content = sole_content(file->content_bytes, file->content);

    ARENA_APPEND(submission->arena, submission->job->files, submission->job->n_files, file);
    if (submission->inline_file_bytes + content.len <= INLINE_INPUT_BYTES) {
        submission->inline_file_bytes += content.len;
        return;
    }

    file->content = "";
    file->content_bytes = bytes_of(NULL, 0);
    file->chunked = true;
    file->size = (uint32_t)content.len;
    piece_add(submission, &submission->files_input,
              (struct piece){NULL, content.data, content.len});
}

void submission_add_local_file(struct submission *submission, PbFile *file, const char *local_path)
{
    file->chunked = true;
    ARENA_APPEND(submission->arena, submission->job->files, submission->job->n_files, file);
    piece_add(submission, &submission->files_input, (struct piece){local_path, NULL, file->size});
}

/* Adds a test case. The cases' contents follow the files' contents in one stream, so no file may be
 * added afterwards. */
static void case_add(struct submission *submission, PbCase *item)
{
    Bytes input = bytes_of(item->stdin, strlen(item->stdin));
    Bytes expected = item->expectation_case != 0
                         ? bytes_of(item->expected_stdout, strlen(item->expected_stdout))
                         : bytes_of("", 0);

    if (submission->inline_file_bytes + input.len + expected.len <= INLINE_INPUT_BYTES) {
        submission->inline_file_bytes += input.len + expected.len;
        return;
    }

    item->chunked = true;
    item->stdin = item->expected_stdout = "";
    item->stdin_size = (uint32_t)input.len;
    item->expected_size = (uint32_t)expected.len;
    piece_add(submission, &submission->files_input, (struct piece){NULL, input.data, input.len});
    piece_add(submission, &submission->files_input,
              (struct piece){NULL, expected.data, expected.len});
}

static int streaming_refuse(const char *field, struct error *error)
{
    return error_set(error, ERROR_INVALID_VALUE, field, "is for callers that use Write themselves",
                     "Leave it out, and give the whole content");
}

int submission_init(struct submission *submission, PbJob *job, struct arena *arena,
                    struct error *error)
{
    PbFile **files = TAKE_POINTER(job->files);
    size_t file_count = TAKE(job->n_files, 0);
    Bytes input = sole_content(job->stdin_bytes, job->stdin);

    *submission = (struct submission){arena, job, .stdin_input.fd = -1, .files_input.fd = -1};
    if (job->stdin_open)
        return streaming_refuse("stdin_open", error);

    for (size_t i = 0; i < file_count; i++) {
        if (files[i]->chunked)
            return streaming_refuse("chunked", error);
        submission_add_file(submission, files[i]);
    }
    for (size_t i = 0; i < job->n_cases; i++) {
        if (job->cases[i]->chunked)
            return streaming_refuse("chunked", error);
        case_add(submission, job->cases[i]);
    }
    if (input.len > INLINE_INPUT_BYTES) {
        job->stdin = "";
        job->stdin_bytes = bytes_of(NULL, 0);
        job->stdin_open = true;
        piece_add(submission, &submission->stdin_input,
                  (struct piece){NULL, input.data, input.len});
    }
    return 0;
}

int submission_set_stdin(struct submission *submission, int fd, bool waits)
{
    Bytes *first = &submission->job->stdin_bytes;

    if (!submission->job->stdin_open)
        first->data = arena_take_raw(submission->arena, INLINE_INPUT_BYTES);
    submission->job->stdin_open = false;
    submission->stdin_input.fd = -1;
    while (first->len < INLINE_INPUT_BYTES && fd_await_readable(fd, waits ? -1 : 0)) {
        ssize_t got = read(fd, first->data + first->len, INLINE_INPUT_BYTES - first->len);
        if (got <= 0)
            return errno_status(got);
        first->len += (size_t)got;
    }
    submission->job->stdin_open = true;
    submission->stdin_input.fd = fd;
    return 0;
}
