/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What request_bounds.bpf.c and user/record/ share. */
#pragma once

#include "bpf/abi/probe_rules.h"

/* A spec is one --request that names code. They are numbered from 0. */
#define MOST_REQUEST_SPECS 8

/* A breakpoint of a function that bounds requests, or of one that throws or jumps out of it. */
struct request_site {
    __u32 function; /* any id but 0 */
    __u32 spec;
    struct site_rules rules;
};

/* Given with each USDT mark. */
union mark_cookie {
    __u64 word;
    struct {
        __u32 spec;
        __u32 is_end;
    };
};
