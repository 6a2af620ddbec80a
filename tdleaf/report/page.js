
// A page at a file:// address may not fetch anything. So it loads its own file in a hidden frame, and that copy hands
// over its contents if they are newer. The report thus stays one file.
const POLL_MILLISECONDS = 1000;
const SLACK_SECONDS = 8;
const main = document.querySelector("main");

function patchAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Makes `old` look like `fresh`. Elements that stay are not replaced, so they keep their focus and their state.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  patchAttributes(old, fresh);
  if (old.matches("[data-widget]")) return; // the widget draws its own children
  const wanted = [...fresh.childNodes];
  const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  let next = old.firstChild;
  for (const child of wanted) {
    let twin = next;
    while (child.id && twin && keyOf(twin) !== keyOf(child)) twin = twin.nextSibling;
    if (twin && keyOf(twin) === keyOf(child)) {
      while (next !== twin) next = removed(next);
      patch(twin, child);
      next = twin.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) next = removed(next);
}

function removed(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

function noteSilence() {
  const lateSeconds = Date.now() / 1000 - main.dataset.written - 2 * main.dataset.nextSeconds;
  document.body.classList.toggle("silent", lateSeconds > SLACK_SECONDS);
}

function follow() {
  let frame;
  let isLoading = false;
  const poll = () => {
    if (isLoading || document.hidden) return;
    frame?.remove();
    frame = Object.assign(document.createElement("iframe"), { hidden: true, onload: () => (isLoading = false) });
    frame.src = `${location.href.split(/[?#]/)[0]}?after=${main.dataset.written}&at=${Date.now()}`;
    isLoading = true;
    document.body.append(frame);
    noteSilence();
  };
  addEventListener("message", ({ source, data }) => {
    if (source !== frame?.contentWindow) return;
    patch(main, new DOMParser().parseFromString(data, "text/html").querySelector("main"));
    drawWidgets();
    noteSilence();
  });
  addEventListener("pageshow", drawWidgets); // the Back button may have put the sliders elsewhere
  setInterval(poll, POLL_MILLISECONDS);
  drawWidgets();
  noteSilence();
}

const shownByParent = new URLSearchParams(location.search).get("after");
if (shownByParent === null || parent === window) follow();
else if (shownByParent !== main.dataset.written) parent.postMessage(main.outerHTML, "*");
