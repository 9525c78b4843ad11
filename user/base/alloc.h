/*
 * Allocation that cannot fail: out of memory ends the process with a message and status 1.
 * Check sizes that come from a file against a limit before passing them here.
 */
#pragma once

#include "base/util.h"

#include <stdlib.h>

#define HUGE_PAGE_BYTES (2 * MIB)
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

void *xmalloc(size_t size_bytes) NEVER_NULL;
void *xcalloc(size_t count, size_t size_bytes) NEVER_NULL;
void *xreallocarray(void *old, size_t count, size_t size_bytes) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) NEVER_NULL;
_Noreturn void out_of_memory(void);
/* For a conversion, where faulting in the heap a page at a time takes a fifth of a short run. */
void heap_use_huge_pages(void);

/* Many small objects with one lifetime. Zero-initialised is empty. Not thread-safe. */
struct arena {
    struct arena_block *blocks;
    size_t free_bytes;
};

/* Zeroed, aligned to 8 bytes, and valid until arena_fini. */
void *arena_alloc(struct arena *arena, size_t size_bytes) NEVER_NULL;
/* A copy of `length` bytes with a NUL added. */
char *arena_text(struct arena *arena, const char *text, size_t length) NEVER_NULL;
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3) NEVER_NULL;
void arena_fini(struct arena *arena);
