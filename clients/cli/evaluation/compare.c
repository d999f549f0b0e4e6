/* This command lists what changed between the results of two batches. */
#include <stdio.h>

#include "base/index.h"
#include "base/text.h"
#include "clients/cli/batch/records.h"
#include "clients/command/command.h"
#include "proto/model/result.h"

#define RUN_COUNT 2
#define LINE_BYTES 200
#define ABSENT "absent"

/* This is one job, with its verdict in each run. */
struct pair {
    const char *name;
    const char *verdicts[RUN_COUNT];
    size_t line;
};

struct group {
    const char *name;
    struct pair **pairs;
    size_t pair_count;
};

struct comparison {
    struct arena *arena;
    const char *group_label;
    size_t run; /* This is the run whose file is being read. */
    struct index pairs;
    struct index groups_by_name;
    struct group **groups;
    size_t group_count;
};

struct tally {
    size_t passed[RUN_COUNT];
    size_t total[RUN_COUNT];
    size_t gained;
    size_t lost;
    size_t changed;
};

struct compare_settings {
    char *group_label;
};

static void comparison_done(struct comparison *comparison)
{
    index_clear(&comparison->pairs, NULL);
    index_clear(&comparison->groups_by_name, NULL);
}

static char *text_at(const json_t *record, const char *key, struct arena *arena)
{
    const json_t *value = json_object_get(record, key);

    return arena_string(arena, text_from_bytes(arena, text_or_empty(json_string_value(value)),
                                               json_string_length(value)));
}

static struct group *group_obtain(struct comparison *comparison, const char *name)
{
    struct group *group = index_find(&comparison->groups_by_name, name);

    if (group == NULL) {
        group = arena_take(comparison->arena, sizeof(*group));
        group->name = name;
        index_add(&comparison->groups_by_name, name, group);
        ARENA_APPEND(comparison->arena, comparison->groups, comparison->group_count, group);
    }
    return group;
}

/* Jobs are matched by their ids, or else by their lines. */
static int result_add(void *context, json_t *record, size_t number, struct error *error)
{
    struct comparison *comparison = context;
    struct arena *arena = comparison->arena;
    const char *verdict = text_at(record, "verdict", arena);
    const char *line = text_at(record, "line", arena);
    const char *name = text_at(record, "id", arena);

    if (text_is_empty(verdict) || (text_is_empty(name) && text_is_empty(line)))
        return error_set(error, ERROR_INVALID_VALUE, "line", "is not a result",
                         "Name the files that 'sandgate batch' or 'sandgate eval' wrote");

    struct pair *pair = index_find(&comparison->pairs, name);
    if (text_is_empty(name) || (pair != NULL && pair->verdicts[comparison->run] != NULL))
        pair = index_find(&comparison->pairs, name = arena_format(arena, "line %s", line));
    if (pair == NULL) {
        struct group *group = group_obtain(
            comparison, text_at(json_object_get(record, "labels"), comparison->group_label, arena));

        pair =
            arena_copy(arena, &(struct pair){name, .line = strtoul(line, NULL, 10)}, sizeof(*pair));
        index_add(&comparison->pairs, name, pair);
        ARENA_APPEND(arena, group->pairs, group->pair_count, pair);
    }
    pair->verdicts[comparison->run] = verdict;
    return 0;
}

static const char *verdict_in(const struct pair *pair, size_t run)
{
    return pair->verdicts[run] != NULL ? pair->verdicts[run] : ABSENT;
}

static bool pair_has_changed(const struct pair *pair)
{
    return !text_equal(verdict_in(pair, 0), verdict_in(pair, 1));
}

static void tally_add(struct tally *tally, const struct group *group)
{
    for (size_t i = 0; i < group->pair_count; i++) {
        const struct pair *pair = group->pairs[i];
        bool is_in_both = pair->verdicts[0] != NULL && pair->verdicts[1] != NULL;

        for (size_t run = 0; run < RUN_COUNT; run++) {
            tally->total[run] += pair->verdicts[run] != NULL;
            tally->passed[run] += text_equal(verdict_in(pair, run), VERDICT_OK);
        }
        if (!pair_has_changed(pair))
            continue;
        tally->changed++;
        tally->lost += is_in_both && text_equal(pair->verdicts[0], VERDICT_OK);
        tally->gained += is_in_both && text_equal(pair->verdicts[1], VERDICT_OK);
    }
}

