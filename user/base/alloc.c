#include "base/alloc.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_BLOCK_BYTES (64 * KIB)
#define HUGE_HEAP_BYTES (16 * MIB)
#define DEFAULT_TOP_PAD_BYTES (128 * KIB)

struct arena_block {
    struct arena_block *next;
    uint8_t bytes[];
};

void out_of_memory(void)
{
    fputs("hybridtrace: out of memory; raise the memory limit, or record a shorter time\n", stderr);
    exit(1);
}

void heap_use_huge_pages(void)
{
    mallopt(M_MMAP_THRESHOLD, HUGE_PAGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * HUGE_HEAP_BYTES);
    mallopt(M_TOP_PAD, HUGE_HEAP_BYTES);
    const uintptr_t start = (uintptr_t)sbrk(0);
    void *volatile grown = malloc(HUGE_PAGE_BYTES / 2);
    free(grown);
    madvise((void *)start, (uintptr_t)sbrk(0) - start, MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, DEFAULT_TOP_PAD_BYTES);
}

static void *checked(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

void *xmalloc(size_t size_bytes)
{
    return checked(malloc(size_bytes ? size_bytes : 1));
}

void *xcalloc(size_t count, size_t size_bytes)
{
    return checked(calloc(count ? count : 1, size_bytes ? size_bytes : 1));
}

void *xreallocarray(void *old, size_t count, size_t size_bytes)
{
    return checked(reallocarray(old, count ? count : 1, size_bytes ? size_bytes : 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

static PRINTF_LIKE(1, 0) char *format_text(const char *format, va_list args)
{
    char *text = NULL;
    if (vasprintf(&text, format, args) < 0)
        out_of_memory();
    return text;
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_text(format, args);
    va_end(args);
    return text;
}

void *arena_alloc(struct arena *arena, size_t size_bytes)
{
    size_bytes = (size_bytes + 7) & ~(size_t)7;
    if (!arena->blocks || size_bytes > arena->free_bytes) {
        arena->free_bytes = max_u64(size_bytes, ARENA_BLOCK_BYTES);
        struct arena_block *block = xcalloc(1, sizeof(*block) + arena->free_bytes);
        block->next = arena->blocks;
        arena->blocks = block;
    }
    arena->free_bytes -= size_bytes;
    return arena->blocks->bytes + arena->free_bytes;
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_text(format, args);
    va_end(args);
    char *copy = arena_text(arena, text, strlen(text));
    free(text);
    return copy;
}

void arena_fini(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->free_bytes = 0;
}
