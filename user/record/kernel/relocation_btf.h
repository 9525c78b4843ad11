/*
 * The few kernel types that CO-RE needs for one BPF object, as a BTF file of their own.
 *
 * libbpf goes through all of the kernel's 100,000 types for each type that a program reads, which
 * takes 60 ms for each load. The copy's types have other ids, and its pointers are to void, so the
 * programs must not use bpf_core_type_id_kernel or bpf_core_type_matches.
 */
#pragma once

struct btf;

/* A descriptor of the file, which the caller closes; or a negative errno. */
int relocation_btf_open(const struct btf *kernel, const struct btf *object);
