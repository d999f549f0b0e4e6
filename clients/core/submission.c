#include "clients/core/submission.h"

#include "base/file.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/job.h"

static void piece_add(struct submission *submission, struct input *input, struct piece piece)
{
    ARENA_APPEND(submission->arena, input->pieces, input->count, piece);
}

/* Standard input stays last in the "files" stream, even if it was added before this file. */
static void file_piece_add(struct submission *submission, struct piece piece)
{
    struct input *input = &submission->files_input;

    piece_add(submission, input, piece);
    if (submission->job->stdin_size > 0)
        input->pieces[input->count - 1] = TAKE(input->pieces[input->count - 2], piece);
}

/* Adds the rest of standard input. The job gets a file if it is small enough, and otherwise starts
 * to read while the input is being sent. */
static void stdin_rest_add(struct submission *submission, Bytes rest)
{
    PbJob *job = submission->job;

    job->stdin_open = job->stdin_bytes.len + rest.len > STDIN_FILE_BYTES_MAX;
    job->stdin_size = job->stdin_open ? 0 : (uint32_t)rest.len;
    if (rest.len > 0)
        piece_add(submission, job->stdin_open ? &submission->stdin_input : &submission->files_input,
                  (struct piece){NULL, rest.data, rest.len});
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
    file_piece_add(submission, (struct piece){NULL, content.data, content.len});
}

void submission_add_local_file(struct submission *submission, PbFile *file, const char *local_path)
{
    file->chunked = true;
    ARENA_APPEND(submission->arena, submission->job->files, submission->job->n_files, file);
    file_piece_add(submission, (struct piece){local_path, NULL, file->size});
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
    if (job->stdin_open || job->stdin_size > 0)
        return streaming_refuse(job->stdin_open ? "stdin_open" : "stdin_size", error);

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
        stdin_rest_add(submission, input);
    }
    return 0;
}

/* Returns false if the descriptor is not a regular file that is small enough to send whole. */
static bool regular_rest_add(struct submission *submission, int fd)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct stat facts;
    char *rest = NULL;
    size_t size = 0;

    if (fstat(fd, &facts) < 0 || !S_ISREG(facts.st_mode) ||
        facts.st_size - start > (off_t)(STDIN_FILE_BYTES_MAX - INLINE_INPUT_BYTES))
        return false;
    if (fd_read_all(fd, submission->arena, STDIN_FILE_BYTES_MAX, &rest, &size) < 0) {
        lseek(fd, start, SEEK_SET);
        return false;
    }
    stdin_rest_add(submission, bytes_of(rest, size));
    return true;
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
    if (regular_rest_add(submission, fd))
        return 0;
    submission->job->stdin_open = true;
    submission->stdin_input.fd = fd;
    return 0;
}
