/* The text report's ranking of services. */
#pragma once

#include "output/text/page.h"

/* Writes nothing unless the targets are of several services, and some were stalled. */
void text_services_by_time_lost(const struct page *page);
