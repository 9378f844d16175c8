import { readdir, readFile } from "node:fs/promises";
import { extname } from "node:path";

const FOLDER = new URL("../../../../web/", import.meta.url);
const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
};

export interface Asset {
  type: string;
  content: Buffer;
}

/** The built page, by URL path. It is read once, so an upgrade cannot mix two releases, and no URL reaches the disk. */
export async function loadAssets(): Promise<Map<string, Asset>> {
  const assets = new Map<string, Asset>();
  for (const name of await readdir(FOLDER)) {
    const type = TYPES[extname(name)];
    if (type) assets.set(`/assets/${name}`, { type, content: await readFile(new URL(name, FOLDER)) });
  }
  return assets;
}
