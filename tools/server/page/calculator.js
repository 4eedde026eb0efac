// Keeps three things in step: the form, the address (which is the link to share), and the report.
// Addresses are relative, so that the page works under any prefix of a reverse proxy.

const form = document.querySelector("form");
const report = document.querySelector("iframe");
const error = document.querySelector("#error");
const token = document.querySelector("#token");
const share = document.querySelector("#share");
const fields = [...form.elements].filter((field) => field.name !== "question");
const { question, model, config, concurrency, rate, gpu, price } = form.elements;

const api = await (await fetch("openapi.json")).json();
const optionsOf = (name) =>
  api.paths[`/v1/${name}`].post.requestBody.content["application/json"].schema.properties;

function fillChoices() {
  for (const select of form.querySelectorAll("select")) {
    for (const choice of optionsOf("plan")[select.name].anyOf[0].enum) {
      if (choice !== "auto") select.add(new Option(choice));
    }
  }
}

function readAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const shared = saved.has("question");
  question.value = saved.get("question") ?? "plan";
  for (const field of fields) {
    const value = (shared ? saved.get(field.name) : field.dataset.initial) ?? "";
    field.value = value;
    // A link may name a choice that this service lacks. Keep it, so that the answer says so.
    if (field.options && field.value !== value) field.add(new Option(value, value, true, true));
  }
}

// Shows the fields that the question takes, and returns those that are filled in.
function currentValues() {
  const options = optionsOf(question.value);
  const values = {};
  for (const field of fields) {
    let used = field === config ? model.value === "" : field.name in options;
    if (field === concurrency && rate.value.trim()) used = false;
    if (field === gpu && "price" in options && price.value.trim()) used = false; // Prices name cards.
    field.closest("label").hidden = !used;
    if (used && field.value.trim()) values[field.name] = field.value.trim();
  }
  return values;
}

function show({ html = "", message = "" }) {
  report.srcdoc = html;
  error.textContent = message;
  error.hidden = !message;
}

async function ask({ config, ...options }, signal) {
  if (!config && !options.model) return { message: "Paste a model's config.json." };
  if (question.value === "plan" && !options.gpu) return { message: "Choose a GPU." };
  const response = await fetch(`v1/${question.value}`, {
    method: "POST",
    headers: token.value ? { Authorization: `Bearer ${token.value.trim()}` } : {},
    body: JSON.stringify({ model: config, ...options, format: "html" }),
    signal,
  });
  if (response.ok) return { html: await response.text() };
  if (response.status !== 401) return { message: (await response.json()).error };
  token.closest("label").hidden = false;
  return { message: "Enter this service's token." };
}

let latest = new AbortController();

async function update() {
  const values = currentValues();
  history.replaceState(null, "", `#${new URLSearchParams({ question: question.value, ...values })}`);
  share.href = location.href;
  latest.abort();
  const { signal } = (latest = new AbortController());
  const outcome = await ask(values, signal).catch((cause) => ({
    message: `The service did not answer: ${cause.message}`,
  }));
  if (!signal.aborted) show(outcome);
}

let typing;
document.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(update, 150);
});
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("hashchange", () => {
  readAddress();
  update();
});

fillChoices();
readAddress();
update();
