/* The instructions are in DWARF 5, section 6.4.2. */
#include "symbols/unwind/frame_program.h"

#include <dwarf.h>

#define REMEMBERED_LIMIT 16
#define PROGRAM_LIMIT_BYTES MIB
/* Three opcodes have an operand in their low bits. */
#define INLINE_OPERAND_MASK 0x3f

struct machine {
    const struct eh_frame_common *common;
    struct cursor program;
    uint64_t distance_bytes; /* from the current row's code to the wanted address */
    bool has_arrived;
    struct frame_row row;
    struct frame_row initial;
    size_t remembered_count;
    struct frame_row remembered[REMEMBERED_LIMIT];
};

static int32_t checked_offset(struct machine *machine, uint64_t value)
{
    if ((int64_t)value != (int32_t)value)
        cursor_fail(&machine->program);
    return (int32_t)value;
}

static int32_t read_factored(struct machine *machine, bool is_signed)
{
    struct cursor *program = &machine->program;
    const uint64_t factor = is_signed ? cursor_signed_varint(program) : cursor_varint(program);
    return checked_offset(machine, factor * machine->common->data_alignment);
}

/* Those that we do not follow all become one that is never known. */
static uint8_t read_base(struct machine *machine)
{
    return (uint8_t)min_u64(cursor_varint(&machine->program), UNWIND_REGISTERS);
}

static struct value_rule read_expression(struct machine *machine, enum value_kind kind)
{
    const uint64_t size_bytes = cursor_varint(&machine->program);
    const uint8_t *bytes = cursor_bytes(&machine->program, size_bytes);
    if (!bytes || !size_bytes || size_bytes > UINT8_MAX)
        return (struct value_rule){0};
    return (struct value_rule){
        .kind = (uint8_t)kind, .expression = bytes, .expression_bytes = (uint8_t)size_bytes};
}

static void advance(struct machine *machine, uint64_t steps)
{
    const uint64_t step_bytes = steps * machine->common->code_alignment;
    machine->has_arrived = step_bytes > machine->distance_bytes;
    machine->distance_bytes -= step_bytes;
}

/* What follows the register in an instruction that gives one a rule. */
static struct value_rule read_rule(struct machine *machine, uint8_t opcode, uint64_t target)
{
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return (struct value_rule){
            VALUE_SAVED_AT_CFA, .offset = read_factored(machine, opcode != DW_CFA_offset_extended)};
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return (struct value_rule){VALUE_CFA,
                                   .offset = read_factored(machine, opcode != DW_CFA_val_offset)};
    case DW_CFA_register:
        return (struct value_rule){VALUE_REGISTER, .base = read_base(machine)};
    case DW_CFA_expression:
        return read_expression(machine, VALUE_SAVED_AT_ADDRESS);
    case DW_CFA_val_expression:
        return read_expression(machine, VALUE_EXPRESSION);
    case DW_CFA_restore_extended:
        return machine->initial.registers[target < UNWIND_REGISTERS ? target : 0];
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        return (struct value_rule){0};
    default:
        cursor_fail(&machine->program);
        return (struct value_rule){0};
    }
}

static void set_rule(struct machine *machine, uint8_t opcode, uint64_t target)
{
    const struct value_rule rule = read_rule(machine, opcode, target);
    if (target < UNWIND_REGISTERS)
        machine->row.registers[target] = rule;
}

/* False if it is another kind of instruction. */
static bool set_cfa(struct machine *machine, uint8_t opcode)
{
    struct value_rule *cfa = &machine->row.cfa;
    if (opcode == DW_CFA_def_cfa_expression) {
        struct value_rule rule = read_expression(machine, VALUE_EXPRESSION);
        rule.offset = cfa->offset; /* libgcrypt goes back to it, as libgcc allows */
        *cfa = rule;
        return true;
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
        opcode == DW_CFA_def_cfa_register) {
        cfa->kind = VALUE_REGISTER;
        cfa->base = read_base(machine);
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        cfa->offset = checked_offset(machine, cursor_varint(&machine->program));
    else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
        cfa->offset = read_factored(machine, true);
    else
        return opcode == DW_CFA_def_cfa_register;
    return true;
}

static void execute(struct machine *machine, uint8_t opcode)
{
    struct cursor *program = &machine->program;
    const uint8_t operand = opcode & INLINE_OPERAND_MASK;
    switch (opcode == operand ? opcode : opcode - operand) {
    case DW_CFA_nop:
        break;
    case DW_CFA_GNU_args_size:
        cursor_varint(program);
        break;
    case DW_CFA_advance_loc:
        advance(machine, operand);
        break;
    case DW_CFA_advance_loc1:
        advance(machine, cursor_u8(program));
        break;
    case DW_CFA_advance_loc2:
        advance(machine, cursor_u16(program));
        break;
    case DW_CFA_advance_loc4:
        advance(machine, cursor_u32(program));
        break;
    case DW_CFA_offset:
        set_rule(machine, DW_CFA_offset_extended, operand);
        break;
    case DW_CFA_restore:
        set_rule(machine, DW_CFA_restore_extended, operand);
        break;
    case DW_CFA_remember_state:
        if (machine->remembered_count == REMEMBERED_LIMIT)
            cursor_fail(program);
        else
            machine->remembered[machine->remembered_count++] = machine->row;
        break;
    case DW_CFA_restore_state:
        if (!machine->remembered_count)
            cursor_fail(program);
        else
            machine->row = machine->remembered[--machine->remembered_count];
        break;
    default:
        if (!set_cfa(machine, opcode))
            set_rule(machine, opcode, cursor_varint(program));
    }
}

static bool run(struct machine *machine, struct cursor program)
{
    machine->program = cursor_take(&program, min_u64(cursor_left(&program), PROGRAM_LIMIT_BYTES));
    while (cursor_left(&machine->program) && !machine->has_arrived)
        execute(machine, cursor_u8(&machine->program));
    return !machine->program.failed && (machine->has_arrived || !cursor_left(&program));
}

bool frame_program_run(const struct eh_frame_common *common, const struct eh_frame_entry *entry,
                       uint64_t address, struct frame_row *row)
{
    struct machine machine = {common, .distance_bytes = address - entry->address};
    if (common->return_register != UNWIND_IP || !run(&machine, common->program))
        return false;
    machine.initial = machine.row;
    if (!run(&machine, entry->program))
        return false;
    *row = machine.row;
    return row->cfa.kind != VALUE_NONE;
}
