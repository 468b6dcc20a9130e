// The init of an app's pid namespace, as a whole ELF file in read-only data.
//
// An app may open /proc/1/fd/1, so its init must be open to it, and a fork of
// podinit would then show it every other app's secrets. podinit's own binary may
// need shared libraries, and would cost each app a megabyte. This program waits
// for a signal, writes its number to descriptor 3, and waits again. It is started
// with all signals blocked and SIGCHLD ignored, so the kernel reaps its orphans.
#include <sys/syscall.h>

#define BASE 0x400000
#define SIGNAL_PIPE 3

#if defined(__x86_64__)
#define MACHINE 62
#elif defined(__aarch64__)
#define MACHINE 183
#else
#error "the app's init is not written for this processor"
#endif

	.section .rodata
	.balign 8
	.globl spawn_app_init, spawn_app_init_size
spawn_app_init:
.Lfile:
	.byte 0x7f, 'E', 'L', 'F', 2, 1, 1, 0 // 64 bits, little-endian, version 1
	.quad 0
	.short 2, MACHINE                     // an executable
	.long 1
	.quad BASE + (.Lentry - .Lfile)
	.quad .Lsegment - .Lfile, 0           // where the program headers are; there are no sections
	.long 0
	.short 64, 56, 1, 0, 0, 0             // the two header sizes, and one program header
.Lsegment:
	.long 1, 5                            // PT_LOAD, readable and executable
	.quad 0, BASE, BASE
	.quad .Lend - .Lfile, .Lend - .Lfile
	.quad 0x10000

.Lentry:
#if defined(__x86_64__)
	push $-1                              // the set of all signals
.Lwait:
	mov %rsp, %rdi
	xor %esi, %esi
	xor %edx, %edx
	mov $8, %r10d
	mov $SYS_rt_sigtimedwait, %eax
	syscall
	test %eax, %eax
	js .Lwait
	lea -8(%rsp), %rsi
	mov %al, (%rsi)
	mov $SIGNAL_PIPE, %edi
	mov $1, %edx
	mov $SYS_write, %eax
	syscall
	jmp .Lwait
#else
	mov x0, #-1                           // the set of all signals
	str x0, [sp, #-16]!
.Lwait:
	mov x0, sp
	mov x1, #0
	mov x2, #0
	mov x3, #8
	mov x8, #SYS_rt_sigtimedwait
	svc #0
	tbnz x0, #63, .Lwait
	add x1, sp, #8
	strb w0, [x1]
	mov x0, #SIGNAL_PIPE
	mov x2, #1
	mov x8, #SYS_write
	svc #0
	b .Lwait
#endif
.Lend:

	.balign 4
spawn_app_init_size:
	.long .Lend - .Lfile

	.section .note.GNU-stack, "", %progbits
