// @ts-check

const REFRESH_MS = 1500;

/** @param {string} html */
function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** Swaps in the page's new contents, and keeps the reader's place. */
async function refresh() {
  const main = document.querySelector("main[data-live]");
  const stale = document.getElementById("stale");
  if (!main || !stale) return;
  if (!document.hidden && getSelection()?.isCollapsed !== false) {
    try {
      const fresh = parse(await (await fetch(location.href)).text()).querySelector("main");
      if (fresh && !fresh.isEqualNode(main)) replace(main, fresh);
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

/**
 * @param {Element} main
 * @param {Element} fresh
 */
function replace(main, fresh) {
  const focused = main.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const places = [...main.querySelectorAll(".scroll, pre")].map((it) => [it.scrollLeft, it.scrollTop]);
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll, pre").forEach((it, index) => {
    [it.scrollLeft, it.scrollTop] = places[index] ?? [0, 0];
  });
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLInputElement} input
 * @param {HTMLElement} status
 */
async function upload(input, status) {
  for (const file of input.files ?? []) {
    status.textContent = `Uploading ${file.name}…`;
    const address = input.dataset.folder + encodeURIComponent(file.name);
    const exists = (await fetch(address, { method: "HEAD" })).ok;
    if (exists && !confirm(`Replace ${file.name}?`)) continue;
    const reply = await fetch(exists ? `${address}?overwrite` : address, { method: "PUT", body: file });
    if (!reply.ok) {
      throw new Error(parse(await reply.text()).getElementById("problem")?.textContent ?? reply.statusText);
    }
  }
  location.reload();
}

document.addEventListener("change", ({ target }) => {
  const status = document.getElementById("uploading");
  if (target instanceof HTMLInputElement && target.id === "upload" && status) {
    upload(target, status).catch((error) => {
      status.textContent = `Not uploaded: ${error.message}`;
      target.value = "";
    });
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

setTimeout(refresh, REFRESH_MS);
