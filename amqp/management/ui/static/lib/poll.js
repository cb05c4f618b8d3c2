// Keeps the open page current, with one refresh at a time and none while the tab is hidden.

const INTERVAL_MS = 2000;

let current = null;

/** Replaces the running poll. report gets the error of each refresh, or null. */
export function startPolling({ refresh, intervalMs = INTERVAL_MS }, report) {
  clearTimeout(current?.timer);
  current = { refresh, intervalMs, report, timer: 0, busy: false, again: false };
  refreshNow();
}

export async function refreshNow() {
  const poll = current;
  if (!poll) return;
  poll.again = poll.busy;
  if (poll.busy) return;
  clearTimeout(poll.timer);
  poll.busy = true;
  const error = await poll.refresh().then(
    () => null,
    (error) => error,
  );
  poll.busy = false;
  if (poll !== current) return;
  poll.report(error);
  if (poll.again) refreshNow();
  else if (!document.hidden) poll.timer = setTimeout(refreshNow, poll.intervalMs);
}

document.addEventListener("visibilitychange", () => document.hidden || refreshNow());
