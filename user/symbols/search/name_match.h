/* Matches what a user typed against linkers' names. */
#pragma once

#include "base/util.h"

#define NEAR_NAME_COUNT 5

/* As it is or demangled, and with or without a suffix that marks a compiler's copy of it. */
bool probe_name_matches(const char *glob, const char *linker_name);

/* The names most like one that matched nothing. Zero but for `wanted`. */
struct near_names {
    const char *wanted;
    struct near_name {
        char *name;
        size_t distance;
    } best[NEAR_NAME_COUNT];
};

void near_names_offer(struct near_names *near, const char *linker_name);
void near_names_offer_as_is(struct near_names *near, const char *name);
/* A list for a message, nearest first; "" if none is near. The caller frees it. */
char *near_names_finish(struct near_names *near);
