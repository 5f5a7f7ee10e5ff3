// Runs in Locust's web page. Reasons may quote a server, so they are only ever set as text.
(() => {
  const colours = { pass: "#1a7f37", fail: "#b42318", error: "#6941c6", inconclusive: "#8a5a00" };
  const banner = document.createElement("div");
  banner.id = "verdict";
  banner.setAttribute("role", "status");
  banner.style.cssText = "padding: 10px 24px; color: white; white-space: pre-line";
  banner.hidden = true;
  document.body.prepend(banner);

  async function refresh() {
    const { state, reason, notice } = await (await fetch("verdict")).json();
    const lines = [state && `${state.toUpperCase()}: ${reason}`, notice && `Refused: ${notice}`];
    banner.textContent = lines.filter(Boolean).join("\n");
    banner.style.background = colours[state] ?? "#475467";
    banner.hidden = !banner.textContent;
    // Locust's own status says "running" until the last reply is in, so it is hidden meanwhile.
    for (const status of document.querySelectorAll("header *:not(:has(*))")) {
      const isStale = state === "stopping" && /^(running|spawning)$/.test(status.textContent);
      status.style.visibility = isStale ? "hidden" : "";
    }
  }
  // A failed request means that Locust has quit, and the last verdict stays.
  setInterval(() => refresh().catch(() => {}), 500);

  // The form for a new run comes with the last run's time, out of sight under "Advanced options".
  const emptied = new WeakSet();
  new MutationObserver(() => {
    const field = document.querySelector('.MuiModal-root input[name="runTime"]');
    if (field && !emptied.has(field)) {
      emptied.add(field);
      field.value = "";
    }
  }).observe(document.body, { childList: true, subtree: true });
})();
