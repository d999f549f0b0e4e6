/* Stands in for libFuzzer in the test builds: runs each seed, and then mutations of them that are
 * the same every time. The latest input is kept in a file, so that a failure leaves it behind. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "tests/fuzz/fuzz.h"

#define INPUT_BYTES_MAX 4096
#define SPLICE_BYTES_MAX 16
#define EDITS_MAX 3

struct input {
    uint8_t data[INPUT_BYTES_MAX];
    size_t size;
};

static size_t random_below(unsigned *state, size_t bound)
{
    return bound > 0 ? (size_t)rand_r(state) % bound : 0;
}

/* Puts `added` in the place of `removed` bytes, if there is room. */
static void input_splice(struct input *input, size_t at, size_t removed, Bytes added)
{
    if (input->size - removed + added.len > sizeof(input->data))
        return;
    memmove(input->data + at + added.len, input->data + at + removed, input->size - at - removed);
    memcpy(input->data + at, added.data, added.len);
    input->size += added.len - removed;
}

static void input_mutate(struct input *input, Bytes donor, unsigned *state)
{
    size_t at = random_below(state, input->size + 1);
    size_t from = random_below(state, donor.len);
    size_t length = 1 + random_below(state, SPLICE_BYTES_MAX);
    uint8_t byte = (uint8_t)random_below(state, 256);

    switch (random_below(state, 4)) {
    case 0:
        input_splice(input, at, at < input->size, bytes_of(&byte, 1));
        break;
    case 1:
        input_splice(input, at, at < input->size, bytes_of(donor.data + from, from < donor.len));
        break;
    case 2:
        input_splice(input, at, MIN(length, input->size - at), bytes_of("", 0));
        break;
    default:
        input_splice(input, at, 0, bytes_of(donor.data + from, MIN(length, donor.len - from)));
    }
}

static void input_run(Bytes input, int latest_fd)
{
    /* Of the exact size, so that a sanitizer sees a read past its end. */
    AUTO_FREE uint8_t *copy = memory_new(MAX(input.len, 1));

    REQUIRE(pwrite(latest_fd, input.data, input.len, 0) == (ssize_t)input.len);
    REQUIRE(ftruncate(latest_fd, (off_t)input.len) == 0);
    LLVMFuzzerTestOneInput(memcpy(copy, input.data, input.len), input.len);
}

int main(int argc, char **argv)
{
    uint32_t rounds = 0;

    if (argc < 4 || units_parse_count(argv[1], &rounds) < 0) {
        fprintf(stderr, "Usage: %s MUTATIONS LATEST_INPUT_FILE SEED_FILE...\n", argv[0]);
        return 2;
    }

    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int latest_fd = open(argv[2], O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    size_t count = (size_t)argc - 3;
    Bytes *seeds = arena_take(arena, count * sizeof(*seeds));
    unsigned state = 1;

    for (size_t i = 0; i < count; i++) {
        REQUIRE(file_read(AT_FDCWD, argv[3 + i], arena, INPUT_BYTES_MAX, (char **)&seeds[i].data,
                          &seeds[i].len) == 0);
        input_run(seeds[i], latest_fd);
    }
    for (uint32_t round = 0; round < rounds; round++) {
        struct input input = {.size = 0};

        input_splice(&input, 0, 0, seeds[random_below(&state, count)]);
        for (size_t edits = 1 + random_below(&state, EDITS_MAX); edits > 0; edits--)
            input_mutate(&input, seeds[random_below(&state, count)], &state);
        input_run(bytes_of(input.data, input.size), latest_fd);
    }
    return 0;
}
