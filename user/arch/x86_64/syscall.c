#include "arch/x86_64/syscall.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define X32_BIT (UINT32_C(1) << 30)
#define X32_FIRST_OWN_NUMBER 512
#define ERRNO_LIMIT 4095

/* clang-format off */
#define INT(name) {#name, ARG_INT}
#define SIZE(name) {#name, ARG_SIZE}
#define HEX(name) {#name, ARG_HEX}
/* clang-format on */
#define COUNT_ARGS(...) (sizeof((struct syscall_arg[]){__VA_ARGS__}) / sizeof(struct syscall_arg))
#define ENTRY(number, name, ...) [number] = {name, COUNT_ARGS(__VA_ARGS__), {__VA_ARGS__}},

static const struct syscall_info x86_64_calls[] = {
#define BOTH(number_64, number_32, ...) ENTRY(number_64, __VA_ARGS__)
#define ONLY_64 ENTRY
#define ONLY_32(...)
#include "arch/x86_64/syscall_list.inc"
#undef BOTH
#undef ONLY_64
#undef ONLY_32
};

static const struct syscall_info i386_calls[] = {
#define BOTH(number_64, number_32, ...) ENTRY(number_32, __VA_ARGS__)
#define ONLY_64(...)
#define ONLY_32 ENTRY
#include "arch/x86_64/syscall_list.inc"
};

/* The x86-64 calls for which x32 has numbers of its own, as their structures hold pointers. */
static const uint16_t x32_own_calls[] = {
    13,  15,  16,  19,  20,  45,  46,  47,  59,  101, 127, 128, 129, 131, 222, 244, 246, 247,
    273, 274, 278, 279, 295, 296, 297, 299, 307, 310, 311, 54,  55,  206, 209, 322, 327, 328};

/* By number. Not every C library can name them. */
static const char *const error_names[] = {NULL,
                                          "EPERM",
                                          "ENOENT",
                                          "ESRCH",
                                          "EINTR",
                                          "EIO",
                                          "ENXIO",
                                          "E2BIG",
                                          "ENOEXEC",
                                          "EBADF",
                                          "ECHILD",
                                          "EAGAIN",
                                          "ENOMEM",
                                          "EACCES",
                                          "EFAULT",
                                          "ENOTBLK",
                                          "EBUSY",
                                          "EEXIST",
                                          "EXDEV",
                                          "ENODEV",
                                          "ENOTDIR",
                                          "EISDIR",
                                          "EINVAL",
                                          "ENFILE",
                                          "EMFILE",
                                          "ENOTTY",
                                          "ETXTBSY",
                                          "EFBIG",
                                          "ENOSPC",
                                          "ESPIPE",
                                          "EROFS",
                                          "EMLINK",
                                          "EPIPE",
                                          "EDOM",
                                          "ERANGE",
                                          "EDEADLK",
                                          "ENAMETOOLONG",
                                          "ENOLCK",
                                          "ENOSYS",
                                          "ENOTEMPTY",
                                          "ELOOP",
                                          NULL,
                                          "ENOMSG",
                                          "EIDRM",
                                          "ECHRNG",
                                          "EL2NSYNC",
                                          "EL3HLT",
                                          "EL3RST",
                                          "ELNRNG",
                                          "EUNATCH",
                                          "ENOCSI",
                                          "EL2HLT",
                                          "EBADE",
                                          "EBADR",
                                          "EXFULL",
                                          "ENOANO",
                                          "EBADRQC",
                                          "EBADSLT",
                                          NULL,
                                          "EBFONT",
                                          "ENOSTR",
                                          "ENODATA",
                                          "ETIME",
                                          "ENOSR",
                                          "ENONET",
                                          "ENOPKG",
                                          "EREMOTE",
                                          "ENOLINK",
                                          "EADV",
                                          "ESRMNT",
                                          "ECOMM",
                                          "EPROTO",
                                          "EMULTIHOP",
                                          "EDOTDOT",
                                          "EBADMSG",
                                          "EOVERFLOW",
                                          "ENOTUNIQ",
                                          "EBADFD",
                                          "EREMCHG",
                                          "ELIBACC",
                                          "ELIBBAD",
                                          "ELIBSCN",
                                          "ELIBMAX",
                                          "ELIBEXEC",
                                          "EILSEQ",
                                          "ERESTART",
                                          "ESTRPIPE",
                                          "EUSERS",
                                          "ENOTSOCK",
                                          "EDESTADDRREQ",
                                          "EMSGSIZE",
                                          "EPROTOTYPE",
                                          "ENOPROTOOPT",
                                          "EPROTONOSUPPORT",
                                          "ESOCKTNOSUPPORT",
                                          "EOPNOTSUPP",
                                          "EPFNOSUPPORT",
                                          "EAFNOSUPPORT",
                                          "EADDRINUSE",
                                          "EADDRNOTAVAIL",
                                          "ENETDOWN",
                                          "ENETUNREACH",
                                          "ENETRESET",
                                          "ECONNABORTED",
                                          "ECONNRESET",
                                          "ENOBUFS",
                                          "EISCONN",
                                          "ENOTCONN",
                                          "ESHUTDOWN",
                                          "ETOOMANYREFS",
                                          "ETIMEDOUT",
                                          "ECONNREFUSED",
                                          "EHOSTDOWN",
                                          "EHOSTUNREACH",
                                          "EALREADY",
                                          "EINPROGRESS",
                                          "ESTALE",
                                          "EUCLEAN",
                                          "ENOTNAM",
                                          "ENAVAIL",
                                          "EISNAM",
                                          "EREMOTEIO",
                                          "EDQUOT",
                                          "ENOMEDIUM",
                                          "EMEDIUMTYPE",
                                          "ECANCELED",
                                          "ENOKEY",
                                          "EKEYEXPIRED",
                                          "EKEYREVOKED",
                                          "EKEYREJECTED",
                                          "EOWNERDEAD",
                                          "ENOTRECOVERABLE",
                                          "ERFKILL",
                                          "EHWPOISON"};

