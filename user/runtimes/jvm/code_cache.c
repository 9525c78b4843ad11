#include "runtimes/jvm/code_cache.h"

#define WORD_BYTES 8
#define CACHE_LIMIT_BYTES (32 * MIB)
#define MAP_ENTRY_BYTES 32
/* A method's code is freed once no thread is in it, and its memory is used again. */
#define TRUSTED_NS (100 * NS_PER_MS)
#define SMALLEST_SEGMENT_BITS 6
#define FREE_SEGMENT 0xff
#define HOP_LIMIT 256
#define HEADER_BYTES 384
#define FRAME_LIMIT_BYTES MIB
#define SITE_LIMIT 65536
#define INLINING_LIMIT 64
#define SCOPE_HEAD_BYTES 10
#define PROLOGUE_BYTES 96

struct jvm_site {
    uint64_t pc;
    uint32_t scope; /* an offset into the blob's scopes; 0 for none */
    bool is_decoded;
    struct jvm_frames frames;
};

/* HotSpot's PcDesc. */
struct stored_site {
    int32_t pc_offset;
    uint32_t scope;
    uint32_t others[2];
};

static const struct target_memory *memory_of(const struct jvm_code_cache *cache)
{
    return &cache->methods.process->memory;
}

static void *allocate(struct jvm_code_cache *cache, size_t size_bytes)
{
    cache->size_bytes += size_bytes;
    return arena_alloc(&cache->arena, size_bytes);
}

static void drop_blobs(struct jvm_code_cache *cache)
{
    arena_fini(&cache->arena);
    map_fini(&cache->by_address);
    map_fini(&cache->by_segment);
    map_fini(&cache->stages);
    cache->size_bytes = 0;
}

void jvm_code_cache_trim(struct jvm_code_cache *cache)
{
    if (cache->size_bytes + MAP_ENTRY_BYTES * (cache->by_segment.count + cache->stages.count) >
        CACHE_LIMIT_BYTES)
        drop_blobs(cache);
}

void jvm_code_cache_fini(struct jvm_code_cache *cache)
{
    drop_blobs(cache);
    jvm_methods_fini(&cache->methods);
}

/* ---- Finding a blob ---- */

/* Each byte of the map says how far back to go next, and is 0 at a block's start. 0 if free. */
static uint64_t find_blob_address(const struct jvm_code_cache *cache, uint64_t address)
{
    const struct jvm_layout *layout = cache->methods.layout;
    const struct jvm_heap *heap = jvm_heap_at(layout, address);
    if (!heap)
        return 0;
    uint64_t segment = (address - heap->start) >> heap->segment_bits;
    for (uint32_t hops = 0; hops < HOP_LIMIT; hops++) {
        uint8_t back;
        if (!target_read(memory_of(cache), heap->segment_map + segment, &back, 1) ||
            back == FREE_SEGMENT || back > segment)
            break;
        if (!back)
            return heap->start + (segment << heap->segment_bits) + layout->heap_block_bytes;
        segment -= back;
    }
    return 0;
}

struct blob_header {
    const struct jvm_layout *layout;
    uint8_t bytes[HEADER_BYTES];
};

static uint64_t member(const struct blob_header *header, enum jvm_field field, size_t size_bytes)
{
    const uint64_t offset = header->layout->at[field];
    uint64_t value = 0;
    if (offset <= HEADER_BYTES - size_bytes)
        memcpy(&value, header->bytes + offset, size_bytes);
    return value;
}

static uint64_t pointer_member(const struct blob_header *header, enum jvm_field field)
{
    return member(header, field, sizeof(uint64_t));
}

static uint32_t int_member(const struct blob_header *header, enum jvm_field field)
{
    return (uint32_t)member(header, field, sizeof(uint32_t));
}

