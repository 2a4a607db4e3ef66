// The pages work without this. It adds copy buttons, and keeps live figures current.

const refreshMilliseconds = 2000;
const feedbackMilliseconds = 2000;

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

/** @param {Element} live */
function isInUse(live) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && live.contains(selection.anchorNode);
  return isSelected || live.contains(document.activeElement) || pause?.querySelector("input")?.checked;
}

/** @param {Element} live */
async function fetchAgain(live) {
  try {
    const page = await (await fetch(location.href)).text();
    return new DOMParser().parseFromString(page, "text/html").getElementById(live.id);
  } catch {
    return null;
  }
}

async function refresh() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  if (!document.hidden && !isInUse(live)) {
    const fresh = await fetchAgain(live);
    if (!fresh) live.classList.add("stale");
    else if (!isInUse(live)) live.replaceWith(fresh);
  }
  setTimeout(refresh, refreshMilliseconds);
}

setTimeout(refresh, refreshMilliseconds / 2);
