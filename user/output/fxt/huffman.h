/* Huffman codes for word_deflate: canonical, at most 15 bits, and with the first bit lowest. */
#pragma once

#include "base/util.h"

#define HUFFMAN_MAX_SYMBOLS 288

struct huffman_code {
    uint32_t bits;
    uint32_t width; /* 0 for a symbol that has no code */
};

/* Gives a complete code, for which it may add to the symbols that occur. `count` is at least 2. */
void huffman_build(const uint32_t *occurrences, size_t count, struct huffman_code *codes);
uint32_t huffman_reverse(uint32_t bits, uint32_t width);
