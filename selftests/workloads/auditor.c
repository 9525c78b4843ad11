// flags: -shared -fPIC
/* A library that the loader runs even when it only lists. It adds its uid to the file "uids". */
#include <link.h>
#include <stdio.h>
#include <unistd.h>

unsigned int la_version(unsigned int version)
{
    FILE *file = fopen("uids", "ae");
    if (file) {
        fprintf(file, "%u\n", geteuid());
        fclose(file);
    }
    return version;
}
