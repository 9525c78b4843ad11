// flags: -Wl,--audit,./auditor
/* A program that asks the loader to run auditor.c. */
#include <unistd.h>

int main(void)
{
    return getpgid(0) < 0;
}
