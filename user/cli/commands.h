/* Each command gives the process's exit status, or a negative errno and a message. */
#pragma once

#include "cli/console.h"
#include "cli/options.h"

int command_record(const struct options *options, struct console *console, struct error *error);
/* Also `report`, which is the same without a timeline. */
int command_convert(const struct options *options, struct console *console, struct error *error);
int command_diff(const struct options *options, struct console *console, struct error *error);
int command_open(const struct options *options, struct console *console, struct error *error);
int command_doctor(const struct options *options, const char *version, struct console *console,
                   struct error *error);
/* What doctor's self-tests trace. `which` is the argument after KNOWN_CALLS_COMMAND, or NULL. */
_Noreturn void command_doctor_workload(const char *which);
