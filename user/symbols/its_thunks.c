/*
 * The kernel's text is too large to disassemble at each snapshot, so any bytes that look like a
 * branch are taken for one. Such a target may be anywhere, in data too. A page is therefore kept
 * only if it holds thunks and padding, and nothing else.
 */
#include "symbols/its_thunks.h"

#include "base/safe_open.h"

#include <string.h>

/* trace/function_role.c knows it as a thunk, through which calls are drawn. */
#define THUNKS_NAME "__x86_indirect_its_thunks"
#define TRAP 0xcc
#define REX_B 0x41
/* A thunk, of 7 bytes at most, ends in the upper half of a cache line. */
#define CACHE_LINE_BYTES 64
#define EARLIEST_IN_LINE 26
#define MITIGATION_FILE "/sys/devices/system/cpu/vulnerabilities/indirect_target_selection"

bool its_thunks_in_use(void)
{
    struct buffer text = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, MITIGATION_FILE), KIB, &text);
    const bool in_use = text.count && strstr((const char *)text.items, "thunks");
    vec_fini(&text);
    return in_use;
}

static uint64_t page_of(uint64_t address)
{
    return address & ~(ITS_PAGE_BYTES - 1);
}

void its_search_init(struct its_search *search, const struct kcore *kcore,
                     const struct symbol_table *kallsyms)
{
    *search = (struct its_search){.kcore = kcore};
    vec_foreach(symbol, &kallsyms->symbols)
        map_set(&search->ruled_out, page_of(symbol->start), true);
}

static bool holds_only_thunks(const uint8_t *page)
{
    bool has_thunk = false;
    for (size_t at = 0; at < ITS_PAGE_BYTES;) {
        if (page[at] == TRAP) {
            at++;
            continue;
        }
        /* Paranoid FineIBT begins a thunk with an invalid instruction, and a jne back to that. */
        if ((page[at] == 0xd6 || page[at] == 0xea) && at + 3 < ITS_PAGE_BYTES &&
            page[at + 1] == 0x75 && page[at + 2] == 0xfd)
            at += 3;
        at += page[at] == REX_B;
        if (at + 2 > ITS_PAGE_BYTES || page[at] != 0xff || (page[at + 1] & 0xf8) != 0xe0)
            return false;
        at += 2;
        has_thunk = true;
    }
    return has_thunk;
}

static void try_target(struct its_search *search, uint64_t target)
{
    const uint64_t address = page_of(target);
    if (target % CACHE_LINE_BYTES < EARLIEST_IN_LINE || map_get(&search->ruled_out, address))
        return;
    map_set(&search->ruled_out, address, true);
    struct its_page *page = vec_add(&search->pages);
    page->address = address;
    if (!kcore_read(search->kcore, address, page->code, ITS_PAGE_BYTES) ||
        !holds_only_thunks(page->code))
        search->pages.count--;
}

void its_search_scan(struct its_search *search, uint64_t address, const uint8_t *code,
                     size_t size_bytes)
{
    for (size_t at = 0; at + sizeof(int32_t) < size_bytes; at++) {
        const bool is_call_or_jump = (code[at] & 0xfe) == 0xe8;
        if (!is_call_or_jump && !(at && code[at - 1] == 0x0f && (code[at] & 0xf0) == 0x80))
            continue;
        int32_t displacement;
        memcpy(&displacement, code + at + 1, sizeof(displacement));
        try_target(search, address + at + 1 + sizeof(displacement) + (uint64_t)displacement);
    }
}

static int compare_pages(const void *left, const void *right)
{
    return compare_u64(((const struct its_page *)left)->address,
                       ((const struct its_page *)right)->address);
}

/* kallsyms has no sizes, so the last function before a page may seem to go on into it. */
void its_search_name(struct its_search *search, struct symbol_table *kallsyms,
                     struct symbol_table *out)
{
    vec_sort(&search->pages, compare_pages);
    vec_foreach(page, &search->pages) {
        struct symbol *before = symbol_table_find(kallsyms, page->address);
        if (before) {
            before->end = page->address;
            *vec_add(&out->symbols) = *before;
        }
        *vec_add(&out->symbols) = (struct symbol){
            .start = page->address, .end = page->address + ITS_PAGE_BYTES, .name = THUNKS_NAME};
    }
}

void its_search_fini(struct its_search *search)
{
    map_fini(&search->ruled_out);
    vec_fini(&search->pages);
}
