# A library with a table as Go 1.26 writes it, for the unit tests and as the fuzzer's seed.
	.text
text:
top:	.fill 16, 1, 0x90
handle:	.fill 32, 1, 0x90
leaf:	.fill 16, 1, 0x90
switch:	mov %fs:-8, %rax
	.fill 23, 1, 0x90
text_end:
	.fill 96, 1, 0xcc

	.section .gopclntab, "a"
	.balign 8
header:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 4, 2, 0
	.quad names - header, units - header, files - header, values - header, list - header
names:	.asciz "runtime.goexit"
n_handle: .asciz "main.handle"
n_leaf:	.asciz "main.leaf"
n_switch: .asciz "runtime.systemstack"
n_outer: .asciz "main.check"
n_inner: .asciz "strings.Index"
	.balign 4
units:	.long 0, library - files
files:	.asciz "/src/main.go"
library: .asciz "/go/strings.go"
# Each pair is twice the rise of the value, or one less than twice its fall, and the bytes of code.
values:	.byte 0
zero:	.byte 2, 32, 0
frame:	.byte 2, 4, 48, 27, 47, 1, 0		# 0, from 4 on 24, and 0 at the end
in_file: .byte 2, 12, 2, 4, 1, 16, 0		# file 1 from 12 to 16
line:	.byte 22, 32, 0				# 10
in_call: .byte 0, 8, 2, 4, 2, 4, 3, 16, 0	# none, from 8 on call 0, from 12 to 16 call 1
	.balign 4
list:	.long top - text, r_top - list, handle - text, r_handle - list
	.long leaf - text, r_leaf - list, switch - text, r_switch - list, text_end - text, 0

.macro record code, name, sizes, file, flags, tables=0, data=0
	.long \code - text, \name - names, 0, 0, \sizes - values, \file - values, line - values
	.long \tables, 0, 10
	.byte 0, \flags, 0, \data
.endm
r_top:	record top, names, zero, zero, 1
r_leaf:	record leaf, n_leaf, zero, zero, 0
r_switch: record switch, n_switch, zero, zero, 2
r_handle: record handle, n_handle, frame, in_file, 0, 3, 4
	.long 0, 0, in_call - values
	.long -1, -1, -1, 0
# Each inlined call: its name, where in the function it was made, and its first line.
calls:	.long 0, n_outer - names, 4, 20
	.long 0, n_inner - names, 8, 30

	.section .go.module, "aw"
	.quad header
	.fill 21, 8, 0
	.quad text
	.fill 17, 8, 0
	.quad calls
