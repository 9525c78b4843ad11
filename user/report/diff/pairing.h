/* Which endpoint of one recording is which of the other. */
#pragma once

#include "report/diff/comparison.h"

/* Adds a subject for each pair, and fills `only_before` and `only_after`. */
void pair_endpoints(struct comparison *comparison);
