// Keeps a job that is being written, so that it survives Back, a reload and a new sign-in.
// It stays in this tab's session storage: for one user, and until they submit it or sign out.
(() => {
  const KEY = "rescind-job-draft";
  const FIELDS = ["job", "dataset", "silo", "replaces", "persons", "brought"];
  const byId = (id) => document.getElementById(id);

  // A browser may forbid storage, or have it full. The form works without it.
  const attempt = (action) => { try { return action(); } catch { return null; } };
  const forget = () => attempt(() => sessionStorage.removeItem(KEY));
  const draft = attempt(() => JSON.parse(sessionStorage.getItem(KEY)));

  const signOuts = new BroadcastChannel("rescind-sign-out"); // It reaches the other tabs.
  signOuts.onmessage = forget;
  document.querySelector('form[action="/sign-out"]')?.addEventListener("submit", () => {
    forget();
    signOuts.postMessage(null);
  });

  // An accepted job leads to its page. A refused one, or an ended session, leads elsewhere.
  if (draft?.submitted && /^\/jobs\/[0-9a-f]{64}$/.test(location.pathname)) forget();

  const form = byId("new-job");
  if (!form) return;
  const user = form.getAttribute("data-user"); // The field "dataset" hides form.dataset.
  const query = new URL(form.action).search;
  const fields = () => [...new FormData(form)].filter(([name]) => FIELDS.includes(name));

  function keep(submitted = false) {
    const kept = JSON.stringify({ user, query, submitted, fields: fields() });
    attempt(() => sessionStorage.setItem(KEY, kept));
  }

  function restore() {
    const values = new URLSearchParams(draft.fields);
    for (const field of form.elements) {
      if (!FIELDS.includes(field.name)) continue;
      if (field.type === "checkbox") field.checked = values.getAll(field.name).includes(field.value);
      else field.value = values.get(field.name) ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0;
    }
    byId("restored").hidden = !values.get("job");
    byId("said")?.remove();
  }

  const isOwn = draft?.user === user;
  if (!isOwn) forget();
  if (form.hasAttribute("data-answers-a-form")) {
    history.replaceState(null, "", form.action); // Or Back would ask to send the form again.
    keep();
  } else if (isOwn && (!query || query === draft.query)) { // A copy of another job comes first.
    restore();
    keep();
  }

  const previewed = JSON.stringify(fields());
  function changed() {
    keep();
    if (byId("outdated")) byId("outdated").hidden = JSON.stringify(fields()) === previewed;
  }
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => keep(event.submitter?.name === "submit"));
  byId("start-anew").addEventListener("click", forget);

  // A chosen file goes into the text at once. One that is not UTF-8 is left for the server to name.
  const { file, job } = form.elements;
  file.addEventListener("change", async () => {
    const bytes = await file.files[0]?.arrayBuffer();
    const text = bytes && attempt(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
    if (!text) return;
    [job.value, file.value] = [text, ""];
    changed();
  });

  for (const upload of document.querySelectorAll("[data-carries-job]")) {
    upload.addEventListener("formdata", ({ formData }) => {
      for (const name of FIELDS) formData.delete(name);
      for (const [name, value] of fields()) formData.append(name, value);
    });
  }
})();
