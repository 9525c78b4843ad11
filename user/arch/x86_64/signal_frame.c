#include "arch/x86_64/signal_frame.h"

#include <cpuid.h>

#define FXSAVE_BYTES 512
#define XSAVE_HEADER_BYTES 64
#define END_MARK_BYTES 4
#define XSAVE_LEAF 0xd
#define FIRST_EXTENDED_PART 2
#define AMX_TILE_DATA 18

uint32_t signal_frame_vector_bytes(void)
{
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0, enabled = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
        return FXSAVE_BYTES;
    __asm__ volatile("xgetbv" : "=a"(enabled), "=d"(edx) : "c"(0));
    uint64_t size_bytes = FXSAVE_BYTES + XSAVE_HEADER_BYTES;
    for (uint32_t part = FIRST_EXTENDED_PART; part < 32; part++)
        if (enabled >> part & 1 && part != AMX_TILE_DATA &&
            __get_cpuid_count(XSAVE_LEAF, part, &eax, &ebx, &ecx, &edx))
            size_bytes = max_u64(size_bytes, (uint64_t)ebx + eax); /* its offset and size */
    return (uint32_t)size_bytes + END_MARK_BYTES;
}
