/* Opens an input of any format. */
#pragma once

#include "input/import/contents.h"

/* Reads the whole of `fd`, which it does not close. `name` is for messages. */
int recording_open(int fd, const char *name, const struct recording_options *options,
                   struct recording **out, struct error *error);
/* One message for all files that were needed and not found, once nothing more is asked of them. */
void recording_name_missing(const struct recording *recording, const struct notifier *notifier);
void recording_free(struct recording *recording);
