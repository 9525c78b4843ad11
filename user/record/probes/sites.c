/*
 * A breakpoint in the middle of an instruction would corrupt the target. So each part of a function
 * must decode from its first byte exactly to its last, and every jump within it must land on an
 * instruction of that decoding. Otherwise it gets no probe at all.
 */
#include "record/probes/sites.h"

#include "base/map.h"
#include "bpf/abi/messages.h"

#include <Zydis/Zydis.h>

#define MAX_PART_BYTES (16 * MIB)
#define UNSURE "its code cannot be decoded with certainty"
#define UNSUPPORTED "the kernel cannot probe one of its instructions"
#define SLOT(name) (offsetof(struct user_registers, name) / sizeof(__u64))

struct scan {
    const struct probe_file *file;
    struct function_sites *out;
    struct map starts;     /* of instructions */
    VEC(uint64_t) targets; /* of jumps within the function */
};

struct instruction {
    uint64_t offset;
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool holds(const struct function_sites *sites, uint64_t offset)
{
    vec_foreach(part, &sites->parts)
        if (offset >= part->start && offset < part->end)
            return true;
    return false;
}

static bool restarts(const struct function_sites *sites, uint64_t target)
{
    return target >= sites->parts.items[0].start && target <= sites->sites.items[0].offset;
}

static void add_part(struct function_sites *sites, const struct symbol *symbol)
{
    if (!holds(sites, symbol->start))
        *vec_add(&sites->parts) = (struct code_part){symbol->start, symbol->end};
}

/* Whether more than the return address is known to be on the stack, which rules out a tail call. */
static bool has_frame(const struct scan *scan, uint64_t offset)
{
    const struct frame_rule *rule = unwind_table_rule(scan->file->unwind_table, offset);
    return rule && rule->cfa.kind == VALUE_REGISTER &&
           (rule->cfa.base == UNWIND_BP || (rule->cfa.base == UNWIND_SP && rule->cfa.offset > 8));
}

/* The kernel refuses these prefixes, and some versions take a vector opcode for a jump's. */
static bool kernel_can_step(const ZydisDecodedInstruction *is)
{
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0}; /* es, cs, ss, ds, lock */
    for (size_t i = 0; i < is->raw.prefix_count; i++)
        if (memchr(refused, is->raw.prefixes[i].value, sizeof(refused)))
            return false;
    return is->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

/* Stepping a pushf saves the trap flag, so the popf that follows would kill the target. */
static bool traps(const ZydisDecodedInstruction *is)
{
    const ZydisInstructionCategory category = is->meta.category;
    return category == ZYDIS_CATEGORY_INTERRUPT || category == ZYDIS_CATEGORY_SYSTEM ||
           category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_IO ||
           is->mnemonic == ZYDIS_MNEMONIC_UD2 || is->mnemonic == ZYDIS_MNEMONIC_UD1 ||
           is->mnemonic == ZYDIS_MNEMONIC_PUSHF || is->mnemonic == ZYDIS_MNEMONIC_PUSHFQ;
}

static struct probe_site *site_at(const struct scan *scan, const struct instruction *at)
{
    struct function_sites *out = scan->out;
    if (!out->sites.count || vec_last(&out->sites)->offset != at->offset)
        *vec_add(&out->sites) = (struct probe_site){
            .offset = at->offset, .size_bytes = at->is.length, .condition = SITE_ALWAYS};
    return vec_last(&out->sites);
}

/* The entry's probe moves past instructions that cannot take one, if they just fall through. */
static const char *place_entry(const struct scan *scan, const struct instruction *at)
{
    if (traps(&at->is))
        return UNSUPPORTED;
    if (kernel_can_step(&at->is)) {
        site_at(scan, at)->is_entry = true;
        return NULL;
    }
    const bool is_plain = at->is.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE &&
                          !has_frame(scan, at->offset + at->is.length);
    return is_plain ? NULL : UNSUPPORTED;
}

static const char *add_exit(const struct scan *scan, const struct instruction *at,
                            enum site_exit exit)
{
    const bool is_conditional = at->is.meta.category == ZYDIS_CATEGORY_COND_BR;
    const bool tests_flags = at->is.opcode >> 4 == 0x7 || at->is.opcode >> 4 == 0x8;
    if (!kernel_can_step(&at->is) || at->is.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        (is_conditional && !tests_flags))
        return UNSUPPORTED;
    struct probe_site *site = site_at(scan, at);
    site->exit = (uint8_t)exit;
    site->condition = is_conditional ? at->is.opcode & 0xf : SITE_ALWAYS;
    return NULL;
}

static const char *scan_direct_jump(struct scan *scan, const struct instruction *at)
{
    const uint64_t target = at->offset + at->is.length + at->operands[0].imm.value.u;
    if (restarts(scan->out, target))
        return add_exit(scan, at, SITE_RESTARTS);
    if (!holds(scan->out, target)) {
        /* In a stripped file, a cold part is code without a name that shares the frame. */
        const struct symbol *symbol = symbol_table_find(&scan->file->symbols, target);
        if (!symbol || symbol->name[0] || symbol->flags & SYMBOL_PLT ||
            !has_frame(scan, at->offset))
            return add_exit(scan, at, SITE_LEAVES);
        add_part(scan->out, symbol);
    }
    *vec_add(&scan->targets) = target;
    return NULL;
}

static uint32_t register_slot(ZydisRegister name)
{
    static const uint8_t slots[] = {SLOT(ax),  SLOT(cx),  SLOT(dx),  SLOT(bx), SLOT(sp),  SLOT(bp),
                                    SLOT(si),  SLOT(di),  SLOT(r8),  SLOT(r9), SLOT(r10), SLOT(r11),
                                    SLOT(r12), SLOT(r13), SLOT(r14), SLOT(r15)};
    return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
               ? slots[name - ZYDIS_REGISTER_RAX]
               : PROBE_NO_REGISTER;
}

/* A switch and a tail call look alike, so each hit reports where the jump goes. */
static const char *scan_indirect_jump(const struct scan *scan, const struct instruction *at)
{
    const ZydisDecodedOperand *operand = &at->operands[0];
    const bool in_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
    if (at->is.attributes & ZYDIS_ATTRIB_HAS_NOTRACK || has_frame(scan, at->offset))
        return NULL;
    if (in_memory &&
        (operand->mem.base == ZYDIS_REGISTER_RIP || at->is.attributes & ZYDIS_ATTRIB_HAS_SEGMENT))
        return add_exit(scan, at, SITE_LEAVES);
    union probe_cookie *cookie = &site_at(scan, at)->cookie;
    cookie->value = in_memory ? PROBE_VALUE_AT_OPERAND : PROBE_VALUE_OPERAND;
    cookie->base = register_slot(in_memory ? operand->mem.base : operand->reg.value) & 31;
    cookie->index = register_slot(in_memory ? operand->mem.index : ZYDIS_REGISTER_NONE) & 31;
    cookie->shift =
        (uint32_t)__builtin_ctz(in_memory && operand->mem.scale ? operand->mem.scale : 1) & 3;
    cookie->displacement = in_memory ? (int32_t)operand->mem.disp.value : 0;
    return add_exit(scan, at, SITE_COMPUTED);
}

static const char *scan_instruction(struct scan *scan, const struct instruction *at)
{
    map_set(&scan->starts, at->offset, 1);
    const char *problem = scan->out->sites.count ? NULL : place_entry(scan, at);
    if (problem || !scan->out->sites.count || at->is.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE ||
        at->is.meta.category == ZYDIS_CATEGORY_CALL)
        return problem;
    if (at->is.meta.category == ZYDIS_CATEGORY_RET)
        return add_exit(scan, at, SITE_LEAVES);
    return at->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? scan_direct_jump(scan, at)
                                                                : scan_indirect_jump(scan, at);
}

typedef const char *instruction_visitor(struct scan *scan, const struct instruction *at);

static const char *scan_part(struct scan *scan, struct code_part part, instruction_visitor *visit)
{
    if (part.end - part.start > MAX_PART_BYTES)
        return UNSURE;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint8_t *code = xmalloc(part.end - part.start);
    const char *problem =
        elf_file_read(scan->file->elf, part.start, code, part.end - part.start) ? NULL : UNSURE;
    for (struct instruction at = {.offset = part.start}; !problem && at.offset < part.end;
         at.offset += at.is.length) {
        const ZyanStatus status = ZydisDecoderDecodeFull(&decoder, code + (at.offset - part.start),
                                                         part.end - at.offset, &at.is, at.operands);
        problem = ZYAN_SUCCESS(status) ? visit(scan, &at) : UNSURE;
    }
    free(code);
    return problem;
}

const char *function_sites_find(const struct found_function *function, struct function_sites *out)
{
    const struct symbol *symbol = function->symbol;
    if (!function->file->elf->is_64_bit)
        return "it is 32-bit code";
    if (function->is_resolver)
        return "it only chooses among versions for different CPUs; probe those";
    if (symbol->flags & SYMBOL_UNSIZED)
        return "its symbol has no size";

    add_part(out, symbol);
    vec_foreach(other, &function->file->symbols.symbols)
        if (other->flags & SYMBOL_COLD && strcmp(other->name, symbol->name) == 0)
            add_part(out, other);

    struct scan scan = {.file = function->file, .out = out};
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < out->parts.count; i++) {
        problem = scan_part(&scan, out->parts.items[i], scan_instruction);
        problem = problem || out->sites.count ? problem : UNSUPPORTED;
    }
    vec_foreach(target, &scan.targets)
        if (!problem && !map_get(&scan.starts, *target))
            problem = UNSURE;
    vec_fini(&scan.targets);
    map_fini(&scan.starts);
    return problem;
}

