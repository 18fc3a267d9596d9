#include "textflag.h"

// func Prefetch(b []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), CX
	ADDQ AX, CX

line:
	PREFETCHT1 (AX)
	ADDQ       $64, AX
	CMPQ       AX, CX
	JB         line
	RET

// func Relax()
TEXT ·Relax(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func vectorCopy(dst, src *byte, n int)
// n is 256 at least. The first 32 and the last 128 bytes are copied unaligned, and
// overlap the aligned blocks between them.
TEXT ·vectorCopy(SB), NOSPLIT, $0-24
	MOVQ    dst+0(FP), DI
	MOVQ    src+8(FP), SI
	MOVQ    n+16(FP), CX
	LEAQ    -128(SI)(CX*1), R8
	LEAQ    -128(DI)(CX*1), R9
	VMOVDQU (SI), Y0
	VMOVDQU Y0, (DI)
	MOVQ    DI, AX
	NEGQ    AX
	ANDQ    $31, AX
	ADDQ    AX, SI
	ADDQ    AX, DI

block:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3
	VMOVDQA Y0, (DI)
	VMOVDQA Y1, 32(DI)
	VMOVDQA Y2, 64(DI)
	VMOVDQA Y3, 96(DI)
	ADDQ    $128, SI
	ADDQ    $128, DI
	CMPQ    SI, R8
	JB      block

	VMOVDQU (R8), Y0
	VMOVDQU 32(R8), Y1
	VMOVDQU 64(R8), Y2
	VMOVDQU 96(R8), Y3
	VMOVDQU Y0, (R9)
	VMOVDQU Y1, 32(R9)
	VMOVDQU Y2, 64(R9)
	VMOVDQU Y3, 96(R9)
	VZEROUPPER
	RET

// func streamCopy(dst, src *byte, n int)
// dst begins a cache line, and n is a positive multiple of 64.
TEXT ·streamCopy(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

line:
	VMOVDQU  (SI), Y0
	VMOVDQU  32(SI), Y1
	VMOVNTDQ Y0, (DI)
	VMOVNTDQ Y1, 32(DI)
	ADDQ     $64, SI
	ADDQ     $64, DI
	SUBQ     $64, CX
	JNZ      line
	SFENCE
	VZEROUPPER
	RET

// func Yield()
TEXT ·Yield(SB), NOSPLIT, $0-0
	MOVQ $24, AX // sched_yield
	SYSCALL
	RET

// func thirdReturn() uintptr
TEXT ·thirdReturn(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ (BP), AX
	MOVQ (AX), AX
	MOVQ 8(AX), AX
	MOVQ AX, ret+0(FP)
	RET
