/** A worker thread that cuts one display out of a capture and scales it down. */
import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { PNG } from "pngjs";
import { encodePng, scaleToFit } from "../../../base/pixels.js";
import type { Area } from "../../../platform/capture/camera.js";
import type { Screenshot } from "../api.js";

export interface PictureRequest {
  file: string;
  crop?: Area;
  full: boolean;
}

export type Picture = Pick<Screenshot, "png" | "width" | "height" | "displayWidth" | "displayHeight">;

const NO_LIMITS = { edge: Infinity, bytes: Infinity };

function renderPicture({ file, crop, full }: PictureRequest): Picture {
  const source = PNG.sync.read(readFileSync(file));
  const area = clip(crop ?? { x: 0, y: 0, width: Infinity, height: Infinity }, source);
  const { bytes, width, height } = scaleToFit(source, area, encodePng, full ? NO_LIMITS : undefined);
  return { png: bytes.toString("base64"), width, height, displayWidth: area.width, displayHeight: area.height };
}

function clip(area: Area, source: PNG): Area {
  const x = Math.max(0, area.x);
  const y = Math.max(0, area.y);
  const width = Math.min(source.width, area.x + area.width) - x;
  const height = Math.min(source.height, area.y + area.height) - y;
  if (width < 1 || height < 1) throw new Error("the display lies outside it");
  return { x, y, width, height };
}

parentPort?.postMessage(renderPicture(workerData as PictureRequest));
