// flags: -static
/* Needs no other file, and so runs in an empty root. */
#include "selftests/workloads/workload.h"

#define CALLS 100
#define NAPS 5

static VISIBLE void doze(void)
{
    for (int i = 0; i < NAPS; i++)
        sleep_ns(20 * MS);
}

int main(void)
{
    for (int i = 0; i < CALLS; i++)
        syscall(SYS_getppid);
    doze();
    fact("calls", CALLS);
    return 0;
}
