// Goes to a page of the workbench from an empty one, and returns the milliseconds until the frame after its last change.
export default async (path, until) => {
  const quietFrames = 4;
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  if (window.pending === undefined) {
    const send = fetch;
    window.pending = 0;
    window.fetch = (...args) => (pending++, send(...args).finally(() => pending--));
  }
  location.hash = "/no-such-page";
  await frame();
  await frame();
  let changed = false;
  const observer = new MutationObserver(() => (changed = true));
  observer.observe(document.body, { childList: true, subtree: true });
  const start = performance.now();
  let end = start;
  location.hash = path;
  for (let quiet = 0; quiet < quietFrames; quiet++) {
    await frame();
    const main = document.querySelector("main");
    if (changed || pending || main.querySelector(".loading") || !main.textContent.includes(until)) [changed, quiet, end] = [false, -1, performance.now()];
    if (end - start > 30000) throw new Error(`the page does not settle: ${main.textContent}`);
  }
  observer.disconnect();
  const failure = document.querySelector("main [role=alert] .empty");
  if (failure) throw new Error(failure.textContent);
  return end - start;
}
