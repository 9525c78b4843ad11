/*
 * Finds the kernel's thunks against Indirect Target Selection. That mitigation turns about half of
 * the indirect branches into direct ones, each to a `jmp *%reg` of its own. Those lie in pages that
 * kallsyms does not list (its_allocate_thunk, in arch/x86/kernel/alternative.c).
 */
#pragma once

#include "base/map.h"
#include "symbols/kcore.h"
#include "symbols/symbol_table.h"

#define ITS_PAGE_BYTES (4 * KIB)
/* Pieces of code that are scanned overlap by so much, so that no branch is cut in two. */
#define ITS_OVERLAP_BYTES 5

struct its_page {
    uint64_t address;
    uint8_t code[ITS_PAGE_BYTES];
};

struct its_search {
    const struct kcore *kcore;
    struct map ruled_out; /* by address: pages that need no second look */
    VEC(struct its_page) pages;
};

/* Whether the running kernel says that it has them. A search takes as long as copying its code. */
bool its_thunks_in_use(void);

void its_search_init(struct its_search *search, const struct kcore *kcore,
                     const struct symbol_table *kallsyms);
/* Adds the pages of thunks that this code branches to. */
void its_search_scan(struct its_search *search, uint64_t address, const uint8_t *code,
                     size_t size_bytes);
/* Adds a symbol for each page. One of `kallsyms` that reached into a page is cut, and added too. */
void its_search_name(struct its_search *search, struct symbol_table *kallsyms,
                     struct symbol_table *out);
void its_search_fini(struct its_search *search);
