/** A worker thread that cuts one display out of a capture and scales it down. */
import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { PNG } from "pngjs";
import type { Area } from "../../../platform/capture/camera.js";
import type { Screenshot } from "../api.js";

export interface PictureRequest {
  file: string;
  crop?: Area;
  full: boolean;
}

export type Picture = Pick<Screenshot, "png" | "width" | "height" | "displayWidth" | "displayHeight">;

/** Models see no more than about this. */
const MAX_EDGE = 1568;
/** Under 1 MB in base64, the most that some clients take. */
const MAX_BYTES = 720_000;

function renderPicture({ file, crop, full }: PictureRequest): Picture {
  const source = PNG.sync.read(readFileSync(file));
  const area = clip(crop ?? { x: 0, y: 0, width: Infinity, height: Infinity }, source);
  let scale = full ? 1 : Math.min(1, MAX_EDGE / Math.max(area.width, area.height));
  for (;;) {
    const width = Math.max(1, Math.round(area.width * scale));
    const height = Math.max(1, Math.round(area.height * scale));
    const bytes = PNG.sync.write(resample(source, area, width, height), {
      colorType: 2,
      deflateStrategy: 0,
      deflateLevel: 6,
    });
    if (full || bytes.length <= MAX_BYTES)
      return { png: bytes.toString("base64"), width, height, displayWidth: area.width, displayHeight: area.height };
    scale *= 0.95 * Math.sqrt(MAX_BYTES / bytes.length);
  }
}

function clip(area: Area, source: PNG): Area {
  const x = Math.max(0, area.x);
  const y = Math.max(0, area.y);
  const width = Math.min(source.width, area.x + area.width) - x;
  const height = Math.min(source.height, area.y + area.height) - y;
  if (width < 1 || height < 1) throw new Error("the display lies outside it");
  return { x, y, width, height };
}

/** Each pixel is the mean of those that it covers, so that thin strokes of text fade and do not vanish. */
function resample(source: PNG, area: Area, width: number, height: number): PNG {
  const result = new PNG({ width, height });
  result.data.fill(255);
  for (let y = 0; y < height; y++) {
    const top = area.y + Math.floor((y * area.height) / height);
    const bottom = area.y + Math.ceil(((y + 1) * area.height) / height);
    for (let x = 0; x < width; x++) {
      const left = area.x + Math.floor((x * area.width) / width);
      const right = area.x + Math.ceil(((x + 1) * area.width) / width);
      for (let channel = 0; channel < 3; channel++) {
        let sum = 0;
        for (let row = top; row < bottom; row++) {
          for (let column = left; column < right; column++)
            sum += source.data[(row * source.width + column) * 4 + channel] ?? 0;
        }
        result.data[(y * width + x) * 4 + channel] = Math.round(sum / ((bottom - top) * (right - left)));
      }
    }
  }
  return result;
}

parentPort?.postMessage(renderPicture(workerData as PictureRequest));
