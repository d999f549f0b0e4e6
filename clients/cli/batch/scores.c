#include "clients/cli/batch/scores.h"

#include "base/string_list.h"
#include "base/text.h"
#include "proto/model/result.h"

struct group {
    size_t samples;
    size_t passes;
};

void scores_done(struct scores *scores)
{
    index_clear(&scores->by_label, NULL);
    arena_free(TAKE_POINTER(scores->arena));
}

static void group_add(struct scores *scores, const PbResult *result)
{
    const char *value = NULL;

    for (size_t i = 0; i < result->n_labels; i++)
        if (text_equal(result->labels[i]->key, scores->group_label))
            value = result->labels[i]->value;
    if (value == NULL) {
        scores->ungrouped++;
        return;
    }

    struct group *group = index_find(&scores->by_label, value);
    if (group == NULL) {
        group = arena_take(scores->arena, sizeof(*group));
        index_add(&scores->by_label, arena_string(scores->arena, value), group);
        ARENA_APPEND(scores->arena, scores->groups, scores->group_count, group);
    }
    group->samples++;
    group->passes += text_equal(result->verdict, VERDICT_OK);
}

void scores_add(struct scores *scores, const PbResult *result)
{
    struct verdict_count *entry = scores->verdicts;

    while (entry->count > 0 && entry < scores->verdicts + VERDICTS_MAX - 1 &&
           !text_equal(entry->verdict, result->verdict))
        entry++;
    text_copy(entry->verdict, sizeof(entry->verdict), result->verdict);
    entry->count++;
    scores->count++;
    scores->passed += text_equal(result->verdict, VERDICT_OK);
    scores->denied += text_equal(result->verdict, VERDICT_DENIED);
    if (!result_is_judged(result)) {
        scores->unjudged++;
        return;
    }

    if (scores->arena == NULL)
        scores->arena = arena_new();
    if (result->usage != NULL && !text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        ARENA_APPEND(scores->arena, scores->walls_ms, scores->wall_count,
                     (float)result->usage->wall_ms);
    if (scores->pass_at_count > 0)
        group_add(scores, result);
}

static int count_compare(const void *left, const void *right)
{
    const struct verdict_count *first = left;
    const struct verdict_count *second = right;

    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return strcmp(first->verdict, second->verdict);
}

static int wall_compare(const void *left, const void *right)
{
    return (*(const float *)left > *(const float *)right) -
           (*(const float *)left < *(const float *)right);
}

void scores_settle(struct scores *scores)
{
    qsort(scores->verdicts, VERDICTS_MAX, sizeof(*scores->verdicts), count_compare);
    if (scores->wall_count > 0)
        qsort(scores->walls_ms, scores->wall_count, sizeof(*scores->walls_ms), wall_compare);
}

/* Returns the probability that `k` samples, drawn without replacement, include one that passes. */
static double pass_at_estimate(size_t samples, size_t passes, size_t k)
{
    double all_fail = 1;

    for (size_t drawn = 0; drawn < k && all_fail > 0; drawn++)
        all_fail *= (double)(samples - passes - drawn) / (double)(samples - drawn);
    return 1 - all_fail;
}

/* Describes pass@k. It gives no figure if some problems have too few samples, because a mean over
 * the others could be mistaken for the real figure. */
static char *pass_at_describe(const struct scores *scores, size_t k, struct arena *arena)
{
    size_t short_count = 0;
    double sum = 0;

    for (size_t i = 0; i < scores->group_count; i++) {
        const struct group *group = scores->groups[i];

        if (group->samples < k)
            short_count++;
        else
            sum += pass_at_estimate(group->samples, group->passes, k);
    }
    if (short_count > 0)
        return arena_format(arena,
                            "pass@%zu is unknown: %zu of %zu groups have too few judged jobs.", k,
                            short_count, scores->group_count);
    return arena_format(arena, "pass@%zu: %.4f, over %zu groups.", k,
                        sum / (double)scores->group_count, scores->group_count);
}

static double percentile_ms(const struct scores *scores, size_t percent)
{
    return scores->walls_ms[(scores->wall_count * percent + 99) / 100 - 1];
}

struct string_list scores_describe(const struct scores *scores, struct arena *arena)
{
    struct string_list lines = {0};

    if (scores->wall_count > 0)
        string_list_add(&lines, arena,
                        "Wall time in ms: median %.1f, p90 %.1f, p99 %.1f, most %.1f.",
                        percentile_ms(scores, 50), percentile_ms(scores, 90),
                        percentile_ms(scores, 99), percentile_ms(scores, 100));
    for (size_t i = 0; i < scores->pass_at_count && scores->group_count > 0; i++)
        string_list_add(&lines, arena, "%s", pass_at_describe(scores, scores->pass_at[i], arena));
    if (scores->ungrouped > 0)
        string_list_add(&lines, arena,
                        "pass@k leaves out %zu with no label '%s'. --group-by names another.",
                        scores->ungrouped, scores->group_label);
    if (scores->pass_at_count > 0 && scores->unjudged > 0)
        string_list_add(&lines, arena,
                        "pass@k leaves out %zu with no judgement. --resume runs them again.",
                        scores->unjudged);
    return lines;
}
