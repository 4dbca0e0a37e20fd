import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect, release, script, start } from "./harness.ts";
import { choose, closed, go, loaded, markup, press, see, submit, tab } from "./pages.ts";

const flint = await start();

test("a sandbox is made, filled, saved, restored and deleted", async (t) => {
  const page = await flint.open(t, "#/sandboxes");
  await press(page, "New sandbox");
  await page.getByLabel("Driver").selectOption("virtual");
  await page.getByText("Size, variables and limits").click();
  await submit(page, "Create", { Labels: "team" });
  await see(page, "Line 1 of the labels is not of the form NAME=VALUE");
  await inspect(page, "sandbox-new");
  await submit(page, "Create", { Labels: "team=web" });
  await see(page, "team=web");
  const [{ id }] = (await flint.api("GET", "/sandboxes")).items;
  const read = () => flint.api("GET", `/sandboxes/${id}/files?path=notes.txt`);

  await tab(page, "Files");
  await press(page, "Upload");
  const file = (name: string, text: string) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await page.getByRole("dialog").getByLabel("Files").setInputFiles([file("notes.txt", "\uFEFFone\r\ntwo\r\n"), file("<img src=x> #1?.bin", "\0")]);
  await submit(page, "Upload");
  await page.getByRole("link", { name: "<img src=x> #1?.bin" }).click();
  await see(page, "is not UTF-8 text");
  await page.goBack();
  await see(page, "notes.txt");
  await inspect(page, "sandbox-files");
  await tab(page, "Snapshots");
  await press(page, "Take a snapshot");
  await submit(page, "Take", { Name: "before" });
  await closed(page);

  await tab(page, "Files");
  await page.getByRole("link", { name: "notes.txt" }).click();
  await page.getByLabel("Content").press("Control+End");
  await page.keyboard.type("three\n");
  await press(page, "Save");
  await see(page, "Saved.");
  assert.equal((await flint.api("POST", `/sandboxes/${id}/exec`, { command: "cat notes.txt" })).stdout, "\uFEFFone\r\ntwo\r\nthree\r\n");

  await tab(page, "Snapshots");
  await choose(page, (await flint.api("GET", "/snapshots")).items[0].id, "Restore");
  await submit(page, "Restore");
  await closed(page);
  assert.equal(await read(), "one\r\ntwo\r\n");

  await flint.api("PUT", `/sandboxes/${id}/files?path=mixed.txt`, "one\r\ntwo\n");
  await go(page, `#/sandboxes/${id}?tab=files&file=mixed.txt`);
  await see(page, "mixes line endings");

  await press(page, "Hibernate");
  await see(page, "This sandbox is hibernated");
  await tab(page, "Files");
  await see(page, "This sandbox is hibernated");
  await tab(page, "Events");
  await see(page, "sandbox.restored");
  await inspect(page, "sandbox-events");
  assert.equal((await flint.api("GET", `/sandboxes/${id}`)).state, "hibernated");
  await choose(page, id, "Delete");
  await submit(page, "Delete");
  await see(page, "No sandboxes yet");
});

test("a terminal outlasts its page, and a port gets a link", async (t) => {
  const { id } = await flint.api("POST", "/sandboxes", { labels: { team: "web" } });
  const page = await flint.open(t, `#/sandboxes/${id}`);
  await see(page, "Memory");
  await inspect(page, "sandbox");
  await tab(page, "Terminal");
  await see(page, /work.*\$/);
  await page.keyboard.insertText(`n=6; echo '${markup}' $((n*7))`);
  await page.keyboard.press("Enter");
  await see(page, `${markup} 42`);
  await page.reload();
  await see(page, `${markup} 42`);
  await page.keyboard.insertText("echo $((n*111)); exit 3");
  await inspect(page, "sandbox-terminal");
  await page.keyboard.press("Enter");
  await see(page, "The shell has ended with the code 3");
  await see(page, /^666/);

  await tab(page, "Processes");
  await press(page, "Run a command");
  await submit(page, "Run", { Command: "echo served > index.html; python3 -u -m http.server 8123" });
  await see(page, "Serving HTTP");
  await page.keyboard.press("Escape");
  await tab(page, "Ports");
  await see(page, "Listening");
  await inspect(page, "sandbox-ports");
  await choose(page, "8123", "Make public");
  await submit(page, "Make public");
  await closed(page);
  await choose(page, "8123", "Get a link");
  assert.match((await page.getByRole("link", { name: "Open" }).getAttribute("href"))!, new RegExp(`^http://8123-${id}\\.localhost:`));
  assert.deepEqual((await flint.api("GET", `/sandboxes/${id}/previews`)).publicPorts, [8123]);
  await go(page, "#/sandboxes");
  await see(page, "base on native");
  await inspect(page, "sandboxes");
});

