#include "tests/support/fake_jvm.h"

#define STACK_ADDRESS UINT64_C(0x7000000)
#define NATIVE_ADDRESS UINT64_C(0x9000)
#define SEGMENT_BITS 7
#define SEGMENTS 16
#define MAIN_BP_WORD 8
#define STUB_BP_WORD 14

static const struct {
    const char *type;
    const char *member;
    uint64_t offset;
} members[] = {
    {"GrowableArrayBase", "_len", 0},
    {"GrowableArray<int>", "_data", 8},
    {"StubQueue", "_stub_buffer", 8},
    {"StubQueue", "_buffer_limit", 20},
    {"CodeHeap", "_memory", 8},
    {"CodeHeap", "_segmap", 120},
    {"CodeHeap", "_log2_segment_size", 256},
    {"VirtualSpace", "_low_boundary", 0},
    {"VirtualSpace", "_high_boundary", 8},
    {"CodeBlob", "_name", 96},
    {"CodeBlob", "_frame_size", 28},
    {"CodeBlob", "_frame_complete_offset", 20},
    {"CodeBlob", "_code_begin", 32},
    {"CodeBlob", "_code_end", 40},
    {"CompiledMethod", "_method", 112},
    {"CompiledMethod", "_scopes_data_begin", 120},
    {"nmethod", "_compile_id", 304},
    {"nmethod", "_orig_pc_offset", 300},
    {"nmethod", "_scopes_pcs_offset", 268},
    {"nmethod", "_dependencies_offset", 272},
    {"nmethod", "_metadata_offset", 260},
    {"Method", "_constMethod", 8},
    {"ConstMethod", "_constants", 8},
    {"ConstMethod", "_name_index", 34},
    {"ConstMethod", "_code_size", 32},
    {"ConstMethod", "_flags", 28},
    {"ConstantPool", "_pool_holder", 24},
    {"ConstantPool", "_length", 60},
    {"ConstantPool", "_source_file_name_index", 52},
    {"Klass", "_name", 24},
    {"Symbol", "_length", 4},
    {"Symbol", "_body", 6},
};

static bool read_fake(void *context, uint64_t address, void *out, size_t size_bytes)
{
    const struct fake_jvm *fake = context;
    const uint64_t offset = address - FAKE_JVM_BASE;
    if (fake->is_gone || offset > FAKE_JVM_BYTES || size_bytes > FAKE_JVM_BYTES - offset)
        return false;
    memcpy(out, fake->bytes + offset, size_bytes);
    return true;
}

static void put_bytes(struct fake_jvm *fake, uint64_t address, const void *bytes, size_t size_bytes)
{
    memcpy(fake->bytes + (address - FAKE_JVM_BASE), bytes, size_bytes);
}

void fake_jvm_put(struct fake_jvm *fake, uint64_t address, uint64_t value, size_t size_bytes)
{
    put_bytes(fake, address, &value, size_bytes);
}

static uint64_t reserve(struct fake_jvm *fake, size_t size_bytes)
{
    const uint64_t address = FAKE_JVM_BASE + fake->used_bytes;
    fake->used_bytes += (size_bytes + 7) / 8 * 8;
    return address;
}

static uint64_t add_word(struct fake_jvm *fake, uint64_t value)
{
    const uint64_t address = reserve(fake, 8);
    fake_jvm_put(fake, address, value, 8);
    return address;
}

static uint64_t add_text(struct fake_jvm *fake, const char *text)
{
    const uint64_t address = reserve(fake, strlen(text) + 1);
    put_bytes(fake, address, text, strlen(text));
    return address;
}

static uint64_t add_symbol(struct fake_jvm *fake, const char *text)
{
    const uint64_t address = reserve(fake, 6 + strlen(text));
    fake_jvm_put(fake, address + 4, strlen(text), 2);
    put_bytes(fake, address + 6, text, strlen(text));
    return address;
}

