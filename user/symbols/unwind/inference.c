/*
 * The code is run on symbolic values, along every branch, until one path reaches a goal.
 *
 * From an instruction to its function's `ret`, the values at the goal say where the return address
 * and the saved registers are now. From a function's start to the instruction, they say where the
 * prologue put them. Compilers give an instruction the same frame on every path, so each is visited
 * once. The hazard is a call that never returns, after which another function's code follows.
 */
#include "symbols/unwind/inference.h"

#include "base/map.h"

#include <Zydis/Zydis.h>
#include <sys/ucontext.h>

#define WORD_BYTES 8
#define INSTRUCTION_LIMIT 1024
#define PENDING_LIMIT 64
#define SLOT_LIMIT 12
#define WINDOW_BYTES 1024
#define LONGEST_CALL_BYTES 8
/* A function's start is looked for so far back, among the addresses that nearby code refers to. */
#define FUNCTION_LIMIT_BYTES 4096
#define NEARBY_BYTES (256 * KIB)
#define START_LIMIT 4
#define GENERAL_REGISTERS UNWIND_IP

enum symbolic_kind {
    SYMBOLIC_UNKNOWN,
    SYMBOLIC_ZERO,
    SYMBOLIC_REGISTER, /* what register `base` held at first, + offset */
    SYMBOLIC_LOADED,   /* what memory held at first at that address */
};

struct symbolic {
    uint8_t kind; /* enum symbolic_kind */
    uint8_t base;
    int32_t offset;
};

struct symbolic_slot {
    struct symbolic address;
    struct symbolic value;
};

struct code_path {
    uint64_t offset; /* of the next instruction */
    struct symbolic registers[GENERAL_REGISTERS];
    struct symbolic_slot slots[SLOT_LIMIT]; /* the stores of registers that must be kept */
    uint32_t slot_count;
    struct symbolic call_sp; /* the highest sp at which it has made a call */
};

struct code_walk {
    const struct elf_file *file;
    uint64_t start; /* only the code from here */
    uint64_t end;   /* to here is followed */
    ZydisDecoder decoder;
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint8_t window[WINDOW_BYTES];
    uint64_t window_offset;
    size_t window_bytes;
    struct map visited;
    struct code_path path;
    struct code_path pending[PENDING_LIMIT];
    size_t pending_count;
    bool is_incomplete; /* some branch could not be followed */
};

static const uint8_t CALLEE_SAVED[] = {UNWIND_BX,  UNWIND_BP,  UNWIND_R12,
                                       UNWIND_R13, UNWIND_R14, UNWIND_R15};

/* Of the 64-bit register that it is, or is part of; GENERAL_REGISTERS for any other. */
static uint8_t number_of(ZydisRegister name)
{
    static const uint8_t numbers[] = {UNWIND_AX,  UNWIND_CX,  UNWIND_DX,  UNWIND_BX,
                                      UNWIND_SP,  UNWIND_BP,  UNWIND_SI,  UNWIND_DI,
                                      UNWIND_R8,  UNWIND_R9,  UNWIND_R10, UNWIND_R11,
                                      UNWIND_R12, UNWIND_R13, UNWIND_R14, UNWIND_R15};
    name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
               ? numbers[name - ZYDIS_REGISTER_RAX]
               : GENERAL_REGISTERS;
}

static bool is_callee_saved(uint8_t number)
{
    return memchr(CALLEE_SAVED, number, sizeof(CALLEE_SAVED)) != NULL;
}

static struct symbolic initial(uint8_t number)
{
    return (struct symbolic){SYMBOLIC_REGISTER, number, 0};
}

