#include "calls/step_block.h"

static bool is_plain(const struct step *step)
{
    return step->kind <= STEP_INFERRED;
}

void step_blocks_add(struct buffer *blocks, const struct step *steps, size_t count)
{
    while (count) {
        const size_t most = is_plain(steps) ? min_u64(count - 1, BLOCK_WORDS) : 0;
        struct step_block *block =
            (struct step_block *)buffer_room(blocks, sizeof(*block) + most * sizeof(uint64_t));
        block->head = *steps++;
        uint64_t last_ns = block->head.time_ns;
        size_t i = 0;
        for (; i < most && is_plain(&steps[i]); i++) {
            const uint64_t delay_ns = steps[i].time_ns - last_ns;
            if (UNLIKELY(delay_ns > WORD_DELAY_MAX_NS))
                break;
            last_ns = steps[i].time_ns;
            block->words[i] = word_of(steps[i].kind, steps[i].value, delay_ns);
        }
        block->last_ns = last_ns;
        block->count = i;
        blocks->count += sizeof(*block) + i * sizeof(uint64_t);
        steps += i;
        count -= 1 + i;
    }
}
