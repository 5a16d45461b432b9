// Keeps the marked parts of a page current. Without scripts, every page still works by reloading.
const parts = (root) => [...root.querySelectorAll("[data-live]")];
const seen = new Map(parts(document).map((part) => [part.id, part.innerHTML]));
const tags = (root) => [...root.querySelectorAll("[data-live] .tag")].map((tag) => tag.textContent).join();
const firstTags = tags(document);

async function refresh() {
  const answer = await fetch(location.href, { headers: { "X-Poll": "1" } });
  if (answer.redirected) return location.assign(answer.url);
  if (!answer.ok) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  // A notice is about how things stood when the page came, so it goes once any state has changed.
  if (tags(fresh) !== firstTags) document.getElementById("notice")?.remove();
  for (const part of parts(document)) {
    const next = fresh.getElementById(part.id);
    const focused = document.activeElement;
    const typing = part.contains(focused) && focused.matches("input, select, textarea");
    if (!next || typing || next.innerHTML === seen.get(part.id)) continue;
    const twin = part.contains(focused) && focused.outerHTML;
    seen.set(part.id, next.innerHTML);
    part.replaceChildren(...next.childNodes);
    [...part.querySelectorAll("a, button")].find((one) => one.outerHTML === twin)?.focus();
  }
}

async function keepCurrent() {
  const lost = document.getElementById("lost");
  try {
    if (!document.hidden) await refresh();
    lost.hidden = true;
  } catch {
    lost.hidden = false;
  }
  setTimeout(keepCurrent, 1500);
}

if (seen.size) setTimeout(keepCurrent, 1500);
