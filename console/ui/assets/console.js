// The pages work without this. It adds copy buttons, keeps live figures current, and has Back ask again.

const refreshMilliseconds = 2000;
const outdatedMilliseconds = 5000;
const answerMilliseconds = 10000;
const feedbackMilliseconds = 2000;

// Browsers keep a whole page for Back, even one that must not be stored. Access may have ended since.
addEventListener("pagehide", (event) => {
  if (event.persisted) document.body.replaceChildren();
});
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

/** @param {Element} code */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    return true;
  } catch {
    // Over plain HTTP there is no clipboard API.
    getSelection()?.selectAllChildren(code);
    return document.execCommand("copy");
  }
}

for (const button of document.querySelectorAll("[data-copy]")) {
  const code = button.closest("figure")?.querySelector("code");
  if (!code) continue;
  button.removeAttribute("hidden");
  button.addEventListener("click", async () => {
    button.textContent = (await copy(code)) ? "Copied" : "Selected: copy it yourself";
    setTimeout(() => {
      button.textContent = "Copy";
    }, feedbackMilliseconds);
  });
}

const pause = document.querySelector("[data-pause]");
pause?.removeAttribute("hidden");

/**
 * Says why the figures are being kept as they are, if they are.
 * @param {Element} live
 */
function whyHeld(live) {
  const selection = getSelection();
  if (pause?.querySelector("input")?.checked) return "the updates are paused";
  if (selection?.isCollapsed === false && live.contains(selection.anchorNode)) return "text is selected";
  if (live.contains(document.activeElement)) return "a link has the focus";
  return document.hidden ? "the page was hidden" : "";
}

/** @param {Element} live */
async function fetchAgain(live) {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(answerMilliseconds) });
    if (reply.redirected) location.assign(reply.url); // The session has ended.
    return new DOMParser().parseFromString(await reply.text(), "text/html").getElementById(live.id);
  } catch {
    return null;
  }
}

let updated = Date.now();
let reason = "";

async function refresh() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  reason = whyHeld(live);
  const fresh = reason ? null : await fetchAgain(live);
  if (fresh && !whyHeld(live)) {
    live.replaceWith(fresh);
    updated = Date.now();
    showAge();
  }
  setTimeout(refresh, refreshMilliseconds);
}

const outdated = Object.assign(document.createElement("p"), {
  className: "notice bad outdated",
  role: "status",
});

// It has a timer of its own, since a server that hangs holds refresh up.
function showAge() {
  const live = document.querySelector("[data-live]");
  if (!live || Date.now() - updated < outdatedMilliseconds) {
    outdated.remove();
    return;
  }
  const since = new Date(updated).toISOString().slice(11, 19);
  const text = `These figures are old, from ${since} UTC: ${reason || "the registry does not answer"}.`;
  if (outdated.textContent !== text) outdated.textContent = text;
  if (!outdated.isConnected) live.before(outdated);
}

if (document.querySelector("[data-live]")) {
  setTimeout(refresh, refreshMilliseconds / 2);
  setInterval(showAge, refreshMilliseconds / 2);
}
