/** Uploads run one at a time, and go on while another screen is shown. */
import type { JSX } from "preact";
import { MeshError } from "../../../daemon/base/errors.js";
import { formatBytes, plural, printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { sizeOf, upload, type RemoteFile } from "../../api/files.js";
import { Dialog } from "../../components/dialog.js";
import { notify } from "../../components/notifications.js";
import { Store, useStore } from "../../store.js";
import { childOf } from "./paths.js";

interface Upload {
  content: File;
  target: RemoteFile;
  /** As MACHINE:FOLDER. */
  where: string;
}

interface Progress {
  upload: Upload;
  sentBytes: number;
  cancel: () => void;
}

interface Question {
  upload: Upload;
  /** Undefined when the file may not be read, and so may not exist. */
  oldSize: number | undefined;
  answer: (shouldReplace: boolean) => void;
}

/** Goes up when the queue has run out, so that a folder's list is read again. */
export const uploadsDone = new Store(0);

const queue = new Store<Upload[]>([]);
const progress = new Store<Progress | undefined>(undefined);
const question = new Store<Question | undefined>(undefined);

addEventListener("beforeunload", (event) => {
  if (queue.value.length > 0) event.preventDefault();
});

export function startUploads(machine: Machine, folder: string, files: File[]): void {
  const where = `${machine.name}:${folder}`;
  const wasIdle = queue.value.length === 0;
  const added = files.map((content) => ({
    content,
    where,
    target: { machine: machine.id, path: childOf(folder, content.name) },
  }));
  queue.set([...queue.value, ...added]);
  if (wasIdle) void work();
}

async function work(): Promise<void> {
  const uploaded: string[] = [];
  const failures: string[] = [];
  for (let next = queue.value[0]; next; next = queue.value[0]) {
    try {
      if ((await mayWrite(next)) && (await send(next))) uploaded.push(next.content.name);
    } catch (error) {
      const { message, suggestion } = MeshError.from(error);
      failures.push(`${next.content.name}: ${message} ${suggestion}`);
    }
    queue.set(queue.value.slice(1));
  }
  uploadsDone.set(uploadsDone.value + 1);
  if (failures.length > 0) notify(`Could not upload ${plural(failures.length, "file")}.`, failures, true);
  else if (uploaded.length > 0)
    notify(`Uploaded ${uploaded.length === 1 ? uploaded[0] : plural(uploaded.length, "file")}.`);
}

/** The machine is asked, since the page has only a part of the folder's list, and names may ignore case there. */
async function mayWrite(upload: Upload): Promise<boolean> {
  let oldSize: number | undefined;
  try {
    oldSize = await sizeOf(upload.target);
  } catch (error) {
    if (MeshError.from(error).is("file_not_found")) return true;
    if (!MeshError.from(error).is("permission_denied")) throw error;
  }
  const shouldReplace = await new Promise<boolean>((answer) => question.set({ upload, oldSize, answer }));
  question.set(undefined);
  return shouldReplace;
}

/** False if it was cancelled. */
async function send(next: Upload): Promise<boolean> {
  const controller = new AbortController();
  const cancel = (): void => {
    queue.set([next]);
    controller.abort();
  };
  const report = (sentBytes: number): void => progress.set({ upload: next, sentBytes, cancel });
  report(0);
  try {
    await upload(next.target, next.content, controller.signal, report);
    return true;
  } catch (error) {
    if (controller.signal.aborted) return false;
    throw error;
  } finally {
    progress.set(undefined);
  }
}

export function Uploads(): JSX.Element {
  const current = useStore(progress);
  const asked = useStore(question);
  const waiting = useStore(queue).length - 1;
  return (
    <>
      {current && (
        <div class="upload">
          <label>
            <span class="clipped">
              {printable(`Uploading ${current.upload.content.name} to ${current.upload.where}`)}
            </span>
            <progress max={current.upload.content.size} value={current.sentBytes} />
            <small>
              {formatBytes(current.sentBytes)} of {formatBytes(current.upload.content.size)}
              {waiting > 0 && `, and ${plural(waiting, "more file")}`}
            </small>
          </label>
          <button class="small" onClick={current.cancel}>
            Cancel
          </button>
        </div>
      )}
      {asked && <ReplaceDialog key={asked} {...asked} />}
    </>
  );
}

function ReplaceDialog({ upload: { content, where }, oldSize, answer }: Question): JSX.Element {
  const old =
    oldSize === undefined ? "may have a file of that name" : `has a file of that name, of ${formatBytes(oldSize)}`;
  return (
    <Dialog title={`Replace ${printable(content.name)}?`} onClose={() => answer(false)}>
      <p>
        {printable(where)} {old}. Yours is {formatBytes(content.size)}. Replacing it cannot be undone.
      </p>
      <div class="actions">
        <button onClick={() => answer(false)}>Skip</button>
        <button class="danger" onClick={() => answer(true)}>
          Replace
        </button>
      </div>
    </Dialog>
  );
}