static int pair_order(const void *left, const void *right)
{
    const struct pair *first = *(struct pair *const *)left;
    const struct pair *second = *(struct pair *const *)right;

    return (first->line > second->line) - (first->line < second->line);
}

static int group_order(const void *left, const void *right)
{
    return strverscmp((*(struct group *const *)left)->name, (*(struct group *const *)right)->name);
}

static void group_print_json(const struct group *group, const struct tally *tally)
{
    json_t *changes = json_array();

    for (struct pair **pair = group->pairs; pair < group->pairs + group->pair_count; pair++)
        if (pair_has_changed(*pair))
            json_array_append_new(changes,
                                  json_pack("{ss ss? ss?}", "id", (*pair)->name, "before",
                                            (*pair)->verdicts[0], "after", (*pair)->verdicts[1]));

    AUTO_JSON json_t *tree = json_pack(
        "{ss s{sI sI} s{sI sI} so}", "group", group->name, "before", "passed",
        (json_int_t)tally->passed[0], "total", (json_int_t)tally->total[0], "after", "passed",
        (json_int_t)tally->passed[1], "total", (json_int_t)tally->total[1], "changes", changes);
    json_dumpf(tree, stdout, 0);
    putchar('\n');
}

static void group_print(const struct group *group, const struct tally *tally, struct arena *arena)
{
    printf("%s: %zu of %zu passed, and now %zu of %zu\n",
           text_is_empty(group->name) ? "(no group)" : text_shorten(arena, group->name, LINE_BYTES),
           tally->passed[0], tally->total[0], tally->passed[1], tally->total[1]);
    for (struct pair **pair = group->pairs; pair < group->pairs + group->pair_count; pair++)
        if (pair_has_changed(*pair))
            printf("  %s: %s -> %s\n", text_shorten(arena, (*pair)->name, LINE_BYTES),
                   text_shorten(arena, verdict_in(*pair, 0), LINE_BYTES),
                   text_shorten(arena, verdict_in(*pair, 1), LINE_BYTES));
}

static int compare_run(struct invocation *invocation)
{
    const char *label = ((const struct compare_settings *)invocation->settings)->group_label;
    __attribute__((cleanup(comparison_done))) struct comparison comparison = {
        invocation->arena, label != NULL ? label : "task_id"};
    struct tally all = {0};

    for (; comparison.run < RUN_COUNT; comparison.run++)
        if (records_walk(invocation->operands.items[comparison.run], result_add, &comparison,
                         &invocation->error) < 0)
            return -EINVAL;

    qsort((void *)comparison.groups, comparison.group_count, sizeof(struct group *), group_order);
    for (size_t i = 0; i < comparison.group_count; i++) {
        struct group *group = comparison.groups[i];
        struct tally own = {0};

        qsort((void *)group->pairs, group->pair_count, sizeof(struct pair *), pair_order);
        tally_add(&own, group);
        tally_add(&all, group);
        if (own.changed > 0 && invocation->json)
            group_print_json(group, &own);
        else if (own.changed > 0)
            group_print(group, &own, invocation->arena);
    }
    if (!invocation->json)
        printf("In all, %zu of %zu passed, and now %zu of %zu. Newly passing: %zu. No longer "
               "passing: %zu. Other changes: %zu.\n",
               all.passed[0], all.total[0], all.passed[1], all.total[1], all.gained, all.lost,
               all.changed - all.gained - all.lost);
    return EXIT_SUCCESS;
}

static const struct option compare_options[] = {
    {"group-by", 0, OPTION_TEXT, offsetof(struct compare_settings, group_label), "LABEL",
     "the label that names a job's group (task_id)"},
    {0},
};

const struct command compare_command = {
    .name = "compare",
    .summary = "list the verdicts that changed between two batches",
    .usage = "BEFORE.jsonl AFTER.jsonl",
    .details =
        "Matches the results in two files by id, or else by line. For each group in which a\n"
        "verdict changed, it lists those jobs. It needs no broker.\n",
    .options = {compare_options},
    .settings_size = sizeof(struct compare_settings),
    .operands_min = 2,
    .operands_max = 2,
    .json_help = "print one line of JSON for each group that changed",
    .run = compare_run,
};
