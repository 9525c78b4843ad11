/* Takes out of PT whatever may tell of other code than one range's. */
#pragma once

#include "base/util.h"

/*
 * Turns into padding: the bytes before the first PSB; those from an address outside the range, or
 * after a bad packet's opcode, up to the next PSB; and the packets that hold physical addresses.
 * Gives the number of addresses outside the range that it met.
 */
uint64_t pt_redact(uint8_t *bytes, size_t size_bytes, uint64_t code_start, uint64_t code_bytes);
