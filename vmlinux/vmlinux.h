/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The few kernel types that the BPF programs read. CO-RE finds each member by name when they are
 * loaded, so order and gaps do not matter, and building needs no BTF. A suffix after "___" names
 * another shape of the same kernel type.
 */
#pragma once

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;
#define true 1
#define false 0

enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
    BPF_MAP_TYPE_RINGBUF = 27,
};

enum bpf_func_id {
    BPF_FUNC_snprintf = 165,
    BPF_FUNC_task_pt_regs = 175,
};

enum cgroup_subsys_id {
    freezer_cgrp_id,
    pids_cgrp_id,
    cpu_cgrp_id,
    io_cgrp_id,
    memory_cgrp_id,
};

enum req_flag_bits {
    __REQ_PREFLUSH,
};

#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_RB_AVAIL_DATA 0
#define BPF_F_MMAPABLE (1U << 10)
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000 /* on a spinlock, under PREEMPT_RT */
#define TASK_FROZEN 0x8000      /* from Linux 6.1 */
#define KERNEL_STACK_BYTES 16384
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_WQ_WORKER 0x20
#define PF_MEMALLOC 0x800
#define PF_FROZEN 0x00010000 /* before Linux 6.1 */
#define PF_KTHREAD 0x00200000
#define SIGNAL_GROUP_EXIT 0x4
#define VM_MAYSHARE 0x80
#define TS_COMPAT 0x2
/* The flag has had both bits. Neither has had another meaning since Linux 5.10. */
#define TIF_NEED_FPU_LOAD_BITS (1UL << 14 | 1UL << 19)
#define USER_CS_64 0x33
#define MAX_PID_NS_LEVEL 32
#define MINORBITS 20
#define REQ_OP_MASK 0xff
#define REQ_OP_WRITE 1
#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000
#define TCP_LISTEN 10
#define LOOPBACK4_IPV6_BE 0x0600007f /* stands for the IPv4 address of a peer that has none */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, cs, flags, sp, ss;
};

