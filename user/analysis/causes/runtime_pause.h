/* What the rest of the analysis needs of the cause runtime_pause. */
#pragma once

#include "analysis/causes/cause.h"

/* If that is a sleep in a pause, adds a line that says what the pause was for. */
void runtime_pause_say(struct story *story, const struct model_index *index,
                       const struct segment *segment);
/* "garbage collection", for a segment with this cause. */
const char *runtime_pause_name(const struct model_index *index, const struct segment *segment);