static bool is_same(struct symbolic a, struct symbolic b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static bool is_relative(struct symbolic value, uint8_t base)
{
    return value.kind == SYMBOLIC_REGISTER && value.base == base;
}

/* No frame is a gigabyte, and below that no sum of two offsets overflows. */
static struct symbolic plus(struct symbolic value, int64_t addend)
{
    if (value.kind != SYMBOLIC_REGISTER || llabs(value.offset + addend) >= INT32_MAX / 2)
        return (struct symbolic){0};
    value.offset += (int32_t)addend;
    return value;
}

static struct symbolic load(const struct code_path *path, struct symbolic address)
{
    if (address.kind != SYMBOLIC_REGISTER)
        return (struct symbolic){0};
    for (size_t i = path->slot_count; i--;)
        if (is_same(path->slots[i].address, address))
            return path->slots[i].value;
    address.kind = SYMBOLIC_LOADED;
    return address;
}

/* Only a register that must be kept is of interest, or a value that replaces one. */
static void store(struct code_path *path, struct symbolic address, struct symbolic value)
{
    for (size_t i = 0; i < path->slot_count; i++) {
        if (is_same(path->slots[i].address, address)) {
            path->slots[i].value = value;
            return;
        }
    }
    if (address.kind == SYMBOLIC_REGISTER && is_callee_saved(value.base) &&
        is_same(value, initial(value.base)) && path->slot_count < SLOT_LIMIT)
        path->slots[path->slot_count++] = (struct symbolic_slot){address, value};
}

static struct symbolic address_of(const struct code_path *path, const ZydisDecodedOperand *operand)
{
    const uint8_t base = number_of(operand->mem.base);
    if (base == GENERAL_REGISTERS || operand->mem.index != ZYDIS_REGISTER_NONE)
        return (struct symbolic){0};
    return plus(path->registers[base], (int32_t)operand->mem.disp.value);
}

static struct symbolic value_of(const struct code_path *path, const ZydisDecodedOperand *operand)
{
    if (operand->size == 64 && operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return load(path, address_of(path, operand));
    if (operand->size == 64 && operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        number_of(operand->reg.value) != GENERAL_REGISTERS)
        return path->registers[number_of(operand->reg.value)];
    return (struct symbolic){0};
}

static void assign(struct code_path *path, const ZydisDecodedOperand *operand,
                   struct symbolic value)
{
    if (operand->size != 64 && value.kind != SYMBOLIC_ZERO)
        value = (struct symbolic){0};
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        store(path, address_of(path, operand), value);
    else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             number_of(operand->reg.value) != GENERAL_REGISTERS)
        path->registers[number_of(operand->reg.value)] = value;
}

static struct symbolic pop(struct code_path *path)
{
    const struct symbolic value = load(path, path->registers[UNWIND_SP]);
    path->registers[UNWIND_SP] = plus(path->registers[UNWIND_SP], WORD_BYTES);
    return value;
}

static void pass_call(struct code_path *path)
{
    const struct symbolic sp = path->registers[UNWIND_SP];
    if (!is_relative(path->call_sp, sp.base) || path->call_sp.offset < sp.offset)
        path->call_sp = sp;
    for (uint32_t i = 0; i < GENERAL_REGISTERS; i++)
        if (i != UNWIND_SP && !is_callee_saved((uint8_t)i))
            path->registers[i] = (struct symbolic){0};
}

static void execute(struct code_path *path, const ZydisDecodedInstruction *is,
                    const ZydisDecodedOperand *operands)
{
    const ZydisMnemonic name = is->mnemonic;
    struct symbolic *sp = &path->registers[UNWIND_SP];
    if (name == ZYDIS_MNEMONIC_PUSH) {
        const struct symbolic value = value_of(path, operands);
        *sp = plus(*sp, -WORD_BYTES);
        store(path, *sp, value);
    } else if (name == ZYDIS_MNEMONIC_POP) {
        assign(path, operands, pop(path));
    } else if (name == ZYDIS_MNEMONIC_LEAVE) {
        *sp = path->registers[UNWIND_BP];
        path->registers[UNWIND_BP] = pop(path);
    } else if (name == ZYDIS_MNEMONIC_CALL) {
        pass_call(path);
    } else if (name == ZYDIS_MNEMONIC_MOV) {
        assign(path, operands, value_of(path, &operands[1]));
    } else if (name == ZYDIS_MNEMONIC_LEA) {
        assign(path, operands, address_of(path, &operands[1]));
    } else if ((name == ZYDIS_MNEMONIC_ADD || name == ZYDIS_MNEMONIC_SUB) &&
               operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        const int64_t amount = (int32_t)operands[1].imm.value.s;
        assign(path, operands,
               plus(value_of(path, operands), name == ZYDIS_MNEMONIC_ADD ? amount : -amount));
    } else if (name == ZYDIS_MNEMONIC_XOR && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operands[0].reg.value == operands[1].reg.value) {
        assign(path, operands, (struct symbolic){.kind = SYMBOLIC_ZERO});
    } else if (name != ZYDIS_MNEMONIC_RET) {
        for (size_t i = 0; i < is->operand_count; i++)
            if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                assign(path, &operands[i], (struct symbolic){0});
    }
}

/* NULL if `offset` is in no code. The caller frees it with walk_free. */
static struct code_walk *walk_new(const struct elf_file *file, uint64_t offset)
{
    const struct code_segment *segment = elf_segment_at_offset(file, offset);
    if (!segment || !file->is_64_bit)
        return NULL;
    struct code_walk *walk = xcalloc(1, sizeof(*walk));
    walk->file = file;
    walk->start = segment->offset;
    walk->end = segment->offset + segment->size_bytes;
    ZydisDecoderInit(&walk->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct code_path *first = &walk->pending[walk->pending_count++];
    first->offset = offset;
    for (uint32_t i = 0; i < GENERAL_REGISTERS; i++)
        first->registers[i] = initial((uint8_t)i);
    return walk;
}

static void walk_free(struct code_walk *walk)
{
    if (walk)
        map_fini(&walk->visited);
    free(walk);
}

static bool decode(struct code_walk *walk, uint64_t offset)
{
    const size_t wanted_bytes = min_u64(ZYDIS_MAX_INSTRUCTION_LENGTH, walk->end - offset);
    if (offset < walk->window_offset ||
        offset + wanted_bytes > walk->window_offset + walk->window_bytes) {
        walk->window_offset = offset;
        walk->window_bytes = min_u64(WINDOW_BYTES, walk->end - offset);
        if (!elf_file_read(walk->file, offset, walk->window, walk->window_bytes)) {
            walk->window_bytes = 0;
            return false;
        }
    }
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&walk->decoder,
                                               walk->window + (offset - walk->window_offset),
                                               wanted_bytes, &walk->is, walk->operands));
}

