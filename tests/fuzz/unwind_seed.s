# One of each kind of unwind rule and symbol, for the seed of the unwind target.
        .text
        .globl  framed
        .type   framed, @function
framed: .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register rbp
        call    elsewhere@PLT
        .cfi_register rbx, r12
        ret
        .cfi_endproc
        .size   framed, . - framed

        .type   framed.cold, @function
framed.cold:
        .cfi_startproc
        .cfi_personality 0x1b, framed.cold
        .cfi_lsda 0x1b, framed.cold
        # The CFA is *(rsp + 8), and rbx is ((CFA + 3) & 15) << 1.
        .cfi_escape 0x0f, 3, 0x77, 8, 0x06
        .cfi_escape 0x16, 3, 6, 0x23, 3, 0x3f, 0x1a, 0x31, 0x24
        nop
        .cfi_endproc
        .size   framed.cold, . - framed.cold

handler_return:
        .cfi_startproc
        .cfi_signal_frame
        # rip is at rsp + 16.
        .cfi_escape 0x10, 16, 2, 0x77, 16
        syscall
        .cfi_endproc

entry:  .cfi_startproc
        .cfi_undefined rip
        nop
        .cfi_endproc
without_rules:
        ret

    .section .note.stapsdt, "", @note
    .long 8, 36, 3
    .asciz "stapsdt"
    .quad 0, 0, 0
    .asciz "shop", "start", ""
