/*
 * A breakpoint in the middle of an instruction would corrupt the target. So each part of a function
 * must decode from its first byte exactly to its last, and every jump within it must land on an
 * instruction of that decoding. Otherwise it gets no probe at all.
 */
#include "record/probes/sites.h"

#include "base/map.h"
#include "bpf/abi/messages.h"
#include "symbols/elf/go_table.h"

#define MAX_PART_BYTES (16 * MIB)
#define UNSURE "its code cannot be decoded with certainty"
#define UNSUPPORTED "the kernel cannot probe one of its instructions"
#define SLOT(name) (offsetof(struct user_registers, name) / sizeof(__u64))

_Static_assert(SLOT(orig_ax) == PROBE_NO_REGISTER, "any index register has a lower slot");

struct site_scan {
    const struct probe_file *file;
    struct function_sites *out;
    struct map starts;     /* of instructions */
    VEC(uint64_t) targets; /* of jumps within the function */
};

struct scanned_instruction {
    uint64_t offset;
    struct probe_instruction is;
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
static bool has_frame(const struct site_scan *scan, uint64_t offset)
{
    const struct frame_rule *rule =
        unwind_table_rule(module_unwind_table(scan->file->module), offset);
    return rule && rule->cfa.kind == VALUE_REGISTER &&
           (rule->cfa.base == UNWIND_BP || (rule->cfa.base == UNWIND_SP && rule->cfa.offset > 8));
}

static struct probe_site *site_at(const struct site_scan *scan,
                                  const struct scanned_instruction *at)
{
    struct function_sites *out = scan->out;
    if (!out->sites.count || vec_last(&out->sites)->offset != at->offset)
        *vec_add(&out->sites) = (struct probe_site){
            .offset = at->offset, .size_bytes = at->is.size_bytes, .condition = CONDITION_ALWAYS};
    return vec_last(&out->sites);
}

/* The entry's probe moves past instructions that cannot take one, if they just fall through. */
static const char *choose_entry_site(const struct site_scan *scan,
                                     const struct scanned_instruction *at)
{
    if (at->is.traps)
        return UNSUPPORTED;
    if (at->is.kernel_can_step) {
        site_at(scan, at)->is_entry = true;
        return NULL;
    }
    const bool is_plain =
        at->is.flow == FLOW_FALLS_THROUGH && !has_frame(scan, at->offset + at->is.size_bytes);
    return is_plain ? NULL : UNSUPPORTED;
}

static const char *add_exit(const struct site_scan *scan, const struct scanned_instruction *at,
                            enum site_exit exit)
{
    if (!at->is.kernel_can_step || at->is.is_exotic_branch)
        return UNSUPPORTED;
    struct probe_site *site = site_at(scan, at);
    site->exit = (uint8_t)exit;
    site->condition = at->is.condition;
    return NULL;
}

static const char *scan_direct_jump(struct site_scan *scan, const struct scanned_instruction *at)
{
    const uint64_t target = at->offset + at->is.size_bytes + at->is.jump_distance;
    if (restarts(scan->out, target))
        return add_exit(scan, at, SITE_RESTARTS);
    if (!holds(scan->out, target)) {
        /* In a stripped file, a cold part is code without a name that shares the frame. */
        const struct symbol *symbol =
            symbol_table_find(module_local_symbols(scan->file->module), target);
        if (!symbol || symbol->name[0] || symbol->flags & SYMBOL_PLT ||
            !has_frame(scan, at->offset))
            return add_exit(scan, at, SITE_LEAVES);
        add_part(scan->out, symbol);
    }
    *vec_add(&scan->targets) = target;
    return NULL;
}

/* Where an operand's register lies in the kernel's pt_regs, in words. */
static uint32_t register_slot(uint8_t number)
{
    static const uint8_t slots[UNWIND_IP] = {
        SLOT(ax), SLOT(dx), SLOT(cx),  SLOT(bx),  SLOT(si),  SLOT(di),  SLOT(bp),  SLOT(sp),
        SLOT(r8), SLOT(r9), SLOT(r10), SLOT(r11), SLOT(r12), SLOT(r13), SLOT(r14), SLOT(r15)};
    return number < ARRAY_SIZE(slots) ? slots[number] : PROBE_NO_REGISTER;
}

/* A switch and a tail call look alike, so each hit reports where the jump goes. */
static const char *scan_indirect_jump(const struct site_scan *scan,
                                      const struct scanned_instruction *at)
{
    const struct jump_operand *operand = &at->is.operand;
    if (operand->is_notrack || has_frame(scan, at->offset))
        return NULL;
    if (operand->is_global)
        return add_exit(scan, at, SITE_LEAVES);
    union probe_cookie *cookie = &site_at(scan, at)->cookie;
    cookie->value = operand->in_memory ? PROBE_VALUE_AT_OPERAND : PROBE_VALUE_OPERAND;
    cookie->base = register_slot(operand->base) & 31;
    cookie->index = register_slot(operand->index) & 15;
    cookie->shift = (uint32_t)operand->shift & 3;
    cookie->displacement = operand->displacement;
    return add_exit(scan, at, SITE_COMPUTED);
}

static const char *scan_instruction(struct site_scan *scan, const struct scanned_instruction *at)
{
    map_set(&scan->starts, at->offset, 1);
    const char *problem = scan->out->sites.count ? NULL : choose_entry_site(scan, at);
    if (problem || !scan->out->sites.count || at->is.flow == FLOW_FALLS_THROUGH ||
        at->is.flow == FLOW_CALLS)
        return problem;
    if (at->is.flow == FLOW_RETURNS)
        return add_exit(scan, at, SITE_LEAVES);
    return at->is.flow == FLOW_JUMPS_DIRECT ? scan_direct_jump(scan, at)
                                            : scan_indirect_jump(scan, at);
}

typedef const char *instruction_visitor(struct site_scan *scan,
                                        const struct scanned_instruction *at);

static const char *scan_part(struct site_scan *scan, struct code_part part,
                             instruction_visitor *visit)
{
    if (part.end - part.start > MAX_PART_BYTES)
        return UNSURE;
    uint8_t *code = xmalloc(part.end - part.start);
    const char *problem =
        elf_file_read(scan->file->elf, part.start, code, part.end - part.start) ? NULL : UNSURE;
    for (struct scanned_instruction at = {.offset = part.start}; !problem && at.offset < part.end;
         at.offset += at.is.size_bytes) {
        const bool is_valid =
            probe_instruction_decode(code + (at.offset - part.start), part.end - at.offset, &at.is);
        problem = is_valid ? visit(scan, &at) : UNSURE;
    }
    free(code);
    return problem;
}

static bool is_go(const struct found_function *function)
{
    uint64_t address;
    struct go_function found;
    return elf_address_of(function->file->elf, function->symbol->start, &address) &&
           go_function_at(unwind_table_go(module_unwind_table(function->file->module)), address,
                          &found) &&
           found.frame_sizes;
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
    const struct symbol_table *table = module_local_symbols(function->file->module);
    vec_foreach(other, &table->symbols)
        if (other->flags & SYMBOL_COLD && strcmp(other->name, symbol->name) == 0)
            add_part(out, other);

    struct site_scan scan = {.file = function->file, .out = out};
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < out->parts.count; i++) {
        problem = scan_part(&scan, out->parts.items[i], scan_instruction);
        problem = problem || out->sites.count ? problem : UNSUPPORTED;
    }
    vec_foreach(target, &scan.targets)
        if (!problem && !map_get(&scan.starts, *target))
            problem = UNSURE;
    vec_foreach(site, &out->sites)
        if (!problem && site->exit == SITE_COMPUTED && out->parts.count > SITE_BODY_PARTS)
            problem = "it has an indirect jump, and its code lies in too many parts";
    vec_foreach(site, &out->sites)
        site->cookie.is_go = is_go(function);
    vec_fini(&scan.targets);
    map_fini(&scan.starts);
    return problem;
}

