/* The causes, functions and culprits whose time explains a change. */
#pragma once

#include "report/diff/comparison.h"

/* For a subject that has become worse or better. */
void find_reasons(struct diff_subject *subject, const struct summary *before,
                  const struct summary *after);
