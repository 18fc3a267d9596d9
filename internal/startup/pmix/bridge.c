//go:build cgo

#include "bridge.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// These are written once, by tp_load and tp_init, before any other call.
static struct {
	int (*Init)(struct tp_proc *, struct tp_info *, size_t);
	int (*Finalize)(const struct tp_info *, size_t);
	int (*Put)(uint8_t, const char *, struct tp_value *);
	int (*Commit)(void);
	int (*Fence)(const struct tp_proc *, size_t, const struct tp_info *, size_t);
	int (*Get)(const struct tp_proc *, const char *, const struct tp_info *, size_t, struct tp_value **);
	const char *(*Error_string)(int);
} pmix;
static struct tp_proc self;

char *tp_load(const char *library) {
	// The library's plugins may expect its symbols to be global.
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	if (!handle)
		return strdup(dlerror());
#define RESOLVE(name) (pmix.name = dlsym(handle, "PMIx_" #name))
	if (RESOLVE(Init) && RESOLVE(Finalize) && RESOLVE(Put) && RESOLVE(Commit) && RESOLVE(Fence) && RESOLVE(Get) && RESOLVE(Error_string))
		return NULL;
	char *reason = strdup(dlerror());
	dlclose(handle);
	return reason;
}

void tp_free(char *text) { free(text); }

const char *tp_error(int status) { return pmix.Error_string(status); }

int tp_init(void) { return pmix.Init(&self, NULL, 0); }

const char *tp_namespace(void) { return self.nspace; }

uint32_t tp_rank(void) { return self.rank; }

// get copies a value, and frees the library's. A string that it points to is the caller's.
static int get(uint32_t rank, const char *key, struct tp_value *value) {
	struct tp_proc owner = self;
	owner.rank = rank;
	struct tp_value *found = NULL;
	int status = pmix.Get(&owner, key, NULL, 0, &found);
	*value = (struct tp_value){0};
	if (status == TP_SUCCESS && found) {
		*value = *found;
		free(found);
	}
	return status;
}

int tp_sizes(uint32_t *job, uint32_t *local) {
	struct tp_value value;
	get(TP_RANK_WILDCARD, TP_LOCAL_SIZE, &value); // A launcher need not give it.
	*local = value.type == TP_UINT32 ? value.data.uint32 : 0;
	int status = get(TP_RANK_WILDCARD, TP_JOB_SIZE, &value);
	*job = value.type == TP_UINT32 ? value.data.uint32 : 0;
	return status;
}

int tp_publish(const char *key, char *text) {
	struct tp_value value = {.type = TP_STRING, .data.string = text};
	int status = pmix.Put(TP_GLOBAL, key, &value);
	return status == TP_SUCCESS ? pmix.Commit() : status;
}

int tp_fence(void) {
	struct tp_proc all = self;
	all.rank = TP_RANK_WILDCARD;
	struct tp_info collect = {.key = TP_COLLECT_DATA, .value = {.type = TP_BOOL, .data.flag = true}};
	return pmix.Fence(&all, 1, &collect, 1);
}

char *tp_get(uint32_t rank, const char *key, int *status) {
	struct tp_value value;
	*status = get(rank, key, &value);
	return value.type == TP_STRING ? value.data.string : NULL;
}

int tp_finalize(void) { return pmix.Finalize(NULL, 0); }
