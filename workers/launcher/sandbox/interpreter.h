/* interpreter.h: Finds out why a program could not be started although its file exists.
 *
 * Linux reports "no such file" also when the missing file is a script's interpreter or a binary's
 * loader. */
#pragma once
#include "workers/isolation/outcome.h"

/* Call this in the sandbox, after exec has failed with ENOENT. Returns ENDING_INTERPRETER_MISSING
 * and fills `failure->interpreter` if the program exists, and otherwise ENDING_EXEC_FAILED. */
enum ending interpreter_diagnose(const char *program, struct failure *failure);
