#include "output/fxt/huffman.h"

#include <stdlib.h>

#define MAX_WIDTH 15
#define SYMBOL_BITS 16

uint32_t huffman_reverse(uint32_t bits, uint32_t width)
{
    uint32_t reversed = 0;
    for (; width--; bits >>= 1)
        reversed = reversed << 1 | (bits & 1);
    return reversed;
}

/*
 * Each of the sorted `leaves` is its weight above its symbol, and weighs at least `least`. Inner
 * nodes are made in order of weight, so two queues stand in for a heap. False if it gets too deep.
 */
static bool find_widths(const uint64_t *leaves, size_t count, uint64_t least,
                        struct huffman_code *codes)
{
    uint64_t weights[2 * HUFFMAN_MAX_SYMBOLS] = {0};
    size_t parents[2 * HUFFMAN_MAX_SYMBOLS] = {0};
    uint32_t depths[2 * HUFFMAN_MAX_SYMBOLS] = {0};
    for (size_t i = 0; i < count; i++)
        weights[i] = max_u64(leaves[i] >> SYMBOL_BITS, least);
    for (size_t made = count, leaf = 0, inner = count; made < 2 * count - 1; made++) {
        for (int children = 0; children < 2; children++) {
            const bool takes_leaf =
                leaf < count && (inner == made || weights[leaf] <= weights[inner]);
            const size_t child = takes_leaf ? leaf++ : inner++;
            parents[child] = made;
            weights[made] += weights[child];
        }
    }
    for (size_t i = 2 * count - 2; i--;)
        if ((depths[i] = depths[parents[i]] + 1) > MAX_WIDTH)
            return false;
    for (size_t i = 0; i < count; i++)
        codes[(uint16_t)leaves[i]].width = depths[i];
    return true;
}

void huffman_build(const uint32_t *occurrences, size_t count, struct huffman_code *codes)
{
    uint64_t leaves[HUFFMAN_MAX_SYMBOLS];
    size_t leaf_count = 0;
    for (size_t symbol = 0; symbol < count; symbol++) {
        codes[symbol] = (struct huffman_code){0};
        if (occurrences[symbol] || symbol < 2)
            leaves[leaf_count++] = (uint64_t)occurrences[symbol] << SYMBOL_BITS | symbol;
    }
    qsort(leaves, leaf_count, sizeof(*leaves), compare_u64_items);
    /* Making rare symbols less rare flattens the tree. */
    for (uint64_t least = 1; !find_widths(leaves, leaf_count, least, codes);)
        least *= 4;

    uint32_t next = 0;
    for (uint32_t width = 1; width <= MAX_WIDTH; width++, next <<= 1)
        for (size_t symbol = 0; symbol < count; symbol++)
            if (codes[symbol].width == width)
                codes[symbol].bits = huffman_reverse(next++, width);
}
