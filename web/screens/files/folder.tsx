import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { exactCount, formatBytes, printable } from "../../../daemon/base/text.js";
import type { FileEntry, Listing } from "../../../daemon/features/files/api.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { download } from "../../api/files.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { ActionButton } from "../../components/action-button.js";
import { Table } from "../../components/display.js";
import { VERBATIM } from "../../components/fields.js";
import { Pager, usePages } from "../../components/pager.js";
import { Empty, Failure, Loading } from "../../components/states.js";
import { useStore } from "../../store.js";
import { Breadcrumbs } from "./breadcrumbs.js";
import { UploadButton } from "./drop.js";
import { childOf, fileUrl, folderUrl } from "./paths.js";
import { Preview } from "./preview.js";
import { uploadsDone } from "./uploads.js";

/** A search reads the whole folder, so it waits for a pause in the typing. */
const TYPING_MS = 300;
/** Each listing reads all of the names, so a larger folder is read only on request. */
const MAX_POLLED_ENTRIES = 2000;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** One page of a folder at a time. */
export function Folder({ machine, path }: { machine: Machine; path: string }): JSX.Element {
  const [typed, setTyped] = useState("");
  const [search, setSearch] = useState("");
  const [refreshes, setRefreshes] = useState(0);
  const pages = usePages<string>();
  useEffect(() => {
    if (typed === search) return undefined;
    const timer = setTimeout(() => {
      setSearch(typed);
      pages.reset();
    }, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  const revision = refreshes + useStore(uploadsDone);
  const input = { path, after: pages.current, match: wildcardFor(search) };
  // It outlasts a page, so that the toolbar stays while another loads.
  const [known, setKnown] = useState<Listing>();
  const isLarge = (known?.total ?? 0) > MAX_POLLED_ENTRIES;
  const everyMs = known && !isLarge ? POLL_MS : undefined;
  const { data: listing, error } = useQuery("GET /v1/files", input, { machine: machine.id, everyMs, revision });
  useEffect(() => listing && setKnown(listing), [listing]);
  const folder = known?.path;

  // A link, or a path that was typed, may turn out to be a file.
  if (error?.is("invalid_argument") && folder === undefined) return <Preview machine={machine} path={path} />;
  return (
    <>
      {folder !== undefined && (
        <div class="toolbar">
          <Breadcrumbs machine={machine} path={folder} />
          <div class="actions">
            <input
              type="search"
              aria-label="Find in this folder"
              placeholder="Find in this folder"
              value={typed}
              onInput={(event) => setTyped(event.currentTarget.value)}
              {...VERBATIM}
            />
            {isLarge && <button onClick={() => setRefreshes(refreshes + 1)}>Refresh</button>}
            <UploadButton machine={machine} folder={folder} />
          </div>
        </div>
      )}
      <Failure error={error} />
      {listing ? <Entries machine={machine} listing={listing} isSearch={search !== ""} /> : !error && <Loading />}
      {folder !== undefined && (
        <Pager pages={pages} next={listing?.nextAfter ?? undefined}>
          {listing && listing.total > 0 && `${exactCount(listing.total, "item")} in this folder`}
        </Pager>
      )}
    </>
  );
}

/** Names that hold the text, in either case. With a `*` or `?` of its own, it is used as it is. */
function wildcardFor(search: string): string | undefined {
  if (search === "" || /[*?]/.test(search)) return search || undefined;
  const eitherCase = (letter: string): string => `[${letter.toLowerCase()}${letter.toUpperCase()}]`;
  return `*${search.replace(/[[\]{}\\]/g, "\\$&").replace(/[a-z]/gi, eitherCase)}*`;
}

function Entries({
  machine,
  listing,
  isSearch,
}: {
  machine: Machine;
  listing: Listing;
  isSearch: boolean;
}): JSX.Element {
  const { path, entries, total } = listing;
  if (entries.length === 0 && isSearch) return <Empty title="No name matches" />;
  if (entries.length === 0) return <Empty title="This folder is empty">Drop files here to upload them.</Empty>;
  const isFolder = ({ type }: FileEntry): number => Number(type === "directory");
  // Pages come in order of name, so folders can go first only when there is just one.
  const ordered = entries.length === total ? entries.toSorted((a, b) => isFolder(b) - isFolder(a)) : entries;
  return (
    <Table label="Files" class="files" columns={["Name", "Size", "Modified", ""]}>
      {ordered.map((entry) => (
        <Row key={entry.name} machine={machine} path={childOf(path, entry.name)} entry={entry} />
      ))}
    </Table>
  );
}

function Row({ machine, path, entry }: { machine: Machine; path: string; entry: FileEntry }): JSX.Element {
  const { type, size, modifiedAt, target } = entry;
  const name = printable(entry.name);
  const modified = Date.parse(modifiedAt ?? "");
  return (
    <tr>
      <th scope="row" class="wide">
        <a class={`clipped ${type}`} href={(type === "file" ? fileUrl : folderUrl)(machine, path)}>
          {name}
          {target !== undefined && <span class="muted"> → {printable(target)}</span>}
        </a>
      </th>
      <td class="muted">{type === "directory" ? "Folder" : type === "file" && size !== null && formatBytes(size)}</td>
      <td class="muted">{Number.isFinite(modified) && DATE.format(modified)}</td>
      <td class="buttons">
        {type === "file" && (
          <ActionButton
            label="Download"
            subject={name}
            class="small quiet"
            action={() => download({ machine: machine.id, path })}
          />
        )}
      </td>
    </tr>
  );
}
