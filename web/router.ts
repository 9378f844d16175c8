/** Any site can link to a screen, so a URL only ever shows something, and never starts an action. */
import { Store } from "./store.js";

export const currentUrl = new Store(new URL(location.href));

type Query = Record<string, string | undefined>;

export function href(parts: string[], query: Query = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  const search = given.length > 0 ? `?${new URLSearchParams(given)}` : "";
  return `/${parts.map(encodeURIComponent).join("/")}${search}`;
}

export function navigate(url: string, { replace = false } = {}): void {
  if (replace) history.replaceState(null, "", url);
  else {
    history.pushState(null, "", url);
    scrollTo(0, 0);
  }
  currentUrl.set(new URL(location.href));
}

/** For a filter, which is kept in the URL but is not a step in the history. */
export function setQuery(changes: Query): void {
  const { pathname, searchParams } = currentUrl.value;
  navigate(href(pathname.split("/").slice(1), { ...Object.fromEntries(searchParams), ...changes }), { replace: true });
}

export function startRouter(): void {
  navigate(location.pathname === "/" ? "/machines" : location.href, { replace: true });
  addEventListener("popstate", () => currentUrl.set(new URL(location.href)));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a");
    const isPlainClick = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!link || !isPlainClick || link.hash || link.hasAttribute("download")) return;
    event.preventDefault();
    navigate(link.href);
  });
}
