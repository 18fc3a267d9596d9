// This compiles only if abi.h agrees with the real header.

#include "../abi.h"
#include <pmix.h>

#define SAME(a, b) _Static_assert((a) == (b), #a " is not " #b)
#define CONSTANT(name) SAME(TP_##name, PMIX_##name)
#define KEY(name) SAME(__builtin_strcmp(TP_##name, PMIX_##name), 0)
#define SIZE(type) SAME(sizeof(struct tp_##type), sizeof(pmix_##type##_t))
#define FIELD(type, field) \
	SAME(offsetof(struct tp_##type, field), offsetof(pmix_##type##_t, field)); \
	SAME(sizeof((struct tp_##type *)0)->field, sizeof((pmix_##type##_t *)0)->field)
#define CALL(name, type) SAME(__builtin_types_compatible_p(__typeof__(PMIx_##name), type), 1)

CONSTANT(SUCCESS);
CONSTANT(BOOL);
CONSTANT(STRING);
CONSTANT(UINT32);
CONSTANT(GLOBAL);
CONSTANT(RANK_WILDCARD);
KEY(JOB_SIZE);
KEY(LOCAL_SIZE);
KEY(COLLECT_DATA);

SIZE(proc);
FIELD(proc, nspace);
FIELD(proc, rank);
SIZE(value);
FIELD(value, type);
FIELD(value, data.flag);
FIELD(value, data.string);
FIELD(value, data.uint32);
SIZE(info);
FIELD(info, key);
FIELD(info, flags);
FIELD(info, value);

CALL(Init, int(pmix_proc_t *, pmix_info_t *, size_t));
CALL(Finalize, int(const pmix_info_t *, size_t));
CALL(Put, int(uint8_t, const char *, pmix_value_t *));
CALL(Commit, int(void));
CALL(Fence, int(const pmix_proc_t *, size_t, const pmix_info_t *, size_t));
CALL(Get, int(const pmix_proc_t *, const char *, const pmix_info_t *, size_t, pmix_value_t **));
CALL(Error_string, const char *(int));
