/* gzip, for files that are put together in memory. */
#pragma once

#include "base/buffer.h"

/* The caller frees the result. */
struct buffer gzip_compress(const struct buffer *plain);
