#include "workers/task/blame.h"

#include "base/text.h"
#include "proto/model/result.h"

/* A program that its interactor has accepted must still end well. One with hidden tests need not,
 * because it only answers their calls. */
bool blame_is_settled(const struct judge_ending *ending)
{
    return ending->judgement == NULL || ending->is_tests ||
           !text_equal(ending->judgement->verdict, VERDICT_OK);
}

/* The side that failed first is to blame, since the other probably failed only because it was left
 * alone. But a judge that runs out of time even after the program has gone was the one that hung.
 */
static bool program_is_to_blame(const struct judge_ending *ending, const PbResult *result)
{
    if (ending->is_first)
        return !blame_is_settled(ending);
    if (!result_is_judged(result))
        return true;
    return !text_equal(result->verdict, VERDICT_OK) &&
           !(ending->failure != NULL && ending->is_timed_out);
}

void blame_assign(const struct judge_ending *ending, PbResult *result, struct arena *arena)
{
    const struct judgement *judgement = ending->judgement;

    if (judgement != NULL) {
        result->message = arena_string(arena, judgement->message);
        result->test_line = judgement->test_line;
    }
    if (program_is_to_blame(ending, result))
        return;

    result->verdict =
        judgement != NULL ? judgement->verdict : result_from_error(arena, ending->failure)->verdict;
    result->error = judgement != NULL ? NULL : error_to_message(ending->failure, arena);
    if (ending->is_first || ending->is_tests || judgement == NULL)
        result->ending_case = 0;
    if (ending->is_tests && text_equal(result->verdict, VERDICT_OK)) {
        result->ending_case = PB_RESULT_ENDING_EXIT_CODE;
        result->exit_code = EXIT_SUCCESS;
    } else if (ending->is_tests && text_equal(result->verdict, VERDICT_FAILED)) {
        result->ending_case = PB_RESULT_ENDING_EXIT_CODE;
        result->exit_code = EXIT_FAILURE;
    }
}