/* It has one bytecode, on line 300. */
static uint64_t add_method(struct fake_jvm *fake, const char *class, const char *name)
{
    const uint64_t method = reserve(fake, 16), constant = reserve(fake, 64);
    const uint64_t pool = reserve(fake, 72 + 3 * 8), holder = reserve(fake, 32);
    fake_jvm_put(fake, method + 8, constant, 8);
    fake_jvm_put(fake, constant + 8, pool, 8);
    fake_jvm_put(fake, constant + 28, 1, 2);
    fake_jvm_put(fake, constant + 32, 1, 2);
    fake_jvm_put(fake, constant + 34, 1, 2);
    put_bytes(fake, constant + 49, (const uint8_t[]){0xff, 0, 216, 6}, 4);
    fake_jvm_put(fake, pool + 24, holder, 8);
    fake_jvm_put(fake, pool + 52, 2, 2);
    fake_jvm_put(fake, pool + 60, 3, 4);
    fake_jvm_put(fake, pool + 72 + 8, add_symbol(fake, name), 8);
    fake_jvm_put(fake, pool + 72 + 16, add_symbol(fake, "Shop.java"), 8);
    fake_jvm_put(fake, holder + 24, add_symbol(fake, class), 8);
    return method;
}

static void put_compiled_method(struct fake_jvm *fake, uint64_t blob)
{
    static const char code[] = "\x55\x48\x83\xec\x10\x90\x90\x90\x90\x90\x90\xe8\0\0\0\0"
                               "\x90\x90\x90\x90\x48\x83\xc4\x10\x5d\x49\x3b\xa7\x40\x03\0\0"
                               "\x0f\x87\x01\0\0\0\xc3";
    const uint64_t methods[] = {add_method(fake, "com/shop/Shop", "serve"),
                                add_method(fake, "com/shop/Shop$$Lambda$1+0x01", "run"),
                                add_method(fake, "com/shop/Shop", "price")};
    const uint8_t scopes[] = {0xff, 0, 1, 1, 2, 3, 3};
    const int32_t sites[] = {-1, 0, 0, 0, FAKE_AFTER_CALL, 5, 0, 0, 64, 0, 0, 0};
    fake->blob = blob;
    fake->code = blob + 368;
    put_bytes(fake, fake->code, code, sizeof(code));
    put_bytes(fake, blob + 432, methods, sizeof(methods));
    put_bytes(fake, blob + 456, scopes, sizeof(scopes));
    put_bytes(fake, blob + 464, sites, sizeof(sites));
    const uint64_t pointers[][2] = {{96, add_text(fake, "nmethod")},
                                    {32, fake->code},
                                    {40, fake->code + 64},
                                    {112, methods[0]},
                                    {120, blob + 456}};
    const uint64_t numbers[][2] = {
        {28, FAKE_JVM_FRAME_WORDS}, {20, 5}, {304, 1}, {300, 8}, {260, 432}, {268, 464},
        {272, 464 + sizeof(sites)}};
    for (size_t i = 0; i < ARRAY_SIZE(pointers); i++)
        fake_jvm_put(fake, blob + pointers[i][0], pointers[i][1], 8);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        fake_jvm_put(fake, blob + numbers[i][0], numbers[i][1], 4);
}

static uint64_t put_field(struct fake_jvm *fake, uint64_t entry, const char *type,
                          const char *member, bool is_static, uint64_t where)
{
    const uint64_t words[] = {
        add_text(fake, type), add_text(fake, member), 0, is_static, where, where};
    put_bytes(fake, entry, words, sizeof(words));
    return entry + sizeof(words);
}

static void add_tables(struct fake_jvm *fake, uint64_t heaps, uint64_t call_stub_return)
{
    uint64_t entry = reserve(fake, (ARRAY_SIZE(members) + 5) * 48);
    fake->tables.fields = add_word(fake, entry);
    entry = put_field(fake, entry, "Abstract_VM_Version", "_vm_major_version", true,
                      fake->version_address);
    entry = put_field(fake, entry, "CodeCache", "_heaps", true, add_word(fake, heaps));
    entry = put_field(fake, entry, "AbstractInterpreter", "_code", true, fake->interpreter_address);
    entry = put_field(fake, entry, "StubRoutines", "_call_stub_return_address", true,
                      add_word(fake, call_stub_return));
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        entry =
            put_field(fake, entry, members[i].type, members[i].member, false, members[i].offset);

    const uint64_t types[4][5] = {{add_text(fake, "HeapBlock"), [4] = 16},
                                  {add_text(fake, "ConstMethod"), [4] = 48},
                                  {add_text(fake, "ConstantPool"), [4] = 72}};
    const uint64_t table = reserve(fake, sizeof(types));
    put_bytes(fake, table, types, sizeof(types));
    fake->tables.types = add_word(fake, table);
}