static const char *rate_instruction(struct scan *scan, const struct instruction *at)
{
    const bool can_probe = kernel_can_step(&at->is) && !traps(&at->is);
    map_set(&scan->starts, at->offset, can_probe ? PLACE_TAKES_PROBE : PLACE_INSTRUCTION);
    return NULL;
}

enum place_kind place_kind_at(const struct probe_file *file, uint64_t offset)
{
    const struct symbol *symbol = symbol_table_find(&file->symbols, offset);
    if (!symbol || !file->elf->is_64_bit)
        return PLACE_UNKNOWN;
    struct scan scan = {.file = file};
    const bool is_sure =
        !scan_part(&scan, (struct code_part){symbol->start, symbol->end}, rate_instruction) &&
        !(symbol->flags & (SYMBOL_UNSIZED | SYMBOL_UNBOUNDED));
    const enum place_kind kind = (enum place_kind)map_get(&scan.starts, offset);
    map_fini(&scan.starts);
    if (is_sure)
        return kind ? kind : PLACE_WITHIN_INSTRUCTION;
    return offset == symbol->start && symbol->name[0] ? kind : PLACE_UNKNOWN;
}

void function_sites_fini(struct function_sites *sites)
{
    vec_fini(&sites->parts);
    vec_fini(&sites->sites);
}

/* Condition codes come in pairs, the odd one being the opposite. */
static bool condition_holds(uint8_t condition, uint64_t flags)
{
    const bool carry = flags & 0x1, parity = flags & 0x4, zero = flags & 0x40, sign = flags & 0x80,
               overflow = flags & 0x800;
    const bool less = sign != overflow;
    const bool tests[] = {overflow, carry, zero, carry || zero, sign, parity, less, less || zero};
    return condition == SITE_ALWAYS || tests[condition / 2] != condition % 2;
}

enum site_exit function_sites_outcome(const struct function_sites *sites,
                                      const struct probe_site *site, const struct probe_hit *hit)
{
    if (site->exit != SITE_COMPUTED)
        return condition_holds(site->condition, hit->value) ? site->exit : SITE_STAYS;
    /* A table that is not paged in yet: a switch's has an index, a method's has none. */
    if (!hit->value)
        return site->cookie.index == PROBE_NO_REGISTER ? SITE_LEAVES : SITE_STAYS;
    /* Through a pointer, a jump to the entry is a call like any other. */
    const uint64_t target = hit->value - hit->ip + site->offset;
    return holds(sites, target) && !restarts(sites, target) ? SITE_STAYS : SITE_LEAVES;
}
