/* Traced names in a profile. The tools that read one print them to terminals as they are. */
#pragma once

#include "base/buffer.h"

/* Appends a name, whole, with \xNN for control characters and invalid UTF-8. A NUL follows it. */
void buffer_escaped(struct buffer *buffer, const char *name);
