/* blockfit's C interface.
 *
 * Questions and answers are the JSON that the command line prints and the HTTP
 * service takes. Strings are UTF-8 and end in NUL. No function throws. Models,
 * answers and ledgers may be used from many threads at once, and none of them
 * needs the handle from which it was made. Each `_free` accepts NULL. */

#ifndef BLOCKFIT_TOOLS_CAPI_BLOCKFIT_H_
#define BLOCKFIT_TOOLS_CAPI_BLOCKFIT_H_

/* NOLINTBEGIN: this is C, with C's names, headers and typedefs. */

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when a program built against an older header would break. It is
 * also the library's suffix, as in libblockfit.so.1. */
#define BLOCKFIT_ABI_VERSION 1

/* The BLOCKFIT_ABI_VERSION of the loaded library, for hosts that use dlopen. */
int blockfit_abi_version(void);

/* The release, such as "0.1.0". */
const char* blockfit_version(void);

/* The same numbers as the command line's exit status. */
typedef enum blockfit_status {
  BLOCKFIT_OK = 0,
  BLOCKFIT_BAD_INPUT = 2,
  BLOCKFIT_FAILED = 3 /* A device, the network, the disk or memory failed. */
} blockfit_status;

/* Why this thread's latest call that returned a blockfit_status failed. Valid
 * until its next such call. A call that fails sets its output to NULL. */
const char* blockfit_last_error(void);

/* Models */

typedef struct blockfit_model blockfit_model;

/* Loads a model once, for many questions. `name` is a preset, a path, a Hub id
 * or the text of a config. `options` is NULL or a JSON object that may have
 * "revision", "family" and "headers". */
blockfit_status blockfit_model_load(const char* name, const char* options, blockfit_model** model);
void blockfit_model_free(blockfit_model* model);

/* Questions */

typedef struct blockfit_answer blockfit_answer;

/* Asks "size", "plan", "search", "place" or another command. `request` is NULL
 * or a JSON object of the command's flags in snake_case. With a NULL `model`,
 * the request names its own "model". */
blockfit_status blockfit_ask(const char* question, const blockfit_model* model, const char* request,
                             blockfit_answer** answer);
void blockfit_answer_free(blockfit_answer* answer);

/* Whether the command's `--check` passes: for a plan, whether it fits. False
 * for NULL. */
bool blockfit_answer_passes(const blockfit_answer* answer);

/* Writes the answer as "json", "text", "markdown", "html" or "csv". */
blockfit_status blockfit_answer_render(const blockfit_answer* answer, const char* format,
                                       char** text);
void blockfit_text_free(char* text);

/* The admission ledger of one replica's cache. Only making one allocates,
 * and each call needs a ledger and an output that are not NULL. */

typedef struct blockfit_ledger blockfit_ledger;

/* Names an admitted request. Zero never does. */
typedef uint64_t blockfit_ticket;

/* Anything but BLOCKFIT_LEDGER_OK leaves the ledger unchanged. */
typedef enum blockfit_ledger_outcome {
  BLOCKFIT_LEDGER_OK = 0,
  BLOCKFIT_LEDGER_CACHE_FULL = 1,     /* Try again after a release. */
  BLOCKFIT_LEDGER_SEQUENCE_LIMIT = 2, /* Likewise. */
  BLOCKFIT_LEDGER_BAD_LENGTH = 3,     /* No release would help. */
  BLOCKFIT_LEDGER_UNKNOWN_TICKET = 4  /* Released already, or never issued. */
} blockfit_ledger_outcome;

typedef struct blockfit_ledger_usage {
  int64_t pages;
  int64_t used_pages;
  int64_t max_requests;
  int64_t requests;
} blockfit_ledger_usage;

/* `plan` answers "plan", "place" for one replica, or "search", whose best
 * set-up counts. `pages` is 0 for the predicted number of pages, or the number
 * that the running engine reports. */
blockfit_status blockfit_ledger_create(const blockfit_answer* plan, int64_t pages,
                                       blockfit_ledger** ledger);
/* The same from the JSON of any one plan, such as an entry of a search's
 * "results" or of a fleet's "plans". It may come from another process. */
blockfit_status blockfit_ledger_from_json(const char* plan, int64_t pages,
                                          blockfit_ledger** ledger);
void blockfit_ledger_free(blockfit_ledger* ledger);

/* Reserves room for a request of `tokens` tokens. */
blockfit_ledger_outcome blockfit_ledger_admit(blockfit_ledger* ledger, int64_t tokens,
                                              blockfit_ticket* ticket);

/* The same for a request whose first `prefix_tokens` others have too. Those
 * with the same `prefix_id` and length are charged for them once. */
blockfit_ledger_outcome blockfit_ledger_admit_with_prefix(blockfit_ledger* ledger, int64_t tokens,
                                                          uint64_t prefix_id, int64_t prefix_tokens,
                                                          blockfit_ticket* ticket);

/* Lengthens a request to `total_tokens` in all. */
blockfit_ledger_outcome blockfit_ledger_grow(blockfit_ledger* ledger, blockfit_ticket ticket,
                                             int64_t total_tokens);

blockfit_ledger_outcome blockfit_ledger_release(blockfit_ledger* ledger, blockfit_ticket ticket);

blockfit_ledger_usage blockfit_ledger_get_usage(const blockfit_ledger* ledger);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif /* BLOCKFIT_TOOLS_CAPI_BLOCKFIT_H_ */