static uint32_t x32_to_x86_64(uint32_t number)
{
    const uint32_t own = number - X32_FIRST_OWN_NUMBER;
    return own < ARRAY_SIZE(x32_own_calls) ? x32_own_calls[own] : number;
}

const struct syscall_info *syscall_info(enum syscall_abi abi, uint32_t number)
{
    if (abi == ABI_X86_64 && (number & X32_BIT))
        number = x32_to_x86_64(number & ~X32_BIT);
    const struct syscall_info *info = NULL;
    if (abi == ABI_X86_64 && number < ARRAY_SIZE(x86_64_calls))
        info = &x86_64_calls[number];
    else if (abi == ABI_I386 && number < ARRAY_SIZE(i386_calls))
        info = &i386_calls[number];
    return info && info->name ? info : NULL;
}

const char *syscall_name(enum syscall_abi abi, uint32_t number, char scratch[SYSCALL_NAME_BYTES])
{
    const struct syscall_info *info = syscall_info(abi, number);
    if (info)
        return info->name;
    snprintf(scratch, SYSCALL_NAME_BYTES, "syscall_%" PRIu32, number);
    return scratch;
}

int32_t syscall_number(enum syscall_abi abi, const char *name)
{
    const uint64_t count = max_u64(ARRAY_SIZE(x86_64_calls), ARRAY_SIZE(i386_calls));
    for (uint32_t number = 0; number < count; number++) {
        const struct syscall_info *info = syscall_info(abi, number);
        if (info && strcmp(info->name, name) == 0)
            return (int32_t)number;
    }
    return -1;
}

const char *syscall_error_name(int64_t result)
{
    if (result >= 0 || result < -ERRNO_LIMIT)
        return NULL;
    const size_t code = (size_t)-result;
    switch (code) {
    case 512: /* ERESTARTSYS */
    case 513: /* ERESTARTNOINTR */
    case 514: /* ERESTARTNOHAND */
    case 516: /* ERESTART_RESTARTBLOCK */
        return "interrupted";
    case 524: /* meant to stay inside the kernel, but BPF and drivers return it */
        return "ENOTSUPP";
    default:
        return code < ARRAY_SIZE(error_names) && error_names[code] ? error_names[code] : "error";
    }
}
