/* The text report's sections on requests. */
#pragma once

#include "output/text/page.h"

void text_slow_requests(const struct page *page);
void text_command(const struct page *page);
/* A table of all endpoints. */
void text_endpoints(const struct page *page);