static void read_sites(struct jvm_code_cache *cache, struct jvm_blob *blob, uint64_t start,
                       uint64_t end)
{
    size_t count = (end - start) / sizeof(struct stored_site);
    count = count > SITE_LIMIT ? 0 : count;
    struct stored_site *stored = xcalloc(count + 1, sizeof(*stored));
    if (count && !target_read(memory_of(cache), start, stored, count * sizeof(*stored)))
        count = 0;
    blob->sites = allocate(cache, (count + 1) * sizeof(*blob->sites));
    for (size_t i = 0; i < count; i++)
        if (stored[i].pc_offset >= 0 && stored[i].scope)
            blob->sites[blob->site_count++] = (struct jvm_site){
                .pc = blob->code_start + (uint64_t)stored[i].pc_offset, .scope = stored[i].scope};
    /* One more stands for all code after those. */
    blob->sites[blob->site_count].pc = UINT64_MAX;
    free(stored);
}

static void read_compiled_method(struct jvm_code_cache *cache, const struct blob_header *header,
                                 struct jvm_blob *blob)
{
    blob->compile_id = int_member(header, JVM_NMETHOD_COMPILE_ID);
    blob->original_pc_offset = int_member(header, JVM_NMETHOD_ORIGINAL_PC);
    const uint64_t sites_offset = int_member(header, JVM_NMETHOD_SITES);
    if (header->layout->version <= 21) {
        blob->method = pointer_member(header, JVM_COMPILED_METHOD);
        blob->scopes = pointer_member(header, JVM_COMPILED_SCOPES);
        blob->metadata = blob->address + int_member(header, JVM_NMETHOD_METADATA);
        read_sites(cache, blob, blob->address + sites_offset,
                   blob->address + int_member(header, JVM_NMETHOD_DEPENDENCIES));
        return;
    }
    const uint64_t immutable = pointer_member(header, JVM_NMETHOD_IMMUTABLE_DATA);
    blob->method = pointer_member(header, JVM_NMETHOD_METHOD);
    blob->scopes = immutable + int_member(header, JVM_NMETHOD_SCOPES);
    blob->metadata = pointer_member(header, JVM_BLOB_MUTABLE_DATA) +
                     int_member(header, JVM_BLOB_RELOCATION_SIZE);
    read_sites(cache, blob, immutable + sites_offset, blob->scopes);
}

static enum blob_kind kind_named(const char *name)
{
    if (strcmp(name, "nmethod") == 0 || strcmp(name, "native nmethod") == 0)
        return BLOB_METHOD;
    return strstr(name, "adapters") ? BLOB_ADAPTER : BLOB_STUB;
}

static struct jvm_blob *read_blob(struct jvm_code_cache *cache, uint64_t address, uint64_t time_ns)
{
    struct blob_header header = {.layout = cache->methods.layout};
    if (!target_read(memory_of(cache), address, header.bytes, sizeof(header.bytes)))
        return NULL;
    const bool has_pointers = header.layout->version <= 21;
    struct jvm_blob *blob = allocate(cache, sizeof(*blob));
    *blob = (struct jvm_blob){
        .address = address,
        .code_start = has_pointers ? pointer_member(&header, JVM_BLOB_CODE_BEGIN)
                                   : address + int_member(&header, JVM_BLOB_CODE_OFFSET),
        .code_end = has_pointers ? pointer_member(&header, JVM_BLOB_CODE_END)
                                 : address + int_member(&header, JVM_BLOB_DATA_OFFSET),
        .frame_bytes = (uint64_t)int_member(&header, JVM_BLOB_FRAME_WORDS) * WORD_BYTES,
        .name_address = pointer_member(&header, JVM_BLOB_NAME),
        .checked_ns = time_ns};
    if (blob->frame_bytes < 2 * WORD_BYTES || blob->frame_bytes > FRAME_LIMIT_BYTES)
        blob->frame_bytes = 0;
    const int32_t prologue_bytes = has_pointers
                                       ? (int32_t)int_member(&header, JVM_BLOB_FRAME_COMPLETE)
                                       : (int16_t)int_member(&header, JVM_BLOB_FRAME_COMPLETE);
    blob->prologue_end = blob->code_start + (prologue_bytes > 0 ? (uint64_t)prologue_bytes : 0);
    char name[32];
    target_string(memory_of(cache), blob->name_address, name, sizeof(name));
    blob->kind = kind_named(name);
    if (blob->kind == BLOB_METHOD)
        read_compiled_method(cache, &header, blob);
    map_set_pointer(&cache->by_address, address, blob);
    return blob;
}

