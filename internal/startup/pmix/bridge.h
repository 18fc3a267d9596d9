// The calls of libpmix, in forms that take and return only numbers and strings.
// Those that return an int return PMIx's status.

#include "abi.h"

// tp_load returns NULL, or else the reason, which the caller gives to tp_free.
char *tp_load(const char *library);
void tp_free(char *text);
const char *tp_error(int status);

int tp_init(void);
const char *tp_namespace(void);
uint32_t tp_rank(void);
int tp_sizes(uint32_t *job, uint32_t *local);
int tp_publish(const char *key, char *text);
int tp_fence(void);
// tp_get returns NULL if there is no string. The caller gives it to tp_free.
char *tp_get(uint32_t rank, const char *key, int *status);
int tp_finalize(void);
