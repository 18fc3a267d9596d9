// The part of PMIx's binary interface that tryst uses, so that building needs no
// header of PMIx's. TestABIMatchesTheRealHeader compares it with the real one.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TP_SUCCESS 0
#define TP_BOOL 1
#define TP_STRING 3
#define TP_UINT32 14
#define TP_GLOBAL 3
#define TP_RANK_WILDCARD (UINT32_MAX - 1)

#define TP_JOB_SIZE "pmix.job.size"
#define TP_LOCAL_SIZE "pmix.local.size"
#define TP_COLLECT_DATA "pmix.collect"

struct tp_proc {
	char nspace[256];
	uint32_t rank;
};

struct tp_value {
	uint16_t type;
	union {
		bool flag;
		char *string;
		uint32_t uint32;
		void *largest[3];
	} data;
};

struct tp_info {
	char key[512];
	uint32_t flags;
	struct tp_value value;
};
