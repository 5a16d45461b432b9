// Sends large files ahead of their form, in pieces that fit a proxy's usual limit of 1 MB.
{
  const PIECE = 900_000;

  async function sendAhead(form, field, file, progress) {
    const id = crypto.randomUUID();
    let offset = 0;
    do {
      progress(`Sending ${file.name}: ${Math.floor((100 * offset) / (file.size || 1))}%`);
      const body = new FormData();
      const fields = { csrf: form.elements.csrf.value, file: id, field, offset };
      for (const [name, value] of Object.entries(fields)) body.set(name, value);
      body.set("piece", file.slice(offset, offset + PIECE), file.webkitRelativePath || file.name);
      const answer = await fetch("/pieces", { method: "POST", body });
      if (answer.redirected) location.assign(answer.url);
      if (answer.status !== 204) {
        const page = new DOMParser().parseFromString(await answer.text(), "text/html");
        throw new Error(page.querySelector(".note.bad")?.textContent ?? answer.statusText);
      }
    } while ((offset += PIECE) < file.size);
    return Object.assign(document.createElement("input"), { type: "hidden", name: "sent_ahead", value: id });
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    const inputs = [...form.elements].filter((one) => one.type === "file" && !one.disabled);
    const files = inputs.flatMap((input) => [...input.files].map((file) => [input.name, file]));
    if (event.defaultPrevented || files.reduce((sum, [, file]) => sum + file.size, 0) < PIECE / 2) return;
    event.preventDefault();
    form.querySelector("[data-sending]")?.remove();
    const note = Object.assign(document.createElement("p"), { className: "note", role: "status" });
    note.dataset.sending = "";
    form.append(note);
    form.inert = true;
    try {
      const sent = [];
      for (const [field, file] of files) {
        sent.push(await sendAhead(form, field, file, (text) => (note.textContent = text)));
      }
      note.remove();
      form.append(...sent);
      for (const input of inputs) input.disabled = true;
      form.requestSubmit(event.submitter);
      for (const input of inputs) input.disabled = false;
      for (const input of sent) input.remove();
    } catch (error) {
      Object.assign(note, { className: "note bad", textContent: `The form was not sent. ${error.message}` });
    } finally {
      form.inert = false;
    }
  });
}
