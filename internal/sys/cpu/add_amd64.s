#include "textflag.h"

// Each function adds n bytes, a positive multiple of 64, from in to acc.
#define ADD(op) \
	MOVQ    acc+0(FP), DI;     \
	MOVQ    in+8(FP), SI;      \
	MOVQ    n+16(FP), CX;      \
block:                             \
	VMOVDQU (DI), Y0;          \
	VMOVDQU 32(DI), Y1;        \
	op      (SI), Y0, Y0;      \
	op      32(SI), Y1, Y1;    \
	VMOVDQU Y0, (DI);          \
	VMOVDQU Y1, 32(DI);        \
	ADDQ    $64, SI;           \
	ADDQ    $64, DI;           \
	SUBQ    $64, CX;           \
	JNZ     block;             \
	VZEROUPPER;                \
	RET

TEXT ·addInt8(SB), NOSPLIT, $0-24
	ADD(VPADDB)

TEXT ·addInt16(SB), NOSPLIT, $0-24
	ADD(VPADDW)

TEXT ·addInt32(SB), NOSPLIT, $0-24
	ADD(VPADDD)

TEXT ·addInt64(SB), NOSPLIT, $0-24
	ADD(VPADDQ)

TEXT ·addFloat32(SB), NOSPLIT, $0-24
	ADD(VADDPS)

TEXT ·addFloat64(SB), NOSPLIT, $0-24
	ADD(VADDPD)