struct hrtimer {
    __u8 is_soft;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_info {
    unsigned long flags;
    __u32 status;
    __u32 cpu;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct address_space___mapped {
    struct rb_root_cached i_mmap;
};

struct vm_area_struct {
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
    struct file *vm_file;
    struct {
        struct rb_node rb;
    } shared;
};

struct uprobe_task {
    unsigned long vaddr;
    void *active_uprobe;
    unsigned long xol_vaddr;
};

struct mm_struct {
    struct task_struct *owner;
    struct uprobes_state uprobes_state;
    unsigned long start_code;
    unsigned long start_stack;
    unsigned long arg_start;
    unsigned long arg_end;
};

struct thread_struct {
    unsigned long fsbase;
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id; /* 0 for cgroup v2 */
};

struct list_head {
    struct list_head *next;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
    int level;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
};

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};

/* Of cgroup v1. It begins with its cgroup_subsys_state. */
struct freezer {
    unsigned int state;
};

typedef struct {
    __s64 counter;
} atomic_long_t;

struct page_counter {
    atomic_long_t usage;
    unsigned long high;
    unsigned long max;
};

struct mem_cgroup {
    struct cgroup_subsys_state css;
    struct page_counter memory;
    struct page_counter memsw;
};

struct cfs_bandwidth {
    __s64 period;
    __u64 quota;
};

struct task_group {
    struct cgroup_subsys_state css;
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct rq {
    __u64 clock;
    __u64 clock_task;
    __u64 clock_pelt;
    unsigned long lost_idle_time;
    __u64 prev_steal_time_rq;
};

struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    int throttled; /* a bit field in newer kernels */
    int throttle_count;
    __u64 throttled_clock_pelt;
    __u64 throttled_clock_pelt_time;
    __u64 throttled_clock_self;
    __u64 throttled_clock_self_time;
};

/* Before Linux 5.19. */
struct cfs_rq___old {
    __u64 throttled_clock_task;
    __u64 throttled_clock_task_time;
};

struct sched_entity {
    struct sched_entity *parent;
    struct cfs_rq *cfs_rq;
    __u64 nr_migrations;
};

struct sched_info {
    __u64 run_delay;
    __u64 last_arrival;
    __u64 last_queued;
};

struct qstr {
    const unsigned char *name;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct hlist_node d_alias;
};

struct dentry___old {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct address_space *f_mapping;
    void *private_data;
    struct path f_path;
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
    struct address_space *i_mapping;
    struct hlist_head i_dentry;
    __u32 i_generation;
};

struct address_space {
    struct inode *host;
};

struct page {
    struct address_space *mapping;
};

struct gendisk {
    int major;
    int first_minor;
    char disk_name[32];
};

struct block_device {
    struct gendisk *bd_disk;
};

struct bio_vec {
    struct page *bv_page;
};

struct bvec_iter {
    unsigned int bi_size;
};

struct bio {
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct bvec_iter bi_iter;
    struct blkcg_gq *bi_blkg;
    struct bio_vec *bi_io_vec;
};

/* Before Linux 5.12. */
struct bio___old {
    struct gendisk *bi_disk;
};

struct request {
    unsigned int __data_len;
    struct bio *bio;
};

struct request_queue {
    struct gendisk *disk;
    struct throtl_data *td;
};

struct blkcg {
    struct cgroup_subsys_state css;
    struct hlist_head blkg_list;
};

struct blkcg_gq {
    struct hlist_node blkcg_node;
    struct blkcg *blkcg;
    struct blkg_policy_data *pd[1];
};

struct blkg_policy_data {
    struct blkcg_gq *blkg;
};

struct throtl_service_queue {
    struct throtl_service_queue *parent_sq;
};

struct work_struct {
    void *func;
};

struct throtl_data {
    struct request_queue *queue;
    struct work_struct dispatch_work;
};

struct throtl_grp {
    struct blkg_policy_data pd;
    struct throtl_data *td;
    struct throtl_service_queue service_queue;
    __u64 bps[2];
    unsigned int iops[2];
    __s64 bytes_disp[2];
    int io_disp[2];
};

struct worker {
    struct work_struct *current_work;
    void *current_func;
    void *last_func;
    char desc[24]; /* its workqueue's name, unless the work has set another */
};

struct kthread {
    void *data;
};

struct device {
    __u32 devt;
};

struct backing_dev_info {
    struct device *owner;
};

struct bdi_writeback {
    struct backing_dev_info *bdi;
    struct cgroup_subsys_state *memcg_css;
};

struct dirty_throttle_control {
    struct dirty_throttle_control *gdtc;
    unsigned long dirty;
    unsigned long thresh;
    unsigned long bg_thresh;
    unsigned long wb_thresh;
};

struct in6_addr {
    union {
        __be32 u6_addr32[4];
    } in6_u;
};

struct sock_common {
    __be32 skc_daddr;
    __be32 skc_rcv_saddr;
    __be16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    volatile unsigned char skc_state;
    struct in6_addr skc_v6_daddr;
    struct in6_addr skc_v6_rcv_saddr;
};

struct sk_buff {
    unsigned int len;
    unsigned char *data;
};

struct sk_buff_head {
    __u32 qlen;
};

struct socket {
    struct file *file;
    struct sock *sk;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    __u16 sk_type;
    __u32 sk_ack_backlog;
    __u32 sk_max_ack_backlog;
    struct socket *sk_socket;
};

struct proto_ops {
    void *sendpage;
};

struct tcp_sock {
    __u32 copied_seq;
    __u32 rcv_nxt;
};

typedef struct {
    int counter;
} atomic_t;

struct refcount_struct {
    atomic_t refs;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    struct refcount_struct refcnt;
    int len;
    struct sockaddr_un name[0];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct irqaction {
    const char *name;
};

struct signal_struct {
    struct {
        int counter;
    } live;
    unsigned int flags;
    int group_exit_code;
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct task_io_accounting {
    __u64 syscr;
    __u64 syscw;
};

struct page_frag {
    __u32 offset;
};

struct cpumask;

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int saved_state;
    unsigned int flags;
    int on_cpu; /* one byte in newer kernels */
    int prio;
    unsigned int in_iowait : 1;
    unsigned int frozen : 1;
    unsigned int in_memstall : 1;
    int pid;
    int tgid;
    __u64 start_time;
    __u64 self_exec_id;
    struct task_struct *group_leader;
    struct task_struct *parent;
    struct css_set *cgroups;
    struct sched_info sched_info;
    struct pid *thread_pid;
    char comm[16];
    unsigned int policy;
    bool throttled;
    struct sched_entity se;
    struct task_group *sched_task_group;
    const struct cpumask *cpus_ptr;
    struct files_struct *files;
    struct signal_struct *signal;
    struct task_io_accounting ioac;
    struct page_frag task_frag;
    void *stack;
    void *worker_private;
    struct mm_struct *mm;
    struct uprobe_task *utask;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

/* Before Linux 5.14, 5.16 and 5.17. */
struct task_struct___old {
    long state;
    unsigned int cpu;
    int *set_child_tid; /* a kernel thread's struct kthread */
};

struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop
