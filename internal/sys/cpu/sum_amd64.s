#include "textflag.h"

// SUM adds the 16 bytes at an offset from SI, with the mask X0 applied, to the two halves of total. X1 is zero.
#define SUM(offset, scratch, total) \
	MOVOU  offset(SI), scratch \
	PXOR   X0, scratch         \
	PSADBW X1, scratch         \
	PADDQ  scratch, total

// func sumLines(first *byte, length int, mask uint64) int
TEXT ·sumLines(SB), NOSPLIT, $0-32
	MOVQ       first+0(FP), SI
	MOVQ       length+8(FP), CX
	MOVQ       mask+16(FP), X0
	PUNPCKLQDQ X0, X0
	PXOR       X1, X1
	PXOR       X2, X2
	PXOR       X3, X3

line:
	SUM(0, X4, X2)
	SUM(16, X5, X3)
	SUM(32, X6, X2)
	SUM(48, X7, X3)
	ADDQ $64, SI
	SUBQ $64, CX
	JNZ  line

	PADDQ  X3, X2
	PSHUFD $0xee, X2, X3
	PADDQ  X3, X2
	MOVQ   X2, ret+24(FP)
	RET
