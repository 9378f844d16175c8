import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { MeshError } from "../../../daemon/base/errors.js";
import { formatBytes, printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { download, fetchBlob, type RemoteFile } from "../../api/files.js";
import { useQuery, useTask } from "../../api/hooks.js";
import type { Answer } from "../../api/polling.js";
import { ActionButton } from "../../components/action-button.js";
import { Pager, usePages } from "../../components/pager.js";
import { Empty, Loaded } from "../../components/states.js";
import { Breadcrumbs } from "./breadcrumbs.js";

const PAGE_BYTES = 128 * 1024;
const MAX_PICTURE_BYTES = 32 * 1024 * 1024;
/** Not SVG, which can hold scripts. It is shown as text, as HTML is. */
const PICTURE = /\.(png|jpe?g|gif|webp|avif|bmp)$/i;

export function Preview({ machine, path }: { machine: Machine; path: string }): JSX.Element {
  const pages = usePages<number>();
  const extension = PICTURE.exec(path)?.[1]?.toLowerCase();
  const input = { path, offsetBytes: pages.current, maxBytes: extension ? 4 : PAGE_BYTES };
  const answer = useQuery("GET /v1/files/read", input, { machine: machine.id });
  const file = { machine: machine.id, path };
  return (
    <Loaded answer={answer}>
      {({ path: realPath, content, encoding, size, nextOffsetBytes }) => {
        const isText = !extension && encoding === "utf8";
        return (
          <>
            <div class="toolbar">
              <Breadcrumbs machine={machine} path={realPath} />
              <ActionButton label="Download" class="primary" action={() => download(file)} />
            </div>
            {extension ? (
              <Picture file={file} type={`image/${extension.replace("jpg", "jpeg")}`} />
            ) : !isText ? (
              <Empty title="This file is not UTF-8 text">Download it to open it.</Empty>
            ) : content === "" ? (
              <Empty title="This file is empty" />
            ) : (
              <pre class="card text" tabIndex={0}>
                {content}
              </pre>
            )}
            <Pager pages={pages} next={(isText && nextOffsetBytes) || undefined}>
              {formatBytes(size)}
            </Pager>
          </>
        );
      }}
    </Loaded>
  );
}

function Picture({ file, type }: { file: RemoteFile; type: string }): JSX.Element {
  const [answer, setAnswer] = useState<Answer<string>>({});
  const [isBroken, setBroken] = useState(false);
  useTask(async (signal) => {
    try {
      const url = URL.createObjectURL(await fetchBlob(file, type, MAX_PICTURE_BYTES, signal));
      signal.addEventListener("abort", () => URL.revokeObjectURL(url));
      setAnswer({ data: url });
    } catch (error) {
      setAnswer({
        error: error instanceof MeshError ? error : new MeshError("link_lost", "The picture was cut short."),
      });
    }
  }, []);
  if (isBroken) return <Empty title="This file is not a picture that can be shown">Download it to open it.</Empty>;
  return (
    <Loaded answer={answer}>
      {(url) => (
        <div class="card picture">
          <img src={url} alt={printable(file.path)} onError={() => setBroken(true)} />
        </div>
      )}
    </Loaded>
  );
}
