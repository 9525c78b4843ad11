/* A stack on one line. */
#pragma once

#include "report/phrase.h"

/*
 * "futex < pthread_mutex_lock < cache_get < serve", as far as it fits, with a mark if the stack is
 * partial or a guess. A guess is never joined to the syscall.
 */
void phrase_stack(struct phrase *phrase, const struct report_place *place, uint32_t max_columns);
