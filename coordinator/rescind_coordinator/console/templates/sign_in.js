// The server never sees the "#part" of a link, so the sign-in page passes it on.
if (location.pathname === "/sign-in" && location.hash) {
  const next = document.querySelector("input[name=next]");
  if (next && !next.value.includes("#")) {
    next.value += location.hash;
    const provider = document.getElementById("provider");
    if (provider) provider.search = new URLSearchParams({ next: next.value });
  }
}
