/* The functions that took the most CPU time. */
#pragma once

#include "output/text/page.h"

/* Nothing, where the samples are too few to rank them. */
void text_hottest_functions(const struct page *page);
