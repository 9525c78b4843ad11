/* Tells what --timeline-limit left out, and the command that draws it. */
#pragma once

#include "cli/conversion.h"
#include "cli/options.h"

/* `input_path` is NULL if the input was no file that a command could name. */
void omission_tell(const struct omission *omission, const char *input_path,
                   const struct options *options, const struct notifier *notifier);