/* Once the process has gone, what it last held is the best that is known. */
static bool is_current(struct jvm_code_cache *cache, struct jvm_blob *blob, uint64_t time_ns)
{
    if (!blob || !blob->code_end)
        return false;
    if (time_ns < blob->checked_ns + TRUSTED_NS)
        return true;
    blob->checked_ns = time_ns;
    struct blob_header header = {.layout = cache->methods.layout};
    if (!target_read(memory_of(cache), blob->address, header.bytes, sizeof(header.bytes)))
        return true;
    /* A freed blob's header may lie on, untouched, within a larger one. */
    if (pointer_member(&header, JVM_BLOB_NAME) != blob->name_address ||
        (blob->kind == BLOB_METHOD &&
         int_member(&header, JVM_NMETHOD_COMPILE_ID) != blob->compile_id) ||
        find_blob_address(cache, blob->code_start) != blob->address)
        blob->code_end = 0;
    return blob->code_end;
}

static bool holds(const struct jvm_blob *blob, uint64_t address)
{
    return blob && address >= blob->code_start && address < blob->code_end;
}

struct jvm_blob *jvm_blob_at(struct jvm_code_cache *cache, uint64_t address, uint64_t time_ns)
{
    const uint64_t segment = address >> SMALLEST_SEGMENT_BITS;
    struct jvm_blob *blob = map_get_pointer(&cache->by_segment, segment);
    if (is_current(cache, blob, time_ns) && holds(blob, address))
        return blob;
    const uint64_t start = find_blob_address(cache, address);
    blob = map_get_pointer(&cache->by_address, start);
    if (start && !is_current(cache, blob, time_ns))
        blob = read_blob(cache, start, time_ns);
    if (!holds(blob, address))
        return NULL;
    map_set_pointer(&cache->by_segment, segment, blob);
    return blob;
}

/* ---- The methods at a site ---- */

static struct jvm_site *first_site_from(const struct jvm_blob *blob, uint64_t pc)
{
    return &blob->sites[count_keys_up_to(blob->sites, blob->site_count, sizeof(*blob->sites),
                                         offsetof(struct jvm_site, pc), pc - 1)];
}

bool jvm_blob_has_site(const struct jvm_blob *blob, uint64_t pc)
{
    return first_site_from(blob, pc)->pc == pc;
}

/* A scope begins with its caller's offset and its method's number. 0 methods if it is unsound. */
static size_t read_scopes(const struct jvm_code_cache *cache, const struct jvm_blob *blob,
                          uint32_t scope, uint64_t methods[INLINING_LIMIT])
{
    size_t count = 0;
    while (scope && count < INLINING_LIMIT) {
        uint8_t bytes[SCOPE_HEAD_BYTES];
        if (!target_read(memory_of(cache), blob->scopes + scope, bytes, sizeof(bytes)))
            return 0;
        struct cursor head = cursor_over(bytes, sizeof(bytes));
        scope = jvm_next_number(cache->methods.layout, &head);
        const uint64_t number = jvm_next_number(cache->methods.layout, &head);
        methods[count++] = target_u64(memory_of(cache), blob->metadata + (number - 1) * WORD_BYTES);
    }
    return !scope && count && methods[count - 1] == blob->method ? count : 0;
}

