/* A C program of the first release. Its own declarations must agree with today's header. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blockfit.h"

int blockfit_abi_version(void);
const char* blockfit_version(void);
const char* blockfit_last_error(void);
blockfit_status blockfit_model_load(const char*, const char*, blockfit_model**);
void blockfit_model_free(blockfit_model*);
blockfit_status blockfit_ask(const char*, const blockfit_model*, const char*, blockfit_answer**);
void blockfit_answer_free(blockfit_answer*);
bool blockfit_answer_passes(const blockfit_answer*);
blockfit_status blockfit_answer_render(const blockfit_answer*, const char*, char**);
void blockfit_text_free(char*);
blockfit_status blockfit_ledger_create(const blockfit_answer*, int64_t, blockfit_ledger**);
void blockfit_ledger_free(blockfit_ledger*);
blockfit_ledger_outcome blockfit_ledger_admit(blockfit_ledger*, int64_t, uint64_t*);
blockfit_ledger_outcome blockfit_ledger_grow(blockfit_ledger*, uint64_t, int64_t);
blockfit_ledger_outcome blockfit_ledger_release(blockfit_ledger*, uint64_t);
blockfit_ledger_usage blockfit_ledger_get_usage(const blockfit_ledger*);

_Static_assert(sizeof(blockfit_ledger_usage) == 32, "it is returned by value");
_Static_assert(offsetof(blockfit_ledger_usage, used_pages) == 8 &&
                   offsetof(blockfit_ledger_usage, max_requests) == 16 &&
                   offsetof(blockfit_ledger_usage, requests) == 24,
               "compiled programs hold these offsets");
_Static_assert(BLOCKFIT_OK == 0 && BLOCKFIT_BAD_INPUT == 2 && BLOCKFIT_FAILED == 3 &&
                   BLOCKFIT_LEDGER_OK == 0 && BLOCKFIT_LEDGER_CACHE_FULL == 1 &&
                   BLOCKFIT_LEDGER_SEQUENCE_LIMIT == 2 && BLOCKFIT_LEDGER_BAD_LENGTH == 3 &&
                   BLOCKFIT_LEDGER_UNKNOWN_TICKET == 4,
               "compiled programs hold these numbers");

#define REQUIRE(condition)                                                   \
  if (!(condition)) {                                                        \
    fprintf(stderr, "failed: %s (%s)\n", #condition, blockfit_last_error()); \
    exit(1);                                                                 \
  }

int main(void) {
  REQUIRE(blockfit_abi_version() == 1 && strlen(blockfit_version()) > 0);
  blockfit_model* model = NULL;
  blockfit_answer* plan = NULL;
  REQUIRE(blockfit_model_load("llama-3.1-8b", NULL, &model) == BLOCKFIT_OK);
  REQUIRE(blockfit_ask("plan", model, "{\"gpu\": \"h1000\"}", &plan) == BLOCKFIT_BAD_INPUT);
  REQUIRE(strstr(blockfit_last_error(), "h1000") != NULL);
  REQUIRE(blockfit_ask("plan", model, "{\"gpu\": \"h100\", \"context\": 8192}", &plan) ==
          BLOCKFIT_OK);
  REQUIRE(blockfit_answer_passes(plan));
  char* text = NULL;
  REQUIRE(blockfit_answer_render(plan, "json", &text) == BLOCKFIT_OK && strstr(text, "\"fits\""));

  /* A page holds 16 tokens. */
  blockfit_ledger* ledger = NULL;
  blockfit_ticket ticket = 0;
  REQUIRE(blockfit_ledger_create(plan, 1000, &ledger) == BLOCKFIT_OK);
  REQUIRE(blockfit_ledger_admit(ledger, 160, &ticket) == BLOCKFIT_LEDGER_OK);
  REQUIRE(blockfit_ledger_grow(ledger, ticket, 320) == BLOCKFIT_LEDGER_OK);
  REQUIRE(blockfit_ledger_get_usage(ledger).used_pages ==
          5 /* The release had pages of 16 tokens, not 64. */);
  REQUIRE(blockfit_ledger_release(ledger, ticket) == BLOCKFIT_LEDGER_OK);
  REQUIRE(blockfit_ledger_release(ledger, ticket) == BLOCKFIT_LEDGER_UNKNOWN_TICKET);

  blockfit_ledger_free(ledger);
  blockfit_text_free(text);
  blockfit_answer_free(plan);
  blockfit_model_free(model);
  return 0;
}
