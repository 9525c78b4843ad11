/* Every option, stated once for the parser and for --help. */
#pragma once

#include "cli/options.h"

enum option_scope {
    FOR_RECORD = 1 << COMMAND_RECORD,
    FOR_CONVERT = 1 << COMMAND_CONVERT,
    FOR_REPORT = 1 << COMMAND_REPORT,
    FOR_DIFF = 1 << COMMAND_DIFF,
    FOR_OPEN = 1 << COMMAND_OPEN,
    FOR_DOCTOR = 1 << COMMAND_DOCTOR,
    FOR_TIMELINE = FOR_RECORD | FOR_CONVERT,
    FOR_ALL = FOR_RECORD | FOR_CONVERT | FOR_REPORT,
    FOR_DOCTOR_TOO = FOR_ALL | FOR_DIFF | FOR_DOCTOR,
    FOR_ANY_COMMAND = (1 << COMMAND_HELP) - 1,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that reads best */
struct option_spec {
    const char *name;  /* without its dashes; NULL for a heading in the help */
    char letter;       /* or 0 */
    const char *value; /* what the help calls it; NULL if it takes none */
    uint32_t scope;    /* enum option_scope */
    /* Stores the value in `field`. If it is bad, says what is expected instead. */
    const char *(*set)(const struct option_spec *spec, const char *text, void *field);
    size_t field_offset; /* in struct options */
    const char *help;
};

/* A bare number counts seconds, which nobody means by a threshold. */
bool time_lacks_unit(const char *text);

/* Ends with an entry that has no help. */
extern const struct option_spec OPTION_SPECS[];