test("a template's build shows its failure, and then makes a version", async (t) => {
  const page = await flint.open(t, "#/templates");
  await press(page, "New template");
  await page.getByLabel("Name", { exact: true }).fill("tools");
  await page.getByLabel("Script 1").fill("echo $((6*7)) problems; exit 1");
  await press(page, "Build");
  await page.getByRole("alert").waitFor();
  await see(page, "42 problems");
  await inspect(page, "template-failed");
  await page.getByLabel("Script 1").fill("touch /opt/tool");
  await press(page, "Build");
  await tab(page, "Versions");
  await page.getByRole("cell", { name: "tools@1", exact: true }).waitFor();
});

test("a run's graph follows it through a pause, a question and its end", async (t) => {
  await script("Plan: tidy up", [{ text: `Remove ${markup}`, hold: "planning" }]);
  const page = await flint.open(t, "#/factory/machines/+");
  await page.getByLabel("Name").fill("reviewed");
  await press(page, "Save");
  await loaded(page, "reviewed");
  await press(page, "Run");
  await submit(page, "Run", { Task: "tidy up" });
  const state = (name: string) => page.getByRole("group", { name: "States" }).getByRole("button", { name });
  await state("plan running").waitFor();
  await press(page, "Pause");
  await page.getByRole("button", { name: "Pause" }).and(page.locator("[aria-busy=true]")).waitFor({ state: "detached" });
  await release("planning");
  await state("plan done").click();
  await press(page, "Resume");
  await see(page, `Any changes to this plan? Remove ${markup}`);
  await inspect(page, "run");
  await page.getByLabel("Your answer").fill("None.");
  await press(page, "Answer");
  await state("build done").waitFor();
  await page.getByRole("heading", { name: "Outputs" }).waitFor();

  const { id } = await flint.api("POST", "/factory/reviewed/run", { input: { task: "tidy up" } });
  await go(page, `#/factory/runs/${id}`);
  await press(page, "Stop");
  await submit(page, "Stop");
  await state("approve stopped").waitFor();
  await go(page, "#/factory/machines/feature");
  await see(page, "test.exitCode == 0");
  await inspect(page, "machine");
});

test("the dashboard adds up what was spent, and sets a cap", async (t) => {
  const { id } = await flint.api("POST", "/sessions", {});
  await flint.api("POST", `/sessions/${id}/messages`, { text: "echo hello" });
  const { total } = await flint.api("GET", "/costs");
  const page = await flint.open(t, "#/dashboard");
  await see(page, `${total.calls} model calls`);
  await page.getByRole("row", { name: "openai-compatible/scripted" }).getByText(`$${total.costUsd.toFixed(4)}`).waitFor();
  await press(page, "Set caps");
  await submit(page, "Save", { "Dollars a day": "5" });
  await see(page, "of $5.00");
  await inspect(page, "dashboard");
  assert.deepEqual(await flint.api("GET", "/usage/caps"), { dayUsd: 5 });
});

test("an actor's keys and a space's messages appear as they are written", async (t) => {
  const page = await flint.open(t, "#/actors");
  await press(page, "Call a method");
  await submit(page, "Call", { Actor: "counter" });
  await page.getByRole("dialog", { name: "Result" }).getByRole("button", { name: "Close" }).click();
  await page.getByRole("link", { name: "counter" }).click();
  await page.getByRole("row", { name: "visits 1" }).waitFor();
  await tab(page, "Events");
  await flint.api("POST", "/durable/counter/rpc", { method: "setState", params: { value: { note: markup } } });
  await see(page, markup);
  await page.reload();
  await tab(page, "State");
  await page.getByLabel("State, version 1").fill('{"open": true}');
  await press(page, "Save");
  await see(page, "State, version 2");
  assert.deepEqual((await flint.api("GET", "/durable/counter")).state, { open: true });

  await flint.api("POST", "/spaces/team/publish", { topic: "builds", payload: { text: markup } });
  await go(page, "#/actors?tab=spaces");
  await page.getByRole("link", { name: "team" }).click();
  await press(page, "builds");
  await see(page, markup);
  await inspect(page, "space");
});
