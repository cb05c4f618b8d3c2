// Modal dialogs. The browser traps focus in them, closes them on Escape and gives focus back.

import { h } from "./dom.js";
import { form } from "./form.js";
import { quoted } from "./format.js";
import { toast } from "./parts.js";
import { refreshNow } from "./poll.js";

/** The close event comes only with the next frame, and a browser may draw none for a long time. */
export function dismiss(dialog) {
  dialog.close();
  dialog.remove();
}

/** action(values) makes the change and returns the sentence that reports it. If it throws, the dialog stays open. */
export function formDialog({ title, text, fields = [], verb, destructive = false, action }) {
  const buttons = [
    // So that a stray Enter destroys nothing.
    h("button.plain", { type: "button", autofocus: destructive, onclick: () => dismiss(dialog) }, "Cancel"),
    h(destructive ? "button.primary.danger" : "button.primary", { type: "submit" }, verb),
  ];
  async function submit(values) {
    try {
      toast(await action(values));
    } catch (error) {
      if (!dialog.open) toast(`${verb} failed: ${error.message}`);
      throw error;
    }
    dismiss(dialog);
    refreshNow();
  }
  const dialog = h(
    "dialog",
    { "aria-label": title, role: destructive && "alertdialog", oncancel: () => dismiss(dialog), onclose: () => dialog.remove() },
    h("h2", {}, title),
    text && h("p", {}, text),
    form(fields, buttons, submit),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Asks before something that cannot be undone. text says what will be lost, and done what happened. */
export function confirmDialog({ title, text, verb, done, action }) {
  const confirmed = async () => {
    await action();
    return done;
  };
  formDialog({ title, text, verb, destructive: true, action: confirmed });
}

/** Asks before deleting a named object. */
export const confirmDelete = (noun, name, text, action) =>
  confirmDialog({
    title: `Delete ${noun} ${quoted(name)}?`,
    text,
    verb: `Delete ${noun}`,
    done: `Deleted ${noun} ${quoted(name)}.`,
    action,
  });
