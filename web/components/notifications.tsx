/** How the latest action ended. A few words pass by in a corner; more stay at the top of the screen, to be read. */
import type { JSX } from "preact";
import type { MeshError } from "../../daemon/base/errors.js";
import { printable } from "../../daemon/base/text.js";
import { currentUrl } from "../router.js";
import { Store, useStore } from "../store.js";

interface Notification {
  title: string;
  details: string[];
  isFailure: boolean;
}

const TOAST_MS = 5000;

const toast = new Store<string | undefined>(undefined);
const banner = new Store<Notification | undefined>(undefined);
let toastTimer: number | undefined;

currentUrl.subscribe(() => banner.set(undefined));

/** Call it after any change of screen, which clears the details. */
export function notify(title: string, details: string[] = [], isFailure = false): void {
  clearTimeout(toastTimer);
  toast.set(details.length === 0 ? title : undefined);
  banner.set(details.length === 0 ? undefined : { title, details, isFailure });
  toastTimer = window.setTimeout(() => toast.set(undefined), TOAST_MS);
  if (details.length > 0) scrollTo(0, 0);
}

export function notifyFailure({ message, suggestion }: MeshError): void {
  notify(message, [suggestion], true);
}

export function Toast(): JSX.Element {
  const text = useStore(toast);
  return <div aria-live="polite">{text && <p class="toast">{printable(text)}</p>}</div>;
}

export function Banner(): JSX.Element | null {
  const shown = useStore(banner);
  if (!shown) return null;
  return (
    <div class={`notice banner ${shown.isFailure ? "bad" : "warn"}`}>
      <div role="alert">
        <strong>{printable(shown.title)}</strong>
        {shown.details.map((detail) => (
          <p key={detail}>{printable(detail)}</p>
        ))}
      </div>
      <button class="small" onClick={() => banner.set(undefined)}>
        Dismiss
      </button>
    </div>
  );
}