static bool is_jump(const struct code_walk *walk)
{
    return walk->is.meta.category == ZYDIS_CATEGORY_UNCOND_BR ||
           walk->is.meta.category == ZYDIS_CATEGORY_COND_BR;
}

/* A jump through the GOT is a tail call, which returns in the function's place. */
static bool is_exit(const struct code_walk *walk)
{
    return walk->is.mnemonic == ZYDIS_MNEMONIC_RET ||
           (is_jump(walk) && walk->operands->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            walk->operands->mem.base == ZYDIS_REGISTER_RIP);
}

static void go_on_at(struct code_walk *walk, uint64_t offset)
{
    if (walk->pending_count == PENDING_LIMIT) {
        walk->is_incomplete = true;
        return;
    }
    struct code_path *next = &walk->pending[walk->pending_count++];
    *next = walk->path;
    execute(next, &walk->is, walk->operands);
    next->offset = offset;
}

/* Moves `path` and `is` to an instruction that is yet to be visited. False once there is none. */
static bool walk_next(struct code_walk *walk)
{
    while (walk->pending_count && walk->visited.count < INSTRUCTION_LIMIT) {
        walk->path = walk->pending[--walk->pending_count];
        const uint64_t offset = walk->path.offset;
        if (offset < walk->start || offset >= walk->end || map_get(&walk->visited, offset) ||
            !decode(walk, offset))
            continue;
        map_set(&walk->visited, offset, 1);
        const ZydisMnemonic name = walk->is.mnemonic;
        const uint64_t after = offset + walk->is.length;
        if (is_jump(walk) && walk->operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            go_on_at(walk, after + walk->operands->imm.value.u);
        else if (is_jump(walk) && !is_exit(walk))
            walk->is_incomplete = true;
        if (name != ZYDIS_MNEMONIC_JMP && name != ZYDIS_MNEMONIC_RET &&
            name != ZYDIS_MNEMONIC_HLT && name != ZYDIS_MNEMONIC_UD2 && name != ZYDIS_MNEMONIC_INT3)
            go_on_at(walk, after);
        return true;
    }
    walk->is_incomplete |= walk->pending_count > 0;
    return false;
}

static struct value_rule saved_at(int32_t cfa_offset)
{
    return (struct value_rule){VALUE_SAVED_AT_CFA, .offset = cfa_offset};
}

static const struct value_rule NEVER_KNOWN = {VALUE_REGISTER, .base = UNWIND_REGISTERS};

static bool row_at_exit(const struct code_path *path, struct frame_row *row)
{
    const struct symbolic sp = path->registers[UNWIND_SP];
    /* A caller has a frame, if only to align sp. Without one, this is the next function's exit. */
    if (sp.kind != SYMBOLIC_REGISTER || sp.offset < 0 || load(path, sp).kind != SYMBOLIC_LOADED ||
        (is_relative(path->call_sp, sp.base) && path->call_sp.offset >= sp.offset))
        return false;
    const int32_t cfa_offset = sp.offset + WORD_BYTES;
    *row = (struct frame_row){.cfa = {VALUE_REGISTER, .base = sp.base, .offset = cfa_offset}};
    row->registers[UNWIND_IP] = saved_at(-WORD_BYTES);
    for (size_t i = 0; i < ARRAY_SIZE(CALLEE_SAVED); i++) {
        const struct symbolic value = path->registers[CALLEE_SAVED[i]];
        if (value.kind == SYMBOLIC_LOADED && value.base == sp.base)
            row->registers[CALLEE_SAVED[i]] = saved_at(value.offset - cfa_offset);
        else if (!is_same(value, initial(CALLEE_SAVED[i])))
            row->registers[CALLEE_SAVED[i]] = NEVER_KNOWN;
    }
    return true;
}

bool infer_from_epilogue(const struct elf_file *file, uint64_t offset, bool is_return_address,
                         struct frame_row *row)
{
    struct code_walk *walk = walk_new(file, offset);
    if (walk && is_return_address)
        pass_call(walk->pending);
    bool found = false;
    while (walk && !found && walk_next(walk))
        found = is_exit(walk) && row_at_exit(&walk->path, row);
    walk_free(walk);
    return found;
}

/* For a path from the function's start, where sp pointed to the return address. */
static bool row_after_prologue(const struct code_path *path, struct frame_row *row)
{
    *row = (struct frame_row){0};
    for (size_t i = 0; i < ARRAY_SIZE(CALLEE_SAVED); i++)
        if (!is_same(path->registers[CALLEE_SAVED[i]], initial(CALLEE_SAVED[i])))
            row->registers[CALLEE_SAVED[i]] = NEVER_KNOWN;
    for (size_t i = path->slot_count; i--;) {
        const struct symbolic_slot *slot = &path->slots[i];
        if (is_relative(slot->address, UNWIND_SP) && is_callee_saved(slot->value.base) &&
            is_same(slot->value, initial(slot->value.base)))
            row->registers[slot->value.base] = saved_at(slot->address.offset - WORD_BYTES);
    }
    /* The ABI has a thread's first function clear the frame pointer. It gets no return address. */
    if (path->registers[UNWIND_BP].kind == SYMBOLIC_ZERO &&
        row->registers[UNWIND_BP].kind != VALUE_SAVED_AT_CFA)
        return true;
    const uint8_t base = is_relative(path->registers[UNWIND_SP], UNWIND_SP) ? UNWIND_SP : UNWIND_BP;
    const struct symbolic value = path->registers[base];
    row->cfa =
        (struct value_rule){VALUE_REGISTER, .base = base, .offset = WORD_BYTES - value.offset};
    row->registers[UNWIND_IP] = saved_at(-WORD_BYTES);
    return is_relative(value, UNWIND_SP) && value.offset <= 0;
}

/*
 * Marks how far before `offset` the places lie that nearby code calls, or takes the address of.
 * The bytes are not decoded: others that look alike hardly ever point into so small a range.
 */
static void mark_starts(const struct elf_file *file, const struct code_segment *segment,
                        uint64_t offset, bool is_start[FUNCTION_LIMIT_BYTES])
{
    const uint64_t first = max_u64(segment->offset, sub_or_zero(offset, NEARBY_BYTES));
    const size_t size_bytes =
        min_u64(segment->offset + segment->size_bytes, offset + NEARBY_BYTES) - first;
    uint8_t *code = xmalloc(size_bytes);
    const bool was_read = elf_file_read(file, first, code, size_bytes);
    for (size_t at = 2; was_read && at + sizeof(int32_t) <= size_bytes; at++) {
        int32_t operand;
        memcpy(&operand, code + at, sizeof(operand));
        const uint8_t last = code[at - 1], before = code[at - 2];
        uint64_t target;
        if (last == 0xe8 || (before == 0x8d && (last & 0xc7) == 0x05)) /* call, lea from rip */
            target = first + at + sizeof(operand) + (uint64_t)operand;
        else if ((last & 0xf8) == 0xb8 || (before == 0xc7 && last >= 0xc0)) /* mov of a constant */
            target = (uint64_t)operand - segment->address + segment->offset;
        else
            continue;
        if (offset - target < FUNCTION_LIMIT_BYTES)
            is_start[offset - target] = true;
    }
    free(code);
}

bool infer_from_prologue(const struct elf_file *file, uint64_t offset, struct frame_row *row)
{
    const struct code_segment *segment = elf_segment_at_offset(file, offset);
    bool is_start[FUNCTION_LIMIT_BYTES] = {0};
    if (segment)
        mark_starts(file, segment, offset, is_start);
    /* At a distance of 0 is the function that follows a call which never returns. */
    for (size_t distance = 1, tries = 0; distance < FUNCTION_LIMIT_BYTES && tries < START_LIMIT;
         distance++) {
        struct code_walk *walk = is_start[distance] ? walk_new(file, offset - distance) : NULL;
        if (!walk)
            continue;
        tries++;
        walk->start = offset - distance;
        bool has_arrived = false;
        while (!has_arrived && walk_next(walk))
            has_arrived = walk->path.offset == offset;
        const bool found = has_arrived && row_after_prologue(&walk->path, row);
        walk_free(walk);
        if (has_arrived)
            return found;
    }
    return false;
}

bool infer_signal_frame(const struct elf_file *file, uint64_t offset, struct frame_row *row)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall. Debuggers know it by these bytes, so none differs. */
    static const uint8_t trampoline[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    static const uint8_t places[UNWIND_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    uint8_t code[sizeof(trampoline)];
    if (!elf_file_read(file, offset, code, sizeof(code)) ||
        memcmp(code, trampoline, sizeof(code)) != 0)
        return false;
    row->cfa = (struct value_rule){VALUE_REGISTER, .base = UNWIND_SP,
                                   .offset = offsetof(ucontext_t, uc_mcontext.gregs)};
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        row->registers[i] = saved_at(places[i] * WORD_BYTES);
    return true;
}

enum call_kind code_call_before(const struct elf_file *file, uint64_t offset)
{
    uint8_t code[LONGEST_CALL_BYTES];
    if (offset < sizeof(code) || !elf_file_read(file, offset - sizeof(code), code, sizeof(code)))
        return CALL_KIND_NONE;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t length = 2; length <= sizeof(code); length++) {
        ZydisDecodedInstruction is;
        if (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code + sizeof(code) - length,
                                                       length, &is)) &&
            is.mnemonic == ZYDIS_MNEMONIC_CALL && is.length == length)
            return is.opcode == 0xe8 ? CALL_KIND_DIRECT : CALL_KIND_INDIRECT;
    }
    return CALL_KIND_NONE;
}

uint64_t code_reachable_end(const struct elf_file *file, uint64_t start, uint64_t limit)
{
    struct code_walk *walk = walk_new(file, start);
    if (!walk)
        return limit;
    walk->start = start;
    walk->end = min_u64(walk->end, limit);
    uint64_t end = start;
    while (walk_next(walk))
        end = max_u64(end, walk->path.offset + walk->is.length);
    if (walk->is_incomplete || end == start)
        end = limit;
    walk_free(walk);
    return end;
}
