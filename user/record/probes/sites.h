/*
 * Where to put breakpoints so as to see a function begin and end. A return probe would replace the
 * return address, which breaks exceptions, Go and unwinding; so its exits are found and probed.
 */
#pragma once

#include "arch/x86_64/probe_instruction.h"
#include "bpf/abi/probe_rules.h"
#include "record/probes/files.h"

struct probe_site {
    uint64_t offset;
    union probe_cookie cookie; /* the plan fills in its `site` */
    uint8_t size_bytes;        /* of the instruction */
    bool is_entry;
    uint8_t exit;      /* enum site_exit */
    uint8_t condition; /* of `exit`: x86's condition code, or CONDITION_ALWAYS */
};

struct code_part {
    uint64_t start;
    uint64_t end;
};

struct function_sites {
    VEC(struct code_part) parts;  /* the first one holds the entry */
    VEC(struct probe_site) sites; /* the first one is the entry */
};

/* Fills an empty `out`, to be freed either way. Gives NULL, or why it cannot be probed safely. */
const char *function_sites_find(const struct found_function *function, struct function_sites *out);
void function_sites_fini(struct function_sites *sites);

enum site_kind {
    SITE_KIND_UNKNOWN, /* the code around it cannot be decoded with certainty */
    SITE_KIND_WITHIN_INSTRUCTION,
    SITE_KIND_INSTRUCTION, /* the start of one that the kernel cannot probe */
    SITE_KIND_TAKES_PROBE,
};

/* For a single breakpoint anywhere in a file's code. */
enum site_kind site_kind_at(const struct probe_file *file, uint64_t offset);

/* How to interpret the hits of one of its sites. */
struct site_rules function_sites_rules(const struct function_sites *sites,
                                       const struct probe_site *site, enum probe_role role);
