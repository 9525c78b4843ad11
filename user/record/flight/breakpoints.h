/*
 * Triggers by hardware breakpoint, which need no privileges and leave the code as it is. A
 * breakpoint is at an address, so it follows its site through the mappings that it is given.
 */
#pragma once

#include "record/flight/trigger_sites.h"

#define DEBUG_REGISTERS 4

struct breakpoints;

/* The most that one process needs. */
size_t breakpoints_needed(const struct trigger_sites *sites, const struct target *target);

/* Both are borrowed. Needs the sideband. They begin disarmed. */
int breakpoints_new(const struct source_context *context, const struct trigger_sites *sites,
                    struct breakpoints **out, struct error *error);
/* Takes NULL. */
void breakpoints_free(struct breakpoints *breakpoints);

/* Brings them up to date with a mapping. True if that held a site which was not watched there. */
bool breakpoints_follow(struct breakpoints *breakpoints, const struct code_mapping *mapping);

/* These are the operations of source.h. */
void breakpoints_launch(struct breakpoints *breakpoints);
void breakpoints_set_armed(struct breakpoints *breakpoints, bool armed);
void breakpoints_drain(struct breakpoints *breakpoints);
void breakpoints_retarget(struct breakpoints *breakpoints, const struct target_change *change);
