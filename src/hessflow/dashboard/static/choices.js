// Follows a click on a plot: to one address, or to a menu of several, which are given by name.
export function follow(target, { pageX, pageY }) {
  if (typeof target === "string") return location.assign(target);
  document.getElementById("choices")?.remove();
  const menu = Object.assign(document.createElement("div"), { id: "choices", popover: "auto" });
  for (const [textContent, href] of Object.entries(target)) {
    menu.append(Object.assign(document.createElement("a"), { textContent, href }));
  }
  document.body.append(menu);
  // After this click has ended, which would close it again.
  setTimeout(() => {
    menu.showPopover();
    menu.style.left = `${Math.min(pageX, document.body.clientWidth - menu.offsetWidth)}px`;
    menu.style.top = `${pageY + 8}px`;
    menu.firstChild.focus({ preventScroll: true });
  });
}
