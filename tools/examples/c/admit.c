/* Plans a deployment, prints the plan, and admits requests until it is full.
 *
 * usage: admit MODEL REQUEST
 *        admit llama-3.1-8b '{"gpu": "h100", "context": 8192}' */

#include <blockfit.h>
#include <stdio.h>

static int fill(blockfit_ledger* ledger, int64_t tokens) {
  int admitted = 0;
  blockfit_ticket ticket = 0;
  while (blockfit_ledger_admit(ledger, tokens, &ticket) == BLOCKFIT_LEDGER_OK) {
    ++admitted;
  }
  return admitted;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: admit MODEL REQUEST\n", stderr);
    return BLOCKFIT_BAD_INPUT;
  }
  blockfit_model* model = NULL;
  blockfit_answer* plan = NULL;
  blockfit_ledger* ledger = NULL;
  char* json = NULL;

  blockfit_status status = blockfit_model_load(argv[1], NULL, &model);
  if (!status) status = blockfit_ask("plan", model, argv[2], &plan);
  if (!status) status = blockfit_answer_render(plan, "json", &json);
  if (!status) status = blockfit_ledger_create(plan, 0, &ledger);
  if (!status) {
    puts(json);
    fprintf(stderr, "admitted %d requests of 8192 tokens\n", fill(ledger, 8192));
  } else {
    fprintf(stderr, "%s\n", blockfit_last_error());
  }

  blockfit_text_free(json);
  blockfit_ledger_free(ledger);
  blockfit_answer_free(plan);
  blockfit_model_free(model);
  return (int)status;
}
