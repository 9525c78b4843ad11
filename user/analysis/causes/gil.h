/* What the rest of the analysis needs of the cause gil. */
#pragma once

#include "analysis/causes/cause.h"

/*
 * A waiter whose sleep has timed out needs a CPU only to sleep again. If another thread holds the
 * GIL as this runnable piece begins, makes the piece part of that sleep and gives the holder. Else
 * NULL. Either way the piece may be cut short, where the holder changes.
 */
const struct thread *gil_claim_runnable(const struct model_index *index, struct segment *piece);
