import { MeshError } from "../daemon/base/errors.js";
import { renderText } from "../daemon/base/terminal-text/text-stream.js";
import type { Page, ReadLog } from "../daemon/features/jobs/api.js";

/** Reads a page in the view that `query` names. For a machine that runs 0.3.0, the text is made here. */
export async function readInView(read: (query: ReadLog) => Promise<Page>, { view, ...query }: ReadLog): Promise<Page> {
  if (view !== "text") return read(query);
  try {
    return await read({ ...query, view });
  } catch (error) {
    if (!MeshError.from(error).is("version_mismatch")) throw error;
    const page = await read(query);
    return { ...page, content: renderText(page.content) };
  }
}
