/* A comparison's verdict and caveats. */
#pragma once

#include "report/diff/comparison.h"

/* Fills `sentences` and `caveats`, once all else is known. */
void word_comparison(struct comparison *comparison);
