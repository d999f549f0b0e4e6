/* library_user (run | METHOD) JSON
 * library_user argv SETTING VALUE PROGRAM [ARGUMENT...]
 *
 * Uses libsandgate as any program would. Prints the job's output, the response, or the error's
 * code, and exits as the job did. */
#include "clients/sandgate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_REFUSED 125

static int output_count(void *context, enum sandgate_stream stream, const void *bytes, size_t size)
{
    *(size_t *)context += stream == SANDGATE_STDOUT ? size : 0;
    return 0;
}

static int job_run(struct sandgate *client, const char *job)
{
    struct sandgate_result *result = NULL;
    size_t streamed = 0;
    size_t size = 0;

    if (sandgate_run(client, job, output_count, &streamed, &result) < 0)
        return EXIT_REFUSED;

    const char *output = sandgate_result_output(result, SANDGATE_STDOUT, &size);
    int exit_code = sandgate_result_exit_code(result);
    if (streamed == size)
        fwrite(output, 1, size, stdout);
    sandgate_result_free(result);
    return exit_code;
}

static int call_make(struct sandgate *client, const char *method, const char *request)
{
    char *response = NULL;

    if (sandgate_call(client, method, request, &response) < 0)
        return EXIT_REFUSED;
    puts(response);
    free(response);
    return EXIT_SUCCESS;
}

/* Prints the result as JSON. */
static int program_run(struct sandgate *client, char **arguments)
{
    struct sandgate_result *result = NULL;

    if (sandgate_set(client, arguments[0], arguments[1]) < 0 ||
        sandgate_run_argv(client, (const char *const *)arguments + 2, &result) < 0)
        return EXIT_REFUSED;
    puts(sandgate_result_json(result));
    sandgate_result_free(result);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;

    struct sandgate *client = sandgate_new();
    int exit_code = strcmp(argv[1], "run") == 0    ? job_run(client, argv[2])
                    : strcmp(argv[1], "argv") == 0 ? program_run(client, argv + 2)
                                                   : call_make(client, argv[1], argv[2]);
    if (exit_code == EXIT_REFUSED)
        puts(sandgate_error_code(client));
    sandgate_free(client);
    return exit_code;
}
