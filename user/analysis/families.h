/* Threads that do the same job, such as a pool's, told by their names. */
#pragma once

#include "model/model.h"
#include "report/phrase.h"

/* Adds text that is the same for all of a family, and in every recording. */
void phrase_family(struct phrase *text, const struct model *model, const struct thread *thread);
