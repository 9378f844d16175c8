import type { JSX } from "preact";
import type { MeshError } from "../../daemon/base/errors.js";
import { printable } from "../../daemon/base/text.js";
import { Store, useStore } from "../store.js";

interface Notification {
  title: string;
  details: string[];
  isFailure?: boolean;
}

const SHOWN_MS = 6000;
const shown = new Store<Notification[]>([]);

/** Says how an action ended. With details, it stays until it is dismissed. */
export function notify(title: string, details: string[] = [], isFailure = false): void {
  const notification = { title, details, isFailure };
  shown.set([...shown.value.filter((other) => other.details.length > 0 && other.title !== title), notification]);
  if (details.length === 0) setTimeout(() => dismiss(notification), SHOWN_MS);
}

export function notifyFailure({ message, suggestion }: MeshError): void {
  notify(message, [suggestion], true);
}

function dismiss(notification: Notification): void {
  shown.set(shown.value.filter((other) => other !== notification));
}

export function Notifications(): JSX.Element {
  return (
    <div class="notifications" aria-live="polite">
      {useStore(shown).map((notification) => (
        <div key={notification} class={notification.isFailure ? "notification bad" : "notification"}>
          <div>
            <strong>{printable(notification.title)}</strong>
            {notification.details.map((detail) => (
              <p key={detail}>{printable(detail)}</p>
            ))}
          </div>
          <button class="quiet small" aria-label="Dismiss" onClick={() => dismiss(notification)}>
            ✕
          </button>
        </div>
      ))}
    </div>
  );
}
