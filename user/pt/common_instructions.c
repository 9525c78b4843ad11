/*
 * The tables follow the opcode maps of Intel's manual, volume 2, appendix A. They hold only opcodes
 * whose length and validity need no more than one prefix, REX and the ModRM byte.
 *
 *   .  left to Zydis              n  the opcode alone         m  ModRM
 *   b  an immediate byte          z  one of 16 or 32 bits     v  one of 16, 32 or 64 bits
 *   B  ModRM and b                Z  ModRM and z              l  ModRM that names memory
 *   p  m, but not after F2 or F3  q  m, but not after F2      g  ModRM selects the instruction
 *   c  a short condition          C  a near condition         r  a return
 *   j  a short jump               J  a near jump              K  a near call
 */
#include "pt/common_instructions.h"

#include <string.h>

#define OPERAND_SIZE_PREFIX 0x66
#define REPNE_PREFIX 0xf2
#define ESCAPE 0x0f
#define REX_W 0x08

/* clang-format off */
static const char ONE_BYTE_FORMS[] =
    "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.."  /* 00 */
    "................" "nnnnnnnnnnnnnnnn" "...m....zZbB...." "cccccccccccccccc"  /* 40 */
    "BZ.Bmmmmmmmm.l.." "nnnnnnnnnn......" "....nnnnbznnnnnn" "bbbbbbbbvvvvvvvv"  /* 80 */
    "BB.r..gg.n......" "mmmm............" "........KJ.j...." "......gg.......g"; /* c0 */
static const char ESCAPED_FORMS[] =
    "................" "mm..pp........mm" "........ppm.mmpp" "................"  /* 00 */
    "mmmmmmmmmmmmmmmm" ".m..ppppmmm.mmmm" "pppppppppppp..pq" "B...ppp.......qq"  /* 40 */
    "CCCCCCCCCCCCCCCC" "mmmmmmmmmmmmmmmm" "...mBm.....mBm.m" "mm.m..mm...mmmmm"  /* 80 */
    "mmB.....nnnnnnnn" ".ppppp..pppppppp" "pppppp..pppppppp" ".pppppp.ppppppp."; /* c0 */
/* clang-format on */

static const struct pt_instruction UNCOMMON = {.flow = FLOW_INVALID};

/* Beside the three that matter: the segments, which also serve as hints and as notrack. */
static bool is_prefix(uint8_t byte)
{
    return (byte & 0xfe) == REPNE_PREFIX || (uint8_t)(byte - 0x64) <= 2 || (byte | 0x10) == 0x3e;
}

/* With its SIB byte and displacement. */
static size_t modrm_bytes(const uint8_t *modrm)
{
    static const uint8_t DISPLACEMENT_BYTES[] = {0, 1, 4, 0};
    const uint8_t mod = *modrm >> 6;
    const size_t has_sib = (mod != 3) & ((*modrm & 7) == 4);
    const size_t has_no_base = (mod == 0) & ((modrm[has_sib] & 7) == 5);
    return 1 + has_sib + DISPLACEMENT_BYTES[mod] + 4 * has_no_base;
}

static struct pt_instruction relative(enum flow_kind flow, const uint8_t *operand, uint64_t ip,
                                      bool is_short)
{
    int32_t near;
    memcpy(&near, operand, sizeof(near));
    const uint64_t next_ip = ip + (is_short ? 1 : sizeof(near));
    return (struct pt_instruction){flow, next_ip,
                                   next_ip + (uint64_t)(is_short ? (int8_t)*operand : near)};
}

/* The form of a `g`, or one of two more: an indirect call, i, and an indirect jump, I. */
static char form_in_group(uint8_t opcode, uint8_t modrm)
{
    const uint8_t member = modrm >> 3 & 7;
    switch (opcode) {
    case 0xc6:
        return "B......."[member];
    case 0xc7:
        return "Z......."[member];
    case 0xf6:
        return "B.mmmmmm"[member];
    case 0xf7:
        return "Z.mmmmmm"[member];
    default:
        return "mmi.I.m."[member];
    }
}

static struct pt_instruction plain(uint64_t next_ip)
{
    return (struct pt_instruction){.flow = FLOW_NEXT, .next_ip = next_ip};
}

struct pt_instruction common_instruction_read(const uint8_t *code, uint64_t ip)
{
    const uint8_t *at = code;
    const uint8_t prefix = is_prefix(*at) ? *at++ : 0;
    const bool has_rex = *at >> 4 == 4;
    const bool is_wide = has_rex & !!(*at & REX_W);
    at += has_rex;
    const bool is_escaped = *at == ESCAPE;
    at += is_escaped;
    const uint8_t opcode = *at++;
    char form = (is_escaped ? ESCAPED_FORMS : ONE_BYTE_FORMS)[opcode];
    if (form == 'g')
        form = form_in_group(opcode, *at);

    const uint64_t operands_ip = ip + (uint64_t)(at - code);
    const uint64_t modrm_end_ip = operands_ip + modrm_bytes(at);
    const bool is_narrow = prefix == OPERAND_SIZE_PREFIX;
    const size_t immediate_bytes = is_narrow && !is_wide ? 2 : 4;
    if (form == 'm')
        return plain(modrm_end_ip);
    switch (form) {
    case 'n':
        return plain(operands_ip);
    case 'b':
        return plain(operands_ip + 1);
    case 'z':
        return plain(operands_ip + immediate_bytes);
    case 'v':
        return plain(operands_ip + (is_wide ? 8 : immediate_bytes));
    case 'B':
        return plain(modrm_end_ip + 1);
    case 'Z':
        return plain(modrm_end_ip + immediate_bytes);
    case 'l':
        return *at >> 6 == 3 ? UNCOMMON : plain(modrm_end_ip);
    case 'p':
        return prefix >= REPNE_PREFIX ? UNCOMMON : plain(modrm_end_ip);
    case 'q':
        return prefix == REPNE_PREFIX ? UNCOMMON : plain(modrm_end_ip);
    case 'c':
    case 'C':
        return is_narrow ? UNCOMMON : relative(FLOW_CONDITION, at, operands_ip, form == 'c');
    case 'j':
    case 'J':
        return is_narrow ? UNCOMMON : relative(FLOW_JUMP, at, operands_ip, form == 'j');
    case 'K':
        return is_narrow ? UNCOMMON : relative(FLOW_CALL, at, operands_ip, false);
    case 'r':
        return (struct pt_instruction){.flow = FLOW_RETURN, .next_ip = operands_ip};
    case 'i':
        return (struct pt_instruction){.flow = FLOW_INDIRECT_CALL, .next_ip = modrm_end_ip};
    case 'I':
        return (struct pt_instruction){.flow = FLOW_INDIRECT_JUMP, .next_ip = modrm_end_ip};
    default:
        return UNCOMMON;
    }
}