static const char *rate_instruction(struct site_scan *scan, const struct scanned_instruction *at)
{
    const bool can_probe = at->is.kernel_can_step && !at->is.traps;
    map_set(&scan->starts, at->offset, can_probe ? SITE_KIND_TAKES_PROBE : SITE_KIND_INSTRUCTION);
    return NULL;
}

enum site_kind site_kind_at(const struct probe_file *file, uint64_t offset)
{
    const struct symbol *symbol = symbol_table_find(module_local_symbols(file->module), offset);
    if (!symbol || !file->elf->is_64_bit)
        return SITE_KIND_UNKNOWN;
    struct site_scan scan = {.file = file};
    const bool is_sure =
        !scan_part(&scan, (struct code_part){symbol->start, symbol->end}, rate_instruction) &&
        !(symbol->flags & (SYMBOL_UNSIZED | SYMBOL_UNBOUNDED));
    const enum site_kind kind = (enum site_kind)map_get(&scan.starts, offset);
    map_fini(&scan.starts);
    if (is_sure)
        return kind ? kind : SITE_KIND_WITHIN_INSTRUCTION;
    return offset == symbol->start && symbol->name[0] ? kind : SITE_KIND_UNKNOWN;
}

void function_sites_fini(struct function_sites *sites)
{
    vec_fini(&sites->parts);
    vec_fini(&sites->sites);
}

struct site_rules function_sites_rules(const struct function_sites *sites,
                                       const struct probe_site *site, enum probe_role role)
{
    struct site_rules rules = {.role = (uint8_t)role,
                               .is_entry = site->is_entry,
                               .exit = site->exit,
                               .jumps_by_index = site->cookie.index != PROBE_NO_REGISTER};
    /* Through every combination of the tested flags. */
    uint64_t flags = 0;
    do {
        if (branch_condition_holds(site->condition, flags))
            rules.exits_if |= 1U << flags_index(flags);
        flags = (flags - 1) & TESTED_FLAGS;
    } while (flags);
    for (size_t i = 0; i < SITE_BODY_PARTS && i < sites->parts.count; i++) {
        const struct code_part part = sites->parts.items[i];
        /* Through a pointer, a jump to the entry is a call like any other. */
        const uint64_t start = i ? part.start : sites->sites.items[0].offset + 1;
        rules.body[i].start = start - site->offset;
        rules.body[i].size_bytes = part.end - start;
    }
    return rules;
}