static uint64_t stack_address(size_t word)
{
    return STACK_ADDRESS + 8 * word;
}

struct fake_jvm *fake_jvm_new(void)
{
    struct fake_jvm *fake = xcalloc(1, sizeof(*fake));
    fake->names.module = 1;
    fake->process = (struct runtime_process){.memory = {read_fake, fake}, .names = &fake->names};
    /* The method has the first five segments, and the interpreter and the call stub the last. */
    const uint64_t start = reserve(fake, SEGMENTS << SEGMENT_BITS), map = reserve(fake, SEGMENTS);
    const uint64_t end = start + (SEGMENTS << SEGMENT_BITS), interpreter = end - 128;
    put_bytes(fake, map, "\0\1\2\1\2\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", SEGMENTS);
    put_compiled_method(fake, start + 16);
    const uint64_t heap = reserve(fake, 264), heaps = reserve(fake, 16), queue = reserve(fake, 24);
    fake_jvm_put(fake, heap + 8, start, 8);
    fake_jvm_put(fake, heap + 16, end, 8);
    fake_jvm_put(fake, heap + 120, map, 8);
    fake_jvm_put(fake, heap + 256, SEGMENT_BITS, 4);
    fake_jvm_put(fake, heaps, 1, 4);
    fake_jvm_put(fake, heaps + 8, add_word(fake, heap), 8);
    fake_jvm_put(fake, queue + 8, interpreter, 8);
    fake_jvm_put(fake, queue + 20, 64, 4);
    fake->interpreter_address = add_word(fake, queue);
    fake->version_address = add_word(fake, 17);
    fake->main_method = add_method(fake, "com/shop/Shop", "main");
    add_tables(fake, heaps, end - 8);

    fake->main_bp = stack_address(MAIN_BP_WORD);
    fake->stack[FAKE_JVM_FRAME_WORDS - 2] = fake->main_bp;
    fake->stack[FAKE_JVM_FRAME_WORDS - 1] = interpreter + 8;
    fake->stack[MAIN_BP_WORD - 3] = fake->main_method;
    fake->stack[MAIN_BP_WORD - 1] = stack_address(MAIN_BP_WORD + 3);
    fake->stack[MAIN_BP_WORD] = stack_address(STUB_BP_WORD);
    fake->stack[MAIN_BP_WORD + 1] = end - 8;
    fake->stack[STUB_BP_WORD + 1] = NATIVE_ADDRESS;
    return fake;
}

void fake_jvm_free(struct fake_jvm *fake)
{
    if (fake->process.state)
        jvm_reader.detach(&fake->process);
    managed_names_fini(&fake->names);
    free(fake);
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)context, (void)is_guess;
    *code = (struct unwind_code){.location = {.module = FAKE_JVM_NATIVE, .offset = address}};
    return true;
}

struct fake_walk {
    struct runtime_process *process;
    struct thread_stack stack;
};

static enum step_result step(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code)
{
    struct fake_walk *fake = context;
    if (code->location.offset != NATIVE_ADDRESS - 1)
        return jvm_reader.step(fake->process, &fake->stack, walk, code);
    unwind_add_frame(walk, code->location);
    return STEP_OUTERMOST;
}

struct unwind_result fake_jvm_unwind(struct fake_jvm *fake, uint64_t time_ns, uint64_t ip,
                                     size_t sp_word, struct location *frames, size_t capacity)
{
    struct stack_copy copy = {.registers.valid = UNWIND_ALL_REGISTERS,
                              .bytes = fake->stack + sp_word,
                              .size_bytes = 8 * (FAKE_JVM_STACK_WORDS - sp_word)};
    copy.registers.values[UNWIND_IP] = ip;
    copy.registers.values[UNWIND_SP] = stack_address(sp_word);
    /* Compiled code may keep anything in bp once it has saved it. */
    copy.registers.values[UNWIND_BP] = sp_word ? fake->main_bp : 42;
    struct fake_walk walk = {&fake->process, {.time_ns = time_ns, .copy = &copy}};
    return unwind_with(&copy, &(struct code_finder){find_code, NULL},
                       &(struct frame_stepper){step, &walk}, frames, capacity);
}