struct jvm_frames jvm_blob_frames(struct jvm_code_cache *cache, struct jvm_blob *blob, uint64_t pc,
                                  uint64_t time_ns)
{
    struct jvm_site *site = first_site_from(blob, pc);
    if (site->is_decoded)
        return site->frames;
    uint64_t methods[INLINING_LIMIT];
    size_t count = read_scopes(cache, blob, site->scope, methods);
    /* A read that failed may have been beyond this stack's budget, and is tried again. */
    bool is_whole = count || !site->scope;
    if (!count)
        methods[count++] = blob->method;
    struct location *items = allocate(cache, count * sizeof(*items));
    site->frames = (struct jvm_frames){items, 0};
    for (size_t i = 0; i < count; i++) {
        struct jvm_method method;
        if (!jvm_method_at(&cache->methods, methods[i], time_ns, &method))
            is_whole = false;
        else if (!method.is_hidden)
            items[site->frames.count++] = method.location;
    }
    site->is_decoded = is_whole;
    return site->frames;
}

/* ---- Prologues and epilogues ---- */

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)
#define PUSH_BP "\x55"
#define POP_BP "\x5d"
#define RET "\xc3"
#define MOV_BP_SP "\x48\x8b\xec"
#define JUMP_IF_ABOVE "\x0f\x87"

static bool subtracts_from_sp(const uint8_t *code)
{
    return STARTS_WITH(code, "\x48\x83\xec") || STARTS_WITH(code, "\x48\x81\xec");
}

static bool stores_bp(const uint8_t *code)
{
    return STARTS_WITH(code, "\x48\x89\x6c\x24") || STARTS_WITH(code, "\x48\x89\xac\x24");
}

/* The length of `cmp rsp, [r15 + offset]`, the poll for a safepoint at a return; else 0. */
static size_t return_poll_bytes(const uint8_t *code)
{
    return STARTS_WITH(code, "\x49\x3b\x67") ? 4 : STARTS_WITH(code, "\x49\x3b\xa7") ? 7 : 0;
}

/* A prologue either pushes bp and then lowers sp, or lowers sp and then stores bp. */
static enum frame_stage stage_in_prologue(const uint8_t *start, const uint8_t *pc)
{
    for (const uint8_t *code = start; code < pc; code++)
        if (subtracts_from_sp(code))
            return stores_bp(pc) ? STAGE_BP_UNSAVED : STAGE_WHOLE;
    const bool has_pushed =
        (subtracts_from_sp(pc) || STARTS_WITH(pc, MOV_BP_SP)) &&
        (STARTS_WITH(pc - 1, PUSH_BP) || STARTS_WITH(pc - 4, PUSH_BP MOV_BP_SP));
    return has_pushed ? STAGE_PUSHED_BP : STAGE_RETURN_ADDRESS;
}

/* An epilogue raises sp, pops bp, polls and returns. */
static enum frame_stage stage_in_body(const uint8_t *pc)
{
    if (STARTS_WITH(pc, POP_BP))
        return STAGE_PUSHED_BP;
    const bool follows_poll = STARTS_WITH(pc, JUMP_IF_ABOVE) &&
                              (return_poll_bytes(pc - 4) == 4 || return_poll_bytes(pc - 7) == 7);
    return STARTS_WITH(pc, RET) || return_poll_bytes(pc) || follows_poll ? STAGE_RETURN_ADDRESS
                                                                         : STAGE_WHOLE;
}

enum frame_stage jvm_blob_stage(struct jvm_code_cache *cache, const struct jvm_blob *blob,
                                uint64_t pc)
{
    const uint64_t key = hash_u64(blob->compile_id) + pc;
    enum frame_stage stage = (enum frame_stage)map_get(&cache->stages, key);
    if (stage)
        return stage;
    if (!blob->frame_bytes)
        return STAGE_RETURN_ADDRESS;
    /* The blob's header precedes its code, so these bytes are there. */
    uint8_t code[PROLOGUE_BYTES + WORD_BYTES];
    if (!target_read(memory_of(cache), pc - PROLOGUE_BYTES, code, sizeof(code)))
        return pc < blob->prologue_end ? STAGE_RETURN_ADDRESS : STAGE_WHOLE;
    const uint8_t *here = code + PROLOGUE_BYTES;
    stage = pc < blob->prologue_end
                ? stage_in_prologue(here - min_u64(pc - blob->code_start, PROLOGUE_BYTES), here)
                : stage_in_body(here);
    map_set(&cache->stages, key, stage);
    return stage;
}
