import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { useTask } from "../../api/hooks.js";
import { notify } from "../../components/notifications.js";
import { startUploads } from "./uploads.js";

/** While it is shown, files can also be dropped anywhere on the page. */
export function UploadButton({ machine, folder }: { machine: Machine; folder: string }): JSX.Element {
  const chooser = useRef<HTMLInputElement>(null);
  const [isDragging, setDragging] = useState(false);

  function onDragOver(event: DragEvent): void {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setDragging(true);
  }

  function onDrop(event: DragEvent): void {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    if (items.length === 0) return;
    event.preventDefault();
    setDragging(false);
    if (items.some((item) => item.webkitGetAsEntry()?.isDirectory))
      return notify("A folder cannot be uploaded here, so nothing was.", ["Drop only files, or use: mesh cp -r"], true);
    startUploads(
      machine,
      folder,
      items.flatMap((item) => item.getAsFile() ?? []),
    );
  }

  useTask(
    (signal) => {
      addEventListener("dragover", onDragOver, { signal });
      addEventListener("dragleave", ({ relatedTarget }) => setDragging(relatedTarget !== null), { signal });
      addEventListener("drop", onDrop, { signal });
    },
    [machine.id, folder],
  );

  return (
    <>
      <button class="primary" onClick={() => chooser.current?.click()}>
        Upload
      </button>
      <input
        ref={chooser}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget: input }) => {
          startUploads(machine, folder, [...(input.files ?? [])]);
          input.value = "";
        }}
      />
      {isDragging && (
        <div class="drop">
          Drop to upload to {machine.name}:{printable(folder)}
        </div>
      )}
    </>
  );
}
