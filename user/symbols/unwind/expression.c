#include "symbols/unwind/expression.h"

#include <dwarf.h>

#define DEPTH_LIMIT 16

/* From DW_OP_const1u on they come in pairs, unsigned and signed: of 1, 2, 4, 8 and any bytes. */
static uint64_t read_constant(struct cursor *expression, uint8_t atom)
{
    const bool is_signed = (atom - DW_OP_const1u) % 2;
    if (atom >= DW_OP_constu)
        return is_signed ? cursor_signed_varint(expression) : cursor_varint(expression);
    const uint32_t size_bytes = 1U << (atom - DW_OP_const1u) / 2;
    uint64_t value = 0;
    cursor_copy(expression, &value, size_bytes);
    const uint64_t sign = (uint64_t)is_signed << (8 * size_bytes - 1);
    return (value ^ sign) - sign;
}

/* The operations that take nothing from the stack and push one value. */
static bool operand(const struct unwind_state *state, struct cursor *expression, uint8_t atom,
                    uint64_t *value)
{
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *value = (uint64_t)atom - DW_OP_lit0;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        *value = read_constant(expression, atom);
    } else if ((atom >= DW_OP_breg0 && atom <= DW_OP_breg31) || atom == DW_OP_bregx) {
        const uint64_t number =
            atom == DW_OP_bregx ? cursor_varint(expression) : (uint64_t)atom - DW_OP_breg0;
        if (!unwind_read_register(state, number, value))
            return false;
        *value += cursor_signed_varint(expression);
    } else {
        return false;
    }
    return true;
}

static bool compare(uint8_t atom, int64_t a, int64_t b, uint64_t *result)
{
    *result = (a < b && (atom == DW_OP_lt || atom == DW_OP_le || atom == DW_OP_ne)) ||
              (a > b && (atom == DW_OP_gt || atom == DW_OP_ge || atom == DW_OP_ne)) ||
              (a == b && (atom == DW_OP_eq || atom == DW_OP_le || atom == DW_OP_ge));
    return atom >= DW_OP_eq && atom <= DW_OP_ne;
}

/* Leaves the result in `a`. */
static bool combine(uint8_t atom, uint64_t *a, uint64_t b)
{
    switch (atom) {
    case DW_OP_plus:
        *a += b;
        return true;
    case DW_OP_minus:
        *a -= b;
        return true;
    case DW_OP_mul:
        *a *= b;
        return true;
    case DW_OP_and:
        *a &= b;
        return true;
    case DW_OP_or:
        *a |= b;
        return true;
    case DW_OP_shl:
        *a = b < 64 ? *a << b : 0;
        return true;
    case DW_OP_shr:
        *a = b < 64 ? *a >> b : 0;
        return true;
    default:
        return compare(atom, (int64_t)*a, (int64_t)b, a);
    }
}

bool unwind_evaluate(struct unwind_state *state, struct cursor expression, uint64_t *value)
{
    uint64_t stack[DEPTH_LIMIT] = {state->cfa}; /* which a register's rule may start from */
    size_t depth = 1;
    while (cursor_left(&expression)) {
        const uint8_t atom = cursor_u8(&expression);
        if (depth < DEPTH_LIMIT && operand(state, &expression, atom, &stack[depth])) {
            depth++;
            continue;
        }
        if (!depth)
            return false;
        uint64_t *top = &stack[depth - 1];
        if (atom == DW_OP_plus_uconst) {
            *top += cursor_varint(&expression);
        } else if (atom == DW_OP_deref) {
            if (!unwind_read_stack(state, *top, top))
                return false;
        } else if (atom == DW_OP_drop || (depth > 1 && combine(atom, top - 1, *top))) {
            depth--;
        } else {
            return false;
        }
    }
    if (depth)
        *value = stack[depth - 1];
    return depth > 0 && !expression.failed;
}
