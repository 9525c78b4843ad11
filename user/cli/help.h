/* The text of --help. */
#pragma once

#include "cli/options.h"

#include <stdio.h>

/* With COMMAND_RECORD, all of it; else what applies to that command. */
void help_print(FILE *out, enum command topic);
