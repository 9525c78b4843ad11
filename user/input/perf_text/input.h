/* Opens what `perf script` prints, plain or gzipped. See docs/perf.md. */
#pragma once

#include "input/import/contents.h"

/* Looks at the first lines only. */
bool text_detect(const uint8_t *file, size_t size_bytes);
/* Fills a recording that has the start of its file, and an empty function table and module set. */
int text_input_read(struct recording *recording, const char *name,
                    const struct recording_options *options, struct error *error);
