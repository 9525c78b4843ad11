/* Opens an input of any format. */
#pragma once

#include "input/import/contents.h"

/* Reads the whole of `fd`, which it does not close. `name` is for messages. */
int recording_open(int fd, const char *name, const struct recording_options *options,
                   struct recording **out, struct error *error);
/*
 * Reads a recording that came in several windows once more, from the start. Its model and modules
 * are replaced, so take the model out first to keep it. Functions and stacks stay the same.
 */
int recording_read_again(struct recording *recording, const char *name,
                         const struct recording_options *options, struct error *error);
/* One message for all files that were needed and not found, once nothing more is asked of them. */
void recording_name_missing(const struct recording *recording, const struct notifier *notifier);
void recording_free(struct recording *recording);
